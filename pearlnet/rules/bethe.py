"""The terms of Bethe's formula, ln Z = Σ ln Z(vertex) − Σ ln Z(edge), which is exact on a settled tree.

Z(vertex) sums the vertex's table times all it has heard. Z(edge) sums the product of the edge's two messages.
"""

from ..numerics.cells import Cells, highest, number, widened
from ..numerics.packing import log_of
from .table import plus


def vertex_term(spec: Cells, total: Cells, belief: Cells) -> float:
    """ln Z(vertex), from the ``total`` and the ``belief`` that ``fire`` gives."""
    return log_of(highest(total[0]))


def edge_term(spec: Cells, table: Cells, pi: Cells, lambda_: Cells, size: int) -> float:
    """ln Z(edge), for an edge from a parent to the vertex with this spec and table."""
    return log_overlap(pi, lambda_, size)


def log_overlap(pi: Cells, lambda_: Cells, size: int) -> float:
    """ln Σ π(u) λ(u)."""
    down = widened(pi, 0)
    up = widened(lambda_, 0)
    total = number(down, 0.0)
    for u in range(size):
        total = plus(total, down[u] * up[u])
    return log_of(highest(total))
