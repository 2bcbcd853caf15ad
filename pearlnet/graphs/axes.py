"""Sets of a cluster's axes, and offsets along them.

The cluster's variables are its *axes*, numbered from the last and fastest. A set of axes is an integer
with a bit for each.
"""

from ..numerics.cells import Cells
from ..numerics.runs import count_on


def joint_states(states: Cells, scope: int) -> int:
    """How many joint states these axes have."""
    entries = 1
    axis = 0
    while scope >> axis:
        if scope >> axis & 1:
            entries *= states[axis]
        axis += 1
    return entries


def fastest(states: Cells, scope: int, enough: int) -> int:
    """The fastest of these axes, as many as it takes to have ``enough`` joint states."""
    entries = 1
    axis = 0
    while scope >> axis and entries < enough:
        if scope >> axis & 1:
            entries *= states[axis]
        axis += 1
    return scope & (1 << axis) - 1


def list_offsets(out: Cells, first: int, strides: Cells, states: Cells, scope: int) -> int:
    """List a table's offset for every joint state of these axes, and return how many there are."""
    out[0] = first
    size = 1
    axis = 0
    while scope >> axis:
        if scope >> axis & 1:
            count_on(out, strides[axis], size, size * states[axis])
            size *= states[axis]
        axis += 1
    return size
