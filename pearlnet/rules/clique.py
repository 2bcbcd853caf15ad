"""The rule for a clique: for each slot, the product of everything else, summed onto that slot.

The clique's own table is never formed. Its *operands* are its tables and the contents of its slots,
and it is visited in *blocks* small enough for the cache. Within a block the axes are ordered so
that most operands depend on only the first few: an operand's *span* is the size of the block cut
off after the last axis it has. The operands are listed by falling span.

As with Pearl's table there are then two passes. One multiplies in the operands in order, summing
out each axis once no later operand has it, and keeps every partial sum. The other multiplies them
out in reverse, and meets each partial sum on the way.

The spec's tail is the number of blocks, the number of operands, and a record for each operand,
closed by one of span 1. A record points to the operand's offset for each block, followed by its
offset for each place in its span.
"""

from ..numerics.cells import Cells, number
from ..numerics.interrupts import abandoned
from .spec import AT, SLOTS

BLOCKS, OPERANDS, RECORDS = range(3)
SLOT, SPAN, OFFSETS, PARTIAL, RECORD = range(5)
TABLE = -1  # the SLOT of an operand that is a table

_BLOCKS_PER_LOOK = 16  # at whether Ctrl-C was pressed; a clique of one block never looks


def clique_rule(
    spec: Cells, table: Cells, inbox: Cells, out: Cells, scratch: Cells, lo: int, hi: int
) -> None:
    """For slots ``lo`` to ``hi``, put in ``out`` the product of all but the slot's own input."""
    tail = spec[AT + spec[SLOTS] + 1 :]
    blocks = tail[BLOCKS]
    records = tail[RECORDS:]
    first, last = tail[OPERANDS], 0
    for j in range(tail[OPERANDS]):
        if lo <= records[j * RECORD + SLOT] < hi:
            first, last = min(first, j), j
    for cell in range(spec[AT + lo], spec[AT + hi]):
        out[cell] = number(out, 0.0)
    for i in range(records[SPAN]):
        scratch[records[PARTIAL] + i] = number(out, 1.0)

    for block in range(blocks):
        if block % _BLOCKS_PER_LOOK == 1 and abandoned():
            return
        for j in range(last):
            record = records[j * RECORD :]
            start = spec[record[OFFSETS] + block]
            places = spec[record[OFFSETS] + blocks :]
            partial = scratch[record[PARTIAL] :]
            summed = scratch[record[RECORD + PARTIAL] :]
            if record[SLOT] == TABLE:
                _sum_out(table[start:], places, partial, summed, record[SPAN], record[RECORD + SPAN])
            else:
                _sum_out(inbox[start:], places, partial, summed, record[SPAN], record[RECORD + SPAN])
        scratch[0] = number(out, 1.0)
        for j in range(tail[OPERANDS] - 1, first - 1, -1):
            record = records[j * RECORD :]
            start = spec[record[OFFSETS] + block]
            places = spec[record[OFFSETS] + blocks :]
            span = record[SPAN]
            shorter = record[RECORD + SPAN]
            if lo <= record[SLOT] < hi:
                _meet(out[start:], places, scratch[record[PARTIAL] :], scratch, span, shorter)
            if j > first and record[SLOT] == TABLE:
                _multiply_out(table[start:], places, scratch, span, shorter)
            elif j > first:
                _multiply_out(inbox[start:], places, scratch, span, shorter)


def _sum_out(operand: Cells, places: Cells, partial: Cells, summed: Cells, span: int, shorter: int) -> None:
    for i in range(shorter):
        summed[i] = partial[i] * operand[places[i]]
    row = shorter
    while row < span:
        for i in range(shorter):
            summed[i] += partial[row + i] * operand[places[row + i]]
        row += shorter


def _multiply_out(operand: Cells, places: Cells, product: Cells, span: int, shorter: int) -> None:
    row = span
    while row > 0:
        row -= shorter
        for i in range(shorter):
            product[row + i] = product[i] * operand[places[row + i]]


def _meet(out: Cells, places: Cells, partial: Cells, product: Cells, span: int, shorter: int) -> None:
    row = 0
    while row < span:
        for i in range(shorter):
            out[places[row + i]] += product[i] * partial[row + i]
        row += shorter
