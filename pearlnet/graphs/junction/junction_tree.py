"""The junction tree: moralise, triangulate, and join the cliques."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...errors import TooLarge
from ...model.evidence import Findings
from ...model.frozen import Families, Model
from ...numerics import jit
from ...numerics.arrays import Ints
from ...system.memory import memory_size, shortfall
from ..clique_blocks import FREE
from ..clusters import ClusterGraph, Clusters
from .given_order import elimination_from
from .ordering import HOPELESS, Elimination

BEYOND_REACH = 1000  # times as many entries as would do; a long search gains less than that
_STEPS_PER_LINK = 5
_SHELF = 2**16  # entries, at the least
_UNCUT = 4096  # the most entries of a clique that is one block
_IN_A_BLOCK = 512  # cells of one operand, usually
_OFFSETS_IF_CUT = 400  # of one operand, for the blocks on a shelf and for its product
_BLOCKS_AT_WORK = 2**17  # cells, at the most
_OBSERVE_MORE = "observe more variables, which cuts them out of the tree"


def fixed_states(families: Families, findings: Findings) -> Ints:
    """By variable: its state if that is known, which cuts it out of every cluster; else FREE."""
    fixed = np.where(families.cards == 1, 0, FREE)
    for v, finding in findings.items():
        if isinstance(finding, int):
            fixed[v] = finding
    return fixed


def junction_tree(
    model: Model,
    findings: Findings,
    *,
    families: Families | None = None,
    first: Sequence[int] = (),
    max_memory: float,
    copies: int = 1,
    uses: float = 1.0,
    advice: str = _OBSERVE_MORE,
    with_one_copy: str = "",
) -> ClusterGraph:
    """A tree for ``families`` (by default with large gates chained) and for these findings only.

    The variables ``first`` are eliminated first, in that order.
    Refuses, before allocating, a tree that would take more than ``max_memory`` bytes when each
    message is held ``copies`` times. More ``uses`` justify a longer search for a small tree. A refusal
    ends with the caller's ``advice``, and names the way to run ``with_one_copy`` if there is one and it fits.
    """
    families = families or model.chained
    fixed = fixed_states(families, findings)
    found = elimination_from(first, families, fixed, uses=uses, useless=BEYOND_REACH * max_memory)
    tree = sized_tree(families, fixed, found, advice)
    if shortfall(tree.memory(copies), max_memory):
        raise tree.refusal(copies, max_memory, advice, with_one_copy=with_one_copy)
    return ClusterGraph(model, families, tree.clusters, tree.entries)


class SizedTree(NamedTuple):
    """A tree that is not laid out yet, and the bytes that it would take. Its cliques are never stored."""

    clusters: Clusters
    entries: float
    messages: float  #: two for each edge
    besides: float  #: the evidence and beliefs, one vertex's work, and the block offsets

    def memory(self, copies: int) -> float:
        """The bytes in all, when each message is held this many times."""
        return copies * self.messages + self.besides

    def refusal(
        self, copies: int, max_memory: float, advice: str, in_parts: str = "", with_one_copy: str = ""
    ) -> TooLarge:
        """The error for a tree that does not fit. ``in_parts`` says why conditioning is no way out."""
        memory = self.memory(copies)
        need = f"{memory_size(memory)} of memory"
        if with_one_copy and not shortfall(self.memory(1), max_memory):
            need += f" ({memory_size(self.memory(1))} with {with_one_copy})"
        limits = [] if shortfall(memory) else ["max_memory"]
        reasons = f"{shortfall(memory, max_memory)}"
        if in_parts:
            limits.append("max_seconds")
            reasons += f". {in_parts}"
        if limits:
            advice = f"raise {' or '.join(limits)}, or {advice}"
        return TooLarge(
            f"the junction tree would have {self.entries:.3g} entries and need {need}, "
            f"and {reasons}; {advice}"
        )


def sized_tree(families: Families, fixed: Ints, found: Elimination, advice: str = _OBSERVE_MORE) -> SizedTree:
    """The tree of an elimination. An unfinished one is refused, with this ``advice``."""
    if found.entries >= HOPELESS:
        raise TooLarge(f"the junction tree would have more than {HOPELESS:.0e} entries; {advice}")
    jit.expect(_STEPS_PER_LINK * (len(families.scope) + len(found.around)), join_cliques)
    clusters, carried, widest, offsets = join_cliques.run(*families[:3], fixed, *found[:3])
    work = 3 * widest + min(found.entries / 2, _BLOCKS_AT_WORK)
    besides = 2 * len(fixed) + work + offsets
    return SizedTree(clusters, found.entries, 8 * 2 * carried, 8 * besides)


@jit.Kernel
def join_cliques(
    cards: Ints, family_at: Ints, family: Ints, fixed: Ints, order: Ints, around_at: Ints, around: Ints
) -> tuple[Clusters, float, float, float]:
    """The tree of an elimination; the total size of its separators, and the most at any one clique; and
    about how many offsets the cliques need for their operands.

    A variable's clique hangs from that of its first-eliminated neighbour, and takes that one's place
    if it holds all of it. A table with every variable fixed is a constant, and gets a cluster of its own.
    """
    steps = len(order)
    families = len(family_at) - 1
    step_of = np.zeros(len(cards), np.int64)
    cluster_of = np.zeros(steps, np.int64)
    for k in range(steps):
        step_of[order[k]] = k
    largest = np.zeros(steps, np.int64)
    parent = np.zeros(steps, np.int64)
    child = np.zeros(steps, np.int64)
    shared_at = np.zeros(steps + 1, np.int64)
    shared = np.zeros(len(around), np.int64)
    load = np.zeros(steps)
    separators = np.zeros(steps)
    clusters = edges = 0
    carried = widest = 0.0
    for k in range(steps - 1, -1, -1):
        own = around[around_at[k] : around_at[k + 1]]
        for i in range(len(own)):  # one order of axes everywhere keeps neighbouring entries together
            while i and step_of[own[i]] > step_of[own[i - 1]]:
                own[i], own[i - 1] = own[i - 1], own[i]
                i -= 1
        above = step_of[own[-1]] if len(own) else k
        if len(own) > around_at[above + 1] - around_at[above] and largest[cluster_of[above]] == above:
            cluster_of[k] = cluster_of[above]
        else:
            cluster_of[k] = clusters
            if len(own):
                parent[edges] = cluster_of[above]
                child[edges] = clusters
                size = 1.0
                for i in range(len(own)):
                    shared[shared_at[edges] + i] = own[i]
                    size *= cards[own[i]]
                shared_at[edges + 1] = shared_at[edges] + len(own)
                load[parent[edges]] += size
                load[clusters] = separators[edges] = size
                carried = carried + size
                widest = max(widest, load[parent[edges]])
                edges = edges + 1
            clusters += 1
        largest[cluster_of[k]] = k

    scope_at = np.zeros(clusters + families + 1, np.int64)
    scope = np.zeros(len(around) + steps, np.int64)
    evidence_home = np.zeros(len(cards), np.int64)
    tap_size = np.zeros(len(cards))
    sizes = np.zeros(clusters + families)
    offsets = 0.0
    for c in range(clusters):
        k = largest[c]
        scope_at[c + 1] = scope_at[c] + around_at[k + 1] - around_at[k] + 1
        size = 1.0
        for i in range(scope_at[c + 1] - scope_at[c]):
            v = around[around_at[k] + i] if around_at[k] + i < around_at[k + 1] else order[k]
            scope[scope_at[c] + i] = v
            size *= cards[v]
        sizes[c] = size
        for v in scope[scope_at[c] : scope_at[c + 1]]:
            if tap_size[v] == 0.0 or size < tap_size[v]:
                evidence_home[v] = c
                tap_size[v] = size

    home = np.zeros(families, np.int64)
    for f in range(families):
        k = steps
        size = 1.0
        for v in family[family_at[f] : family_at[f + 1]]:
            if fixed[v] == FREE:
                k = min(k, step_of[v])
                size *= cards[v]
        home[f] = cluster_of[k] if k < steps else clusters
        if k == steps:
            scope_at[clusters + 1] = scope_at[clusters]
            clusters += 1
        offsets += _offsets(size, sizes[home[f]])
    for e in range(edges):
        offsets += _offsets(separators[e], sizes[parent[e]]) + _offsets(separators[e], sizes[child[e]])
    for v in range(len(cards)):
        offsets += _offsets(1.0 * cards[v], tap_size[v])
    tree = Clusters(
        scope_at[: clusters + 1],
        scope[: scope_at[clusters]],
        parent[:edges],
        child[:edges],
        shared_at[: edges + 1],
        shared[: shared_at[edges]],
        home,
        evidence_home,
        fixed,
    )
    return tree, carried, widest, offsets


def _offsets(cells: float, entries: float) -> float:
    """About how many an operand with so many cells needs, in a clique of so many entries."""
    if entries <= _UNCUT:
        return cells + math.sqrt(entries)
    return (cells if cells < _IN_A_BLOCK else _IN_A_BLOCK) + _OFFSETS_IF_CUT + entries / _SHELF
