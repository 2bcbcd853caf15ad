"""Kernels for graphs of a regular shape, such as that of a code.

The rules are the same functions, and give the same bits. The compiler is only told what it would
otherwise look up, so that it can unroll the loops over states and leave out products with 1 and 0.
"""

import numpy as np

from ..graphs.graph import Graph
from ..graphs.pearl_graph import PearlGraph
from ..model.variables import Gate
from ..numerics.cells import Cells, Number, evens, lowest, number, smaller, unguarded
from ..numerics.variants import Variants
from ..rules import firing, gate
from ..rules.pearl import pearl_rule
from ..rules.spec import slot_starts


def _unguarded_first(
    spec: Cells, table: Cells, inbox: Cells, out: Cells, scratch: Cells, lo: int, hi: int
) -> bool:
    """The guard on products only keeps false zeros out, so it is needed only where a zero comes out."""
    pearl_rule(spec, unguarded(table), unguarded(inbox), unguarded(out), unguarded(scratch), hi)
    at = slot_starts(spec)
    least = number(out, 1.0)
    for cell in range(at[lo], at[hi]):
        least = smaller(least, out[cell])
    if lowest(least) == 0.0:
        pearl_rule(spec, table, inbox, out, scratch, hi)
    return True


def _same_pi(rows: Cells, pi: Cells, size: int, states: int, b: int) -> Number:
    return pi[b]


def _same_lambda(rows: Cells, on_effect: Cells, states: int, u: int) -> Number:
    return on_effect[u]


def _exclusive_or(outcomes: Cells, states: int, a: int, b: int) -> int:
    return a ^ b


ANY_SHAPE = Variants("any_shape", {})
#: Every slot has two cells.
TWO_STATES = Variants("two_states", {slot_starts: evens})
#: Besides that, every gate takes the exclusive or of its causes. Such messages seldom hold a zero.
PARITY_CHECKS = Variants(
    "parity_checks",
    {
        slot_starts: evens,
        firing.sum_product: _unguarded_first,
        gate.effect_pi: _same_pi,
        gate.cause_lambda: _same_lambda,
        gate.combined: _exclusive_or,
    },
)


def shape_of(graph: Graph) -> Variants:
    """The most that the compiler can be told about a graph."""
    if not isinstance(graph, PearlGraph) or (np.diff(graph.wiring.cell_at) != 2).any():
        return ANY_SHAPE
    gates = set(graph.model.gates.values())
    return PARITY_CHECKS if gates and all(map(_is_exclusive_or, gates)) else TWO_STATES


def _is_exclusive_or(own: Gate) -> bool:
    copies = all(effect.tolist() == [[1, 0], [0, 1]] for effect in own.effects)
    return copies and own.joining(0).tolist() == own.joining(1).tolist() == [[0, 1], [1, 0]]
