"""Exact, independent draws given evidence, from a junction tree.

Messages are passed once. Then each clique, from the root outwards, draws its remaining variables given
those already drawn. What it heard from the root's side is constant given those, and so does no harm.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..compiled.exact import ExactSolver
from ..errors import TooLarge
from ..graphs.clique_blocks import FREE
from ..graphs.junction.junction_tree import junction_tree
from ..graphs.operands import Operand, heard_by, tables_of
from ..model.evidence import Evidence
from ..model.network import BaseNetwork
from ..model.pruning import needed_for
from ..numerics.arrays import Floats, Ints
from ..numerics.packing import logs_of
from ..options import COMPILED, Settings
from ..system.memory import memory_size, shortfall

_ENTRIES_AT_ONCE = 2**20
_BYTES_PER_ENTRY = 24  # its logarithm, its running total, and a temporary


class PosteriorDraws:
    """Draws the variables that are not barren, given the evidence. Raises if that is impossible."""

    def __init__(self, net: BaseNetwork, evidence: Evidence) -> None:
        self._max_memory = Settings(COMPILED).max_memory
        part = needed_for(net, evidence, ())
        self._graph = junction_tree(*part, max_memory=self._max_memory)
        self._inboxes = ExactSolver("junction-tree", self._graph).inboxes(part.findings)

    def states(self, n: int, rng: np.random.Generator) -> dict[str, Ints]:
        """By name: the position of the variable's state in each of ``n`` cases."""
        graph = self._graph
        states = np.repeat(graph.clusters.fixed[:, None], n, axis=1)
        for clique in graph.wiring.walk.tolist() if n else ():
            scope = graph.cluster_variables(clique)
            if new := [v for v in scope if states[v, 0] == FREE]:
                given = [v for v in scope if v not in new]
                states[new] = self._draw(clique, given, new, states, rng.random(n))
        return dict(zip(graph.model.numbers, states, strict=False))  # the links of gates come last

    def _draw(self, clique: int, given: list[int], new: list[int], states: Ints, chance: Floats) -> Ints:
        """A row of the clique is worked out for each joint state of ``given`` that some case is in."""
        graph = self._graph
        cards = graph.families.cards
        shape = cards[new].tolist()
        size = math.prod(shape)
        memory = _BYTES_PER_ENTRY * size
        if limit := shortfall(memory, self._max_memory):
            raise TooLarge(f"drawing from the junction tree would need {memory_size(memory)}, and {limit}")
        operands = [*tables_of(graph, clique), *heard_by(graph, self._inboxes, clique)]
        joint = np.ravel_multi_index(tuple(states[given]), cards[given]) if given else np.zeros(len(chance))
        _, examples, row = np.unique(joint, return_index=True, return_inverse=True)
        drawn = np.empty(len(chance), np.int64)
        step = max(1, _ENTRIES_AT_ONCE // size)
        for lo in range(0, len(examples), step):
            some = examples[lo : lo + step]
            rows, *axes = np.indices([len(some), *shape], sparse=True)
            index = {v: states[v, some][rows] for v in given} | dict(zip(new, axes, strict=True))
            bounds = _bounds(operands, index, [len(some), *shape])
            cases = np.flatnonzero((lo <= row) & (row < lo + step))
            drawn[cases] = _first_above(bounds, row[cases] - lo, chance[cases])
        return np.array(np.unravel_index(drawn, shape))


def _bounds(operands: Sequence[Operand], index: dict[int, Ints], shape: Sequence[int]) -> Floats:
    """The running total along each row of the operands' product. It ends at exactly 1."""
    logs = np.zeros(shape)
    for variables, values in operands:
        logs += logs_of(values[tuple(index[v] for v in variables)])
    logs = logs.reshape(shape[0], -1)
    logs -= logs.max(axis=1, keepdims=True)
    with np.errstate(under="ignore"):
        bounds = np.cumsum(np.exp(logs, out=logs), axis=1)
        bounds /= bounds[:, -1:]
    return bounds


def _first_above(bounds: Floats, row: Ints, chance: Floats) -> Ints:
    """For each case, the first place in its row of ``bounds`` that exceeds its chance, by bisection."""
    lo = np.zeros(len(row), np.int64)
    hi = np.full(len(row), bounds.shape[1] - 1)
    for _ in range((bounds.shape[1] - 1).bit_length()):
        middle = (lo + hi) // 2
        is_above = bounds[row, middle] > chance
        hi = np.where(is_above, middle, hi)
        lo = np.where(is_above, lo, middle + 1)
    return hi
