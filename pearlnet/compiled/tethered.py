"""One sweep of the double loop, in which the belief on each edge is held near an *anchor*."""

import math

from ..numerics import jit
from ..numerics.arrays import Floats, Ints
from ..numerics.cells import Cells, distance, highest, ints, number, plain, reals
from ..rules.costs import cost_of, costs_to_probabilities
from .slots import Site, fire_slots


@jit.Kernel
def tethered_sweep(site: Site, peer: Ints, edges: Ints, pulls: Floats, anchors: Floats, step: float) -> float:
    """Renew both messages on each of the ``edges``, given by one slot each. Returns the residual.

    Both are what the rule gives, times (anchor / their product) to the power of the slot's ``pull``. So the
    two ends agree on the edge's belief. Its anchor, in the slot's cells, then moves towards it by ``step``.
    """
    cell_at = ints(site.cell_at)
    inboxes = plain(site.inboxes)
    residual = 0.0
    for here in edges:
        there = ints(peer)[here]
        size = cell_at[here + 1] - cell_at[here]
        going = fire_slots(site, here, here + 1)
        coming = fire_slots(site, there, there + 1)
        heard_here = inboxes[cell_at[here] :]
        heard_there = inboxes[cell_at[there] :]
        anchor = plain(anchors)[cell_at[here] :]
        residual = max(residual, _gap(going, heard_there, size), _gap(coming, heard_here, size))
        pull = reals(pulls)[here]
        for x in range(size):
            going_cost = cost_of(going[x])
            coming_cost = cost_of(coming[x])
            product = going_cost + coming_cost
            slack = cost_of(anchor[x]) - product if highest(anchor[x]) > 0.0 and product < math.inf else 0.0
            heard_there[x] = number(inboxes, going_cost + pull * slack)
            heard_here[x] = number(inboxes, coming_cost + pull * slack)
            anchor[x] = number(inboxes, product + slack - step * (1.0 - pull) * slack)
        costs_to_probabilities(heard_here, size)
        costs_to_probabilities(heard_there, size)
        costs_to_probabilities(anchor, size)
    return residual


def _gap(fresh: Cells, sent: Cells, size: int) -> float:
    widest = 0.0
    for x in range(size):
        widest = max(widest, highest(distance(fresh[x], sent[x])))
    return widest
