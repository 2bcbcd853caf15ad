"""Finding a good order in which to eliminate the variables: min-fill and then, if it pays, annealing.

The search counts rotations rather than time and has its own random numbers, so one model and one set of
fixed variables give one order.
"""

import math
from itertools import cycle

from ...model.frozen import Families
from ...numerics.arrays import Ints
from .min_fill import HOPELESS, Elimination, eliminate

_WORTH_A_SEARCH = 2e6  # entries; a smaller tree is used sooner than the search is loaded
_ROTATIONS_PER_ENTRY = 0.006  # search for about a quarter as long as using the result would take
_MOST_ROTATIONS = 5e7  # a few seconds
_BRIEF = 5e6  # rotations
_ROTATIONS_TO_SET_UP = 15  # for each variable of each table
_ROTATIONS_PER_STEP = 0.4  # of an elimination
_FIRST_SWEEPS = 40
_GROWTH = 1.3  # of the sweeps, from each cooling to the next
_COLDNESSES = (1.8, 0.5)  # at which coolings start: one keeps the tree's outline, and the next melts it
_PROGRESS = 0.95  # a tree that is not this much smaller is no sign of better ones to come
_PATIENCE = 5  # without progress, the search ends at this many times the effort that brought the last
_LEAST_SHARE = 0.1  # of its allowance, which the search spends whatever it finds


def best_elimination(
    families: Families, fixed: Ints, *, uses: float = 1.0, useless: float = HOPELESS
) -> Elimination:
    """The smallest triangulation of the moral graph that is worth searching for, given its ``uses``.

    While the best is above ``useless`` entries, the search is kept short.
    Variables whose ``fixed`` state is not FREE are left out.
    """
    return improved(eliminate(families, fixed), families, fixed, uses=uses, useless=useless)


def improved(
    best: Elimination, families: Families, fixed: Ints, *, uses: float = 1.0, useless: float = HOPELESS
) -> Elimination:
    """``best_elimination``, for a caller that has an elimination to start from."""

    def allowance(share: float = 1.0) -> float:
        most = _BRIEF if best.entries > useless else _MOST_ROTATIONS
        return min(share * best.entries * uses * _ROTATIONS_PER_ENTRY, most)

    if best.entries * uses < _WORTH_A_SEARCH or best.entries >= HOPELESS:
        return best
    spent = fruitful = _ROTATIONS_TO_SET_UP * len(families.scope) + _ROTATIONS_PER_STEP * best.steps
    if spent > allowance():
        return best
    from .annealing import ProductTree

    tree = ProductTree(families, best)
    if not tree.products:  # no variable has enough neighbours for the order to matter
        return best
    tree.expect(_LEAST_SHARE * allowance())
    least = math.inf
    sweeps = _FIRST_SWEEPS
    coldnesses = cycle(_COLDNESSES)
    while spent < min(allowance(), max(_PATIENCE * fruitful, allowance(_LEAST_SHARE))):
        cost = tree.anneal(sweeps, next(coldnesses))
        spent += sweeps * tree.products
        if cost < least:
            least = cost
            found = eliminate(families, fixed, tree.ranks())
            spent += _ROTATIONS_PER_STEP * found.steps
            fruitful = spent if found.entries < _PROGRESS * best.entries else fruitful
            best = found if found.entries < best.entries else best
        sweeps = int(sweeps * _GROWTH)
    return best
