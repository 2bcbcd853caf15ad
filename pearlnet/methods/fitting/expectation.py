"""EM's expected counts: the beliefs of the families, summed over the incomplete cases.

A known state cuts its variable out of a junction tree, but cases that run side by side share one tree.
So the cases are grouped by what they say of a few *pivots*: variables that are often observed and lie in
the largest cliques. Each group has its own, smaller tree.
"""

import math

import numpy as np

from ...compiled.family_sums import FamilySums
from ...graphs.clique_blocks import FREE
from ...graphs.clusters import ClusterGraph
from ...graphs.junction.junction_tree import junction_tree
from ...model.evidence import Findings
from ...numerics import jit
from ...numerics.arrays import Floats, Ints
from ...numerics.packing import pack
from .cases import Cases, Incomplete
from .tables import Tables

_USUAL_ROUNDS = 10  # in judging whether compiling will pay
_MOST_GROUPS = 64
_WORTH_A_GROUP = 5e5  # entries that must be saved in a round, which pay for planning its tree


class Expectation:
    """Plans once for the cases, and then takes any tables."""

    def __init__(self, tables: Tables, cases: Cases, max_memory: float) -> None:
        self._tables = tables
        self._max_memory = max_memory
        self._cases = cases.spooled
        whole = self._tree({})
        jit.expect(_USUAL_ROUNDS * cases.spooled * whole.steps)
        most_groups = min(_MOST_GROUPS, max_memory / (8 * whole.cells + whole.wiring.spec.nbytes))
        self._pivots = _pivots(whole, cases, most_groups)

        families = whole.families  # the tables being fitted go after the model's own
        table_at = families.table_at.copy()
        table_at[tables.fitted] = len(families.tables) + tables.at[:-1]
        self._families = families._replace(table_at=table_at, tables=np.append(families.tables, tables.given))
        self._in_use = self._families.tables[len(families.tables) :]
        self._groups = {(FREE,) * len(self._pivots): self._sums_on(whole)}

    def use(self, cells: Floats) -> None:
        """Take these tables from now on."""
        self._in_use[:] = pack(cells)

    def add(self, chunk: Incomplete, sums: Floats) -> Floats:
        """Add to ``sums[1]`` where a case bears on a table, and else to ``sums[0]``. Gives each ln P(e)."""
        logs = chunk.log_scale.copy()
        groups, group_of = np.unique(self._pivot_states(chunk), axis=0, return_inverse=True)
        for number, states in enumerate(map(tuple, groups.tolist())):
            if states not in self._groups:
                known: Findings = {v: x for v, x in zip(self._pivots, states, strict=True) if x != FREE}
                self._groups[states] = self._sums_on(self._tree(known))
            own = group_of.ravel() == number
            logs[own] += self._groups[states].add(chunk.weights.T[own], sums, chunk.bears.T[own])
        return logs

    def _pivot_states(self, chunk: Incomplete) -> Ints:
        """Shaped (cases, pivots), and FREE where the state is not known."""
        at = self._tables.model.state_at
        states = np.empty((len(chunk.places), len(self._pivots)), np.int64)
        for i, v in enumerate(self._pivots):
            weights = chunk.weights[at[v] : at[v + 1]]
            states[:, i] = np.where(np.count_nonzero(weights, axis=0) == 1, weights.argmax(axis=0), FREE)
        return states

    def _tree(self, known: Findings) -> ClusterGraph:
        advice = "only complete cases can be fitted without one"
        model = self._tables.model
        uses = self._cases / math.prod(model.cards[v] for v in known)
        return junction_tree(model, known, max_memory=self._max_memory, uses=uses, advice=advice)

    def _sums_on(self, tree: ClusterGraph) -> FamilySums:
        return FamilySums(tree, self._tables.fitted, self._families, self._max_memory)


def _pivots(tree: ClusterGraph, cases: Cases, most_groups: float) -> list[int]:
    """Greedily, the variables that save the most entries, while that is worth the groups that they add."""
    clusters = tree.clusters
    cards = tree.families.cards
    lengths = np.diff(clusters.scope_at)
    sizes = np.array([math.prod(cards[scope]) for scope in np.split(clusters.scope, clusters.scope_at[1:-1])])
    holder = np.repeat(np.arange(len(sizes)), lengths)
    shrinking = np.zeros(len(cards))  # by variable: the share of a clique that it saves in the average case
    shrinking[: len(cases.known)] = cases.known / cases.spooled * (1 - 1 / cards[: len(cases.known)])
    pivots: list[int] = []
    groups = 1
    while True:
        savings = cases.spooled * shrinking * np.bincount(clusters.scope, sizes[holder], len(cards))
        v = int(savings.argmax())
        added = groups * cards.item(v)
        if savings[v] < _WORTH_A_GROUP * added or groups + added > most_groups:
            return pivots
        pivots.append(v)
        groups += added
        sizes = sizes * (1 - shrinking[v] * np.bincount(holder[clusters.scope == v], minlength=len(sizes)))
        shrinking[v] = 0.0
