"""Firing a vertex: its rule, then normalising, in arithmetic wide enough to be right.

Every runtime gets its messages and beliefs from ``fire``.
"""

from ..numerics.cells import (
    Cells,
    if_zero,
    larger,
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
from .clique import clique_rule
from .pearl import pearl_rule
from .spec import AT, CLIQUE, FIRST_CHILD, RULE, SCRATCH, SLOTS

#: On a loop, messages can run towards zero doubly exponentially, past what any exponent holds.
#: There an entry that is not truly zero stays at or above this, about 1e-100.
LOOPY_FLOOR = 2.0**-332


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
    at = spec[AT:]
    scratch = work[at[spec[SLOTS]] :]
    if spec[RULE] == CLIQUE:
        clique_rule(spec, table, inbox, work, scratch, lo, hi)
    else:
        pearl_rule(spec, table, inbox, work, scratch, hi)
    for cell in range(at[lo], at[min(hi, spec[FIRST_CHILD])]):
        work[cell] *= inbox[cell]

    zero, one = number(work, 0.0), number(work, 1.0)
    least = one
    for slot in range(lo, hi):
        whole = zero
        for cell in range(at[slot], at[slot + 1]):
            whole += work[cell]
        if slot == lo:
            total[0] = whole
        lift = whole * number(work, floor)
        whole = if_zero(whole, one, whole)
        for cell in range(at[slot], at[slot + 1]):
            part = larger(work[cell], lift)
            least = smaller(least, if_zero(work[cell], one, part))
            out[cell] = if_zero(work[cell], zero, part / whole)
    return lowest(least) >= SAFE
