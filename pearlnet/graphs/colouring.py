"""The sequential schedule for mean field, which oscillates if neighbours change their beliefs at once."""

from itertools import count

import numpy as np

from ..model.frozen import Model
from ..numerics.arrays import Ints
from ..rules.spec import FIRST_CHILD, FIRST_PARENT
from .graph import Graph


def turns_by_colour(graph: Graph) -> Ints:
    """The columns of ``Turns``. Colour by colour, variables hear λ from their children and then send π."""
    wiring = graph.wiring
    colour = _colours(graph.model)
    to_parents = graph.ports[wiring.owner[wiring.peer[graph.ports]] < wiring.owner[graph.ports]]
    child = wiring.owner[to_parents]
    slot = to_parents - wiring.slot_at[child]
    up = (child, slot, slot + 1, 2 * colour[wiring.owner[wiring.peer[to_parents]]])
    down = (np.arange(graph.size), graph.header(FIRST_CHILD), graph.header(FIRST_PARENT), 2 * colour + 1)
    return np.concatenate([up, down], axis=1)


def _colours(model: Model) -> Ints:
    """By vertex: a number, such that no two variables of one table have the same. A factor has 0."""
    colours = [0] * len(model.scopes)
    for v in range(len(model.variables)):
        families = [v, *model.children[v]]
        taken = {colours[other] for family in families for other in model.scopes[family] if other < v}
        colours[v] = next(colour for colour in count() if colour not in taken)
    return np.array(colours, np.int64)
