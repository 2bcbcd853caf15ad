"""How small an entry of a message may get on a loop.

There, messages can run towards zero doubly exponentially, past what any exponent holds. So an entry that
is not truly zero is raised to ``LOOPY_FLOOR``, which also keeps the arithmetic in doubles. That does no
harm unless the message coming the other way leans on that very entry. Where it does, the message is sent
as it is, down to ``DEEPEST``, and is then called *faint*.
"""

import math

from ..numerics.cells import Cells, Number, if_zero, larger, lowest, number, smaller
from ..numerics.packing import LOG_TIMES_PACKED

LOOPY_FLOOR = 2.0**-332  #: about 1e-100
FAINT = LOOPY_FLOOR / 2  #: damping may round an entry on the floor to just below it, but not to this
#: About 1e-5,000,000, packed. A packed double keeps nine digits of such a value, and fewer of a smaller one.
DEEPEST = LOG_TIMES_PACKED / (-(2**24) * math.log(2))
#: About 1e-4,500,000, packed. If Σ π(u) λ(u) on an edge is below this, even ``DEEPEST`` may decide a belief.
OUT_OF_RANGE = DEEPEST / 0.9

#: Two messages clash if Σ π(u) λ(u) is below this. If they do not, the floor moves no belief by 1e-80.
_CLASH = 2.0**-66


def floor_matters(fresh: Cells, sent: Cells, inbox: Cells, start: int, stop: int) -> bool:
    """Whether, in some lane, the message in these cells must be sent without the floor.

    A faint message stays so. Otherwise two that outweigh a third could each find the floor harmless
    while the other is faint, and return to it together.
    """
    overlap = number(fresh, 0.0)
    for cell in range(start, stop):
        overlap += fresh[cell] * inbox[cell]
    clashes = lowest(if_zero(overlap, number(fresh, 1.0), overlap)) < _CLASH
    return clashes or lowest(least_entry(sent, start, stop)) < FAINT


def floor_always_matters(fresh: Cells, sent: Cells, inbox: Cells, start: int, stop: int) -> bool:
    """For a rule under which a tiny entry can decide a belief without any clash."""
    return True


def least_entry(message: Cells, start: int, stop: int) -> Number:
    """The smallest of these cells that is not zero."""
    least = number(message, 1.0)
    for cell in range(start, stop):
        least = smaller(least, if_zero(message[cell], least, message[cell]))
    return least


def raise_to_floor(message: Cells, start: int, stop: int) -> None:
    """Raise those of these cells that are not zero."""
    floor = number(message, LOOPY_FLOOR)
    for cell in range(start, stop):
        message[cell] = if_zero(message[cell], message[cell], larger(message[cell], floor))
