"""A node's one way into the rules. ``cells`` is the array that ``Mailbox`` describes."""

from ..numerics import jit
from ..numerics.arrays import Floats, Ints
from ..numerics.cells import highest, ints, plain, reals
from ..numerics.packing import TINY
from ..rules.damping import pass_faint, remaining_change, revise
from ..rules.firing import fire, fire_on_a_loop
from ..rules.spec import AT, SLOTS

#: EXACTLY overwrites what was sent. IN_TURN moves it towards the fresh message, as far as damping allows.
#: IF_UNSETTLED does the same, but only where the remaining change is at least ``tol``; elsewhere it
#: notes a change of 0.
EXACTLY, IN_TURN, IF_UNSETTLED = range(3)


@jit.Kernel
def work_out(
    spec: Ints,
    table: Floats,
    cells: Floats,
    scratch: Floats,
    mode: int,
    lo: int,
    hi: int,
    damping: float,
    tol: float,
) -> bool:
    """Work out the messages of slots ``lo`` to ``hi``. On a loop, note how much each changed before damping.

    Returns whether damping has left more to say. ``scratch`` needs one cell, the vertex's cells and its work.
    """
    own = ints(spec)
    at = own[AT:]
    size = at[own[SLOTS]]
    inbox = plain(cells)
    sent = inbox[size:]
    changes = reals(cells)[2 * size :]
    memory = changes[own[SLOTS] :]
    total = plain(scratch)
    fresh = total[1:]
    work = fresh[size:]
    if mode == EXACTLY:
        fire(own, plain(table), inbox, sent, total, work, lo, hi, 0.0)
        return False

    is_faint = fire_on_a_loop(own, plain(table), inbox, sent, fresh, total, work, lo, hi)
    more_to_say = False
    for slot in range(lo, hi):
        new = fresh[at[slot] :]
        old = sent[at[slot] :]
        heard = inbox[at[slot] :]
        states = at[slot + 1] - at[slot]
        if mode == IF_UNSETTLED and remaining_change(new, old, heard, states, tol, 1.0) < tol:
            changes[slot] = 0.0
            continue
        changes[slot] = highest(revise(own, fresh, sent, memory, slot, slot + 1, damping))
        if is_faint:
            pass_faint(own, fresh, sent, slot, slot + 1)
        if mode == IF_UNSETTLED:
            changes[slot] = max(changes[slot], TINY)
        if mode == IF_UNSETTLED and damping != 0.0:
            more_to_say |= remaining_change(new, old, heard, states, tol, 1.0) >= tol
    return more_to_say
