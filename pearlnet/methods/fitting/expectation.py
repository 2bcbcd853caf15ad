"""EM's expected counts: the beliefs of the families, summed over the incomplete cases.

A known state cuts its variable out of a junction tree, but cases that run side by side share one tree.
So the cases are split by what they say of a *pivot*: a variable that is often observed and lies in the
largest cliques. Each group has its own, smaller tree, and may be split again.
"""

from dataclasses import dataclass, field

import numpy as np

from ...compiled.exact import ExactSolver
from ...compiled.family_sums import KERNELS, FamilySums
from ...graphs.clique_blocks import FREE
from ...graphs.clusters import ClusterGraph, entries_with
from ...graphs.junction.junction_tree import junction_tree
from ...model.evidence import Findings
from ...numerics.arrays import Floats, Ints
from ...numerics.packing import pack
from .cases import Cases, Incomplete
from .tables import Tables

_USUAL_ROUNDS = 10  # in judging whether compiling will pay
_MOST_GROUPS = 100
_WORTH_A_GROUP = 4e4  # entries that a group must save in a round, to pay for its overhead
_FEWEST_CASES = 8  # in a group; fewer leave lanes empty


@dataclass
class _Group:
    """The cases that agree on some pivots. Either they are solved together, or another pivot splits them."""

    tree: ClusterGraph
    known: Findings
    blank: list[int]  #: the pivots that these cases leave open
    share: float  #: of all the cases, at a guess
    pivot: int | None = None
    parts: dict[int, "_Group"] = field(default_factory=dict)  #: by the pivot's state, or FREE
    sums: FamilySums | None = None


class Expectation:
    """Plans once for the cases, and then takes any tables."""

    def __init__(self, tables: Tables, cases: Cases, max_memory: float) -> None:
        self._tables = tables
        self._max_memory = max_memory
        self._count = cases.spooled
        self._known_share = cases.known / cases.spooled
        whole = self._tree({}, 1.0)
        ExactSolver("junction-tree", whole).expect(_USUAL_ROUNDS * cases.spooled, KERNELS)
        self._most_groups = min(_MOST_GROUPS, max_memory / (8 * whole.cells + 4 * whole.wiring.spec.nbytes))
        self._all = self._group(whole, {}, [], 1.0)

        families = whole.families  # the tables being fitted go after the model's own
        table_at = families.table_at.copy()
        table_at[tables.fitted] = len(families.tables) + tables.at[:-1]
        self._families = families._replace(table_at=table_at, tables=np.append(families.tables, tables.given))
        self._in_use = self._families.tables[len(families.tables) :]

    def use(self, cells: Floats) -> None:
        """Take these tables from now on."""
        self._in_use[:] = pack(cells)

    def add(self, chunk: Incomplete, sums: Floats) -> Floats:
        """Add to ``sums[1]`` where a case bears on a table, and else to ``sums[0]``. Gives each ln P(e)."""
        logs = chunk.log_scale.copy()
        waiting = [(self._all, np.arange(len(logs)))]
        while waiting:
            group, own = waiting.pop()
            if group.pivot is None:
                logs[own] += self._sums_of(group).add(chunk.weights.T[own], sums, chunk.bears.T[own])
            else:
                states = self._states(chunk, group.pivot, own)
                waiting += [(self._part(group, x), own[states == x]) for x in np.unique(states).tolist()]
        return logs

    def _states(self, chunk: Incomplete, v: int, cases: Ints) -> Ints:
        """FREE where the state is not known."""
        at = self._tables.model.state_at
        weights = chunk.weights[at[v] : at[v + 1], cases]
        return np.where(np.count_nonzero(weights, axis=0) == 1, weights.argmax(axis=0), FREE)

    def _sums_of(self, group: _Group) -> FamilySums:
        group.sums = group.sums or FamilySums(
            group.tree, self._tables.fitted, self._families, self._max_memory, self._count
        )
        return group.sums

    def _part(self, group: _Group, state: int) -> _Group:
        v = group.pivot
        assert v is not None
        if state in group.parts:
            return group.parts[state]
        if state == FREE:
            share = group.share * (1 - self._known_share[v])
            group.parts[state] = self._group(group.tree, group.known, [*group.blank, v], share)
        else:
            share = group.share * self._known_share[v] / self._tables.model.cards[v]
            known = group.known | {v: state}
            group.parts[state] = self._group(self._tree(known, share), known, group.blank, share)
        return group.parts[state]

    def _group(self, tree: ClusterGraph, known: Findings, blank: list[int], share: float) -> _Group:
        """Its pivot is the variable that saves the most entries, if that is worth the groups that it adds."""
        cards = np.array(self._tables.model.cards)
        savings = (
            entries_with(tree.clusters, tree.families.cards)[: len(cards)]
            * self._known_share
            * (1 - 1 / cards)
        )
        savings[blank] = 0.0
        v = int(savings.argmax())
        cases = self._count * share / cards[v]  # in each new group
        pays = cases * savings[v] > _WORTH_A_GROUP and cases >= _FEWEST_CASES
        fits = share / cards[v] * self._most_groups > 1
        return _Group(tree, known, blank, share, v if pays and fits else None)

    def _tree(self, known: Findings, share: float) -> ClusterGraph:
        return junction_tree(
            self._tables.model,
            known,
            max_memory=self._max_memory,
            uses=self._count * share,
            advice="only complete cases can be fitted without one",
        )
