"""Moving a vertex's messages to and from the inboxes of its neighbours.

``target`` says, for each of the vertex's slots, where in the inboxes its output belongs.
"""

from ..numerics.cells import Cells, Number, larger, number
from ..rules.damping import pass_on
from ..rules.spec import slot_starts


def read_back(spec: Cells, target: Cells, inboxes: Cells, said: Cells, lo: int, hi: int) -> None:
    """Put in ``said`` what a vertex last sent on slots ``lo`` to ``hi``."""
    at = slot_starts(spec)
    for slot in range(lo, hi):
        arrived = inboxes[target[slot] :]
        for i in range(at[slot + 1] - at[slot]):
            said[at[slot] + i] = arrived[i]


def deliver(spec: Cells, target: Cells, said: Cells, inboxes: Cells, lo: int, hi: int) -> None:
    """Undo ``read_back``."""
    at = slot_starts(spec)
    for slot in range(lo, hi):
        arriving = inboxes[target[slot] :]
        for i in range(at[slot + 1] - at[slot]):
            arriving[i] = said[at[slot] + i]


def deliver_undamped(
    spec: Cells, target: Cells, fresh: Cells, said: Cells, inboxes: Cells, lo: int, hi: int
) -> Number:
    """``deliver`` the fresh messages, and return their residual."""
    at = slot_starts(spec)
    residual = number(said, 0.0)
    for slot in range(lo, hi):
        start = at[slot]
        change = pass_on(fresh[start:], said[start:], inboxes[target[slot] :], at[slot + 1] - start)
        residual = larger(residual, change)
    return residual
