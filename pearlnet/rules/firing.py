"""Firing a vertex: its rule, then normalising, in arithmetic wide enough to be right.

Every runtime gets its messages and beliefs from ``fire`` or, where they are repeated, ``fire_on_a_loop``.
"""

from ..numerics.cells import (
    Cells,
    if_zero,
    lowest,
    number,
    smaller,
    unless_underflow,
    unrounded,
    widened,
    width,
)
from ..numerics.jit import inlined
from ..numerics.packing import SAFE
from ..numerics.runs import add_up, multiply, share_out
from .clique import clique_rule
from .floor import DEEPEST, LOOPY_FLOOR, floor_matters, raise_to_floor
from .pearl import pearl_rule
from .spec import AT, CLIQUE, FIRST_CHILD, RULE, SCRATCH, SLOTS, slot_starts


def work_cells(spec: Cells) -> int:
    """How many cells ``fire`` needs as ``work``, counting two for each wide number."""
    return int(2 * (spec[AT + spec[SLOTS]] + spec[SCRATCH]))


@inlined
def fire(
    spec: Cells,
    table: Cells,
    inbox: Cells,
    out: Cells,
    total: Cells,
    work: Cells,
    lo: int,
    hi: int,
    floor: float,
) -> None:
    """Put in ``out`` the normalised messages, and for evidence slots the beliefs, of slots ``lo`` to ``hi``.

    ``total[0]`` gets what slot ``lo`` summed to before normalising. A slot that sums to zero stays
    all zero. Doubles are tried first; if they may have lost something, wide numbers are used.
    """
    if not compute(spec, table, inbox, out, total, work, lo, hi, floor):
        for lane in range(width(out)):
            wide_out = widened(out, lane)
            compute(
                spec,
                widened(table, lane),
                widened(inbox, lane),
                wide_out,
                widened(total, lane),
                unrounded(work, wide_out),
                lo,
                hi,
                floor,
            )


@inlined
def fire_on_a_loop(
    spec: Cells,
    table: Cells,
    inbox: Cells,
    sent: Cells,
    out: Cells,
    total: Cells,
    work: Cells,
    lo: int,
    hi: int,
) -> bool:
    """``fire``, with the floor wherever it does no harm (see ``floor``).

    ``sent`` holds the vertex's last messages. Returns whether any of the new ones may be faint.
    """
    if _compute_with_floor(spec, table, inbox, sent, out, total, work, lo, hi):
        return False
    at = slot_starts(spec)
    for lane in range(width(out)):
        heard = widened(inbox, lane)
        fresh = widened(out, lane)
        wide_work = unrounded(work, fresh)
        compute(spec, widened(table, lane), heard, fresh, widened(total, lane), wide_work, lo, hi, DEEPEST)
        for slot in range(lo, hi):
            if not floor_matters(fresh, widened(sent, lane), heard, at[slot], at[slot + 1]):
                raise_to_floor(fresh, at[slot], at[slot + 1])
    return True


@unless_underflow
def compute(
    spec: Cells,
    table: Cells,
    inbox: Cells,
    out: Cells,
    total: Cells,
    work: Cells,
    lo: int,
    hi: int,
    floor: float,
) -> bool:
    """``fire`` in the arithmetic of these cells. Returns whether doubles are enough for the outcome."""
    return _normalised_rule(spec, table, inbox, out, total, work, lo, hi, floor) > 0.0


@unless_underflow
def _compute_with_floor(
    spec: Cells,
    table: Cells,
    inbox: Cells,
    sent: Cells,
    out: Cells,
    total: Cells,
    work: Cells,
    lo: int,
    hi: int,
) -> bool:
    """Returns whether doubles are enough, and the floor has done no harm."""
    least = _normalised_rule(spec, table, inbox, out, total, work, lo, hi, LOOPY_FLOOR)
    if least == LOOPY_FLOOR:
        for slot in range(lo, hi):
            if floor_matters(out, sent, inbox, spec[AT + slot], spec[AT + slot + 1]):
                return False
    return least > 0.0


@inlined
def _normalised_rule(
    spec: Cells,
    table: Cells,
    inbox: Cells,
    out: Cells,
    total: Cells,
    work: Cells,
    lo: int,
    hi: int,
    floor: float,
) -> float:
    """Fill in ``out``. Returns its least entry that is not zero, or 0 if doubles may have lost something."""
    scratch = work[slot_starts(spec)[spec[SLOTS]] :]
    is_precise = sum_product(spec, table, inbox, work, scratch, lo, hi)
    least = normalise(spec, inbox, out, total, work, lo, hi, floor)
    return least if is_precise else 0.0


@inlined
def normalise(
    spec: Cells, inbox: Cells, out: Cells, total: Cells, work: Cells, lo: int, hi: int, floor: float
) -> float:
    """The second half of firing, once the rule has left its sums in ``work``."""
    at = slot_starts(spec)
    multiply(work, inbox, at[lo], at[min(hi, spec[FIRST_CHILD])])

    one = number(work, 1.0)
    least = least_whole = one
    for slot in range(lo, hi):
        whole = add_up(work, at[slot], at[slot + 1])
        if slot == lo:
            total[0] = whole
        lift = whole * number(work, floor)
        whole = if_zero(whole, one, whole)
        least_whole = smaller(least_whole, whole)
        least = share_out(out, work, whole, lift, least, at[slot], at[slot + 1])
    return lowest(least) if lowest(least * least_whole) >= SAFE else 0.0


@inlined
def sum_product(
    spec: Cells, table: Cells, inbox: Cells, out: Cells, scratch: Cells, lo: int, hi: int
) -> bool:
    """For slots ``lo`` to ``hi``, put in ``out`` the messages, and the beliefs without their evidence.

    Returns whether doubles are enough for every entry that is at least ``SAFE``. Other rules replace this.
    """
    if spec[RULE] == CLIQUE:
        clique_rule(spec, table, inbox, out, scratch, lo, hi)
    else:
        pearl_rule(spec, table, inbox, out, scratch, hi)
    return True
