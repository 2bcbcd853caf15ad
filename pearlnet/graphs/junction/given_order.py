"""Eliminating some variables in the order that a user gave, and the rest in a good one."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from ...model.frozen import Families
from ...numerics.arrays import Ints, starts_of
from ..clique_blocks import FREE
from .min_fill import HOPELESS, Elimination
from .ordering import best_elimination


def elimination_from(
    first: Sequence[int], families: Families, fixed: Ints, *, uses: float = 1.0, useless: float = HOPELESS
) -> Elimination:
    """``best_elimination``, but beginning with those of the variables ``first`` that are free."""
    first = [v for v in first if fixed[v] == FREE]
    if not first:
        return best_elimination(families, fixed, uses=uses, useless=useless)
    cards = families.cards.tolist()
    neighbours = _moral_graph(families, fixed)
    arounds: list[set[int]] = []
    entries = 0
    left_over = set[frozenset[int]]()
    for v in first:
        around = neighbours.pop(v)
        if around | {v} not in left_over:  # or else this clique lies within an earlier one
            entries += math.prod(cards[u] for u in around) * cards[v]
        if entries >= HOPELESS:
            return Elimination(_ints([]), _ints([0]), _ints([]), HOPELESS, 0)
        for u in around:
            neighbours[u] |= around
            neighbours[u] -= {u, v}
        arounds.append(around)
        left_over.add(frozenset(around))

    edges = [(v, u) for v, around in neighbours.items() for u in around if u < v]
    remaining = families._replace(scope_at=2 * np.arange(len(edges) + 1), scope=_ints(chain(*edges)))
    gone = fixed.copy()
    gone[first] = 0
    rest = best_elimination(remaining, gone, uses=uses, useless=useless)
    around_at = starts_of(map(len, arounds))
    return Elimination(
        np.concatenate([first, rest.order]),
        np.concatenate([around_at[:-1], around_at[-1] + rest.around_at]),
        np.concatenate([_ints(chain(*arounds)), rest.around]),
        entries + rest.entries,
        rest.steps,
    )


def _moral_graph(families: Families, fixed: Ints) -> dict[int, set[int]]:
    """For each free variable, the free variables with which it shares a table."""
    neighbours: dict[int, set[int]] = {v: set() for v in np.flatnonzero(fixed == FREE).tolist()}
    for scope in np.split(families.scope, families.scope_at[1:-1]):
        family = {v for v in scope.tolist() if v in neighbours}
        for v in family:
            neighbours[v] |= family - {v}
    return neighbours


def _ints(numbers: Iterable[int]) -> Ints:
    return np.fromiter(numbers, np.int64)
