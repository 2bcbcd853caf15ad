"""Finding a good order in which to eliminate the variables: min-fill, and then random variations of it."""

import math
from typing import NamedTuple

import numpy as np

from ...model.frozen import Families
from ...numerics import jit
from ...numerics.arrays import Floats, Ints
from ...numerics.interrupts import abandoned, interruptibly
from ...numerics.tournament import hold, replay
from ..clique_blocks import FREE

HOPELESS = 2.0**70  # entries; a search gives up on reaching this

_STEPS_PER_ENTRY = 0.03  # search for about a fifth as long as using the result would take
_MOST_STEPS = 3e8  # a few seconds
_MOST_TRIES = 2000


class Elimination(NamedTuple):
    """When ``order[k]`` goes, its neighbours are ``around[around_at[k]:around_at[k + 1]]``.

    ``entries`` is the total size of the cliques so formed, those within another aside. If it is
    ``HOPELESS`` or more, the order is unfinished.
    """

    order: Ints
    around_at: Ints
    around: Ints
    entries: float
    steps: int  #: the work it took to find


def best_elimination(
    families: Families, fixed: Ints, *, uses: float = 1.0, useless: float = HOPELESS
) -> Elimination:
    """The smallest triangulation of the moral graph that is worth searching for, given its ``uses``.

    While the best is above ``useless`` entries, the search is kept short.
    Variables whose ``fixed`` state is not FREE are left out. The search counts steps rather than
    time and has its own fixed seed, so one model and one set of fixed variables give one order.
    """
    cards = families.cards
    graph = (cards, families.scope_at, families.scope, fixed)
    each = _STEPS_PER_VARIABLE * len(families.scope)
    jit.expect(each)
    best = interruptibly(
        each, _eliminate.run, *graph, cards.astype(np.float64), np.zeros(len(cards)), HOPELESS
    )
    steps = best.steps + _STEPS_PER_TRY
    tries = 0
    while steps < min(best.entries * uses * _STEPS_PER_ENTRY, _MOST_STEPS) and best.entries < HOPELESS:
        if tries == 0:
            rng = np.random.default_rng(0)
        elif tries == _MOST_TRIES or (best.entries > useless and steps > _MOST_STEPS / 20):
            break
        jit.expect(best.entries)
        weights = cards.astype(np.float64) ** (0.0, 1.0, 0.5)[tries % 3]
        noise = rng.random(len(cards)) * (0.01, 0.3, 0.1, 1.0)[tries % 4]
        found = interruptibly(each, _eliminate.run, *graph, weights, noise, best.entries)
        best = found if found.entries < best.entries else best
        steps = steps + found.steps + _STEPS_PER_TRY
        tries = tries + 1
    return best


_STEPS_PER_VARIABLE = 200
_STEPS_PER_TRY = 2000


@jit.Kernel
def _eliminate(
    cards: Ints, scope_at: Ints, scope: Ints, fixed: Ints, weights: Floats, noise: Floats, limit: float
) -> Elimination:
    """Always eliminate the variable whose neighbours lack the least weight of edges among them.

    A missing edge weighs the product of its ends' ``weights``. Each variable's total, its *fill*, is
    kept up to date edge by edge, so a hub costs no more than its edges. Gives up at ``limit`` entries.
    """
    n = len(cards)
    fill = np.zeros(n)
    bulk = np.zeros(n)  # the neighbours' total weight
    keys = np.zeros(n)
    degree = np.zeros(n, np.int64)
    head = np.zeros(n, np.int64)
    stale = np.zeros(n, np.int64)
    winners = np.zeros(2 * n + 2, np.int64)
    order = np.zeros(n, np.int64)
    around_at = np.zeros(n + 1, np.int64)
    edges = {-1}
    links = [0, 0]  # (neighbour, next link) pairs; 0 ends
    around = [0]
    changed = [0]
    around.pop()
    state = (weights, fill, bulk, degree, head, stale, edges, links, changed)
    steps = free = 0
    for f in range(len(scope_at) - 1):
        if abandoned():
            break
        for i in range(scope_at[f], scope_at[f + 1]):
            for j in range(scope_at[f], i):
                if fixed[scope[i]] == FREE and fixed[scope[j]] == FREE:
                    steps += _join(scope[i], scope[j], state)
    for v in range(n):
        free += fixed[v] == FREE
        keys[v] = _priority(fill[v], bulk[v], noise[v]) if fixed[v] == FREE else -math.inf
    hold(winners, keys, n)

    entries = before = 0.0
    for k in range(free):
        while len(changed):
            u = changed.pop()
            if degree[u] >= 0 and fixed[u] == FREE:
                keys[u] = _priority(fill[u], bulk[u], noise[u])
                stale[u] = 0
                replay(winners, keys, n, u)
                steps += 2
        v = order[k] = winners[1]
        size = float(cards[v])
        link = head[v]
        while link:
            if degree[links[link]] >= 0:
                around.append(links[link])
                size *= cards[links[link]]
            link = links[link + 1]
        around_at[k + 1] = len(around)
        entries += 0.0 if size == before else size  # most likely what is left of the clique before
        before = size / cards[v]
        if entries >= limit or abandoned():
            break
        if fill[v] > _ROUNDING:
            for i in range(around_at[k], len(around)):
                for j in range(around_at[k], i):
                    steps += _join(around[i], around[j], state)
        degree[v] = -1
        keys[v] = -math.inf
        replay(winners, keys, n, v)
        for i in range(around_at[k], len(around)):
            u = around[i]  # it loses the missing edges from v to its neighbours outside the clique
            bulk[u] -= weights[v]
            fill[u] -= weights[v] * (bulk[u] - bulk[v] + weights[u])
            degree[u] -= 1
            _touch(u, stale, changed)
    listed = np.zeros(len(around), np.int64)
    for i in range(len(around)):
        listed[i] = around[i]
    return Elimination(order[:free], around_at, listed, entries, int(steps))


_ROUNDING = 0.5  # weights are at least 1, so a fill under this is none


def _priority(fill: float, bulk: float, noise: float) -> float:
    """Least fill first, and among equals the lightest neighbours."""
    return -(fill + 1e-3 * bulk) * (1.0 + noise) if fill > _ROUNDING else 1.0 / (1.0 + bulk)


def _touch(v: int, stale: Ints, changed: list[int]) -> None:
    if not stale[v]:
        stale[v] = 1
        changed.append(v)


def _join(
    a: int, b: int, state: tuple[Floats, Floats, Floats, Ints, Ints, Ints, set[int], list[int], list[int]]
) -> int:
    """Add an edge unless it is there, and return the steps taken."""
    weights, fill, bulk, degree, head, stale, edges, links, changed = state
    n = len(fill)
    if min(a, b) * n + max(a, b) in edges:
        return 1
    if degree[a] > degree[b]:
        a, b = b, a
    common = 0.0
    link = head[a]
    previous = 0
    while link:
        c = links[link]
        following = links[link + 1]
        if degree[c] < 0 and previous:  # eliminated: unlink it
            links[previous + 1] = following
        else:
            previous = link
            if degree[c] >= 0 and min(c, b) * n + max(c, b) in edges:
                common += weights[c]
                fill[c] -= weights[a] * weights[b]
                _touch(c, stale, changed)
        link = following
    edges.add(min(a, b) * n + max(a, b))
    for _ in range(2):
        fill[a] += weights[b] * (bulk[a] - common)
        bulk[a] += weights[b]
        degree[a] += 1
        links.append(b)
        links.append(head[a])
        head[a] = len(links) - 2
        _touch(a, stale, changed)
        a, b = b, a
    return int(4 + degree[a])
