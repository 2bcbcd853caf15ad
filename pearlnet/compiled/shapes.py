"""Kernels for graphs of a known shape: Pearl's own graph, or a regular one such as that of a code.

The rules are the same functions, and give the same bits. The compiler is only told what it would
otherwise look up, so that it can unroll the loops over states and leave out products with 1 and 0.
"""

from typing import ParamSpec, TypeVar

import numpy as np

from ..graphs.graph import Graph
from ..graphs.pearl_graph import PearlGraph
from ..model.variables import Gate
from ..numerics.cells import Cells, Number, evens
from ..numerics.jit import Kernel
from ..numerics.variants import Variants
from ..rules import gate, unguarded
from ..rules.choice import SUM_PRODUCT, under
from ..rules.spec import slot_starts

P = ParamSpec("P")
R = TypeVar("R")


def _same_pi(rows: Cells, pi: Cells, size: int, states: int, b: int) -> Number:
    return pi[b]


def _same_lambda(rows: Cells, on_effect: Cells, states: int, u: int) -> Number:
    return on_effect[u]


def _exclusive_or(outcomes: Cells, states: int, a: int, b: int) -> int:
    return a ^ b


ANY_SHAPE = Variants("any_shape", {})
#: No vertex is a clique, so rounds can do without the guard on products.
NO_CLIQUES = Variants("no_cliques", unguarded.REPLACEMENTS)
#: Besides that, every slot has two cells.
TWO_STATES = Variants("two_states", {**unguarded.REPLACEMENTS, slot_starts: evens})
#: Besides that, every gate takes the exclusive or of its causes.
PARITY_CHECKS = Variants(
    "parity_checks",
    {
        slot_starts: evens,
        **unguarded.REPLACEMENTS,
        gate.effect_pi: _same_pi,
        gate.cause_lambda: _same_lambda,
        gate.combined: _exclusive_or,
    },
)


def rounds_kernel(graph: Graph, kernel: Kernel[P, R]) -> Kernel[P, R]:
    """A kernel of rounds as it runs one case. A finer shape would gain too little to compile once more."""
    if graph.rule == SUM_PRODUCT and isinstance(graph, PearlGraph):
        return NO_CLIQUES.of(kernel)
    return under(graph.rule, kernel)


def shape_of(graph: Graph) -> Variants:
    """The most that the compiler can be told about a graph under the sum-product rule."""
    if not isinstance(graph, PearlGraph):
        return ANY_SHAPE
    if (np.diff(graph.wiring.cell_at) != 2).any():
        return NO_CLIQUES
    gates = set(graph.model.gates.values())
    return PARITY_CHECKS if gates and all(map(_is_exclusive_or, gates)) else TWO_STATES


def _is_exclusive_or(own: Gate) -> bool:
    copies = all(effect.tolist() == [[1, 0], [0, 1]] for effect in own.effects)
    return copies and own.joining(0).tolist() == own.joining(1).tolist() == [[0, 1], [1, 0]]
