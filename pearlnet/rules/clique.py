"""The rule for a clique: for each slot, the product of everything else, summed onto that slot.

The clique's own table is never formed. Its *operands* are the contents of its slots and then its tables.
They are multiplied two at a time, and each variable is summed out as soon as no other factor has it.
So the *factors* make a binary tree, with the operands for leaves. As with Pearl's table there are two
passes. One goes up the tree, and works out each factor's *inside*: the product of the operands below it.
The other comes down with each factor's *outside*: the product of all the rest. A slot's outside is its
message.

A large clique is cut into *blocks* that fit the cache, by fixing some of its variables. The two passes
are made for each block, several blocks abreast, and the blocks' messages are added up in order.

The spec's tail is a header, a record for each factor and one to close them, and lists of offsets.
A block's offset in an operand is that of its *shelf*, plus that of its position on the shelf.
"""

from ..numerics.cells import Cells, abreast, blocks_abreast, on_a_line
from ..numerics.interrupts import abandoned
from ..numerics.runs import add_blocks, contract, fill, gather, gather_blocks, scatter
from .spec import AT, SLOTS

#: The header. With BY_MAX, every sum is a maximum. PLACES points to where, in the inbox or the tables, each
#: cell of each operand lies for the first block.
OPERANDS, SHELVES, ON_A_SHELF, BY_MAX, PLACES, RECORDS = range(6)
#: A record. FIRST is the factor's first cell in the scratch, and BELOW has a bit for each slot below it.
#: OFFSETS points to a product's grid, or to an operand's offsets for the shelves and then for the positions.
FIRST, BELOW, LEFT, RIGHT, OFFSETS, RECORD = range(6)
#: The order of the three factors in a product's grid.
_PRODUCT, _LEFT, _RIGHT = range(3)

_LAST_BIT = 61  # which all later slots share


def slot_bits(lo: int, hi: int) -> int:
    """A bit for each of the slots ``lo`` to ``hi``."""
    return (2 << min(hi - 1, _LAST_BIT)) - (1 << min(lo, _LAST_BIT)) if lo < hi else 0


def clique_rule(
    spec: Cells, table: Cells, inbox: Cells, out: Cells, scratch: Cells, lo: int, hi: int
) -> None:
    """For slots ``lo`` to ``hi``, put in ``out`` the product of all but the slot's own input."""
    tail = spec[AT + spec[SLOTS] + 1 :]
    records = tail[RECORDS:]
    if tail[SHELVES] * tail[ON_A_SHELF] == 1:
        places = spec[tail[PLACES] :]
        heard = spec[AT + spec[SLOTS]]
        outside = scratch[records[(2 * tail[OPERANDS] - 1) * RECORD + FIRST] :]
        gather(scratch, inbox, places, 0, heard)
        gather(scratch, table, places, heard, records[tail[OPERANDS] * RECORD + FIRST])
        _both_passes(spec, scratch, outside, slot_bits(lo, hi))
        scatter(outside, out, places, spec[AT + lo], spec[AT + hi])
        return

    packed = on_a_line(scratch)
    fill(out, 0.0, spec[AT + lo], spec[AT + hi])
    for shelf in range(tail[SHELVES]):
        for position in range(0, tail[ON_A_SHELF], blocks_abreast(packed)):
            if abandoned():
                return
            work_out_blocks(spec, table, inbox, packed, lo, hi, shelf, position)
            outside = packed[records[(2 * tail[OPERANDS] - 1) * RECORD + FIRST] * blocks_abreast(packed) :]
            add_to_messages(spec, outside, out, lo, hi, shelf, position)


def work_out_blocks(
    spec: Cells, table: Cells, inbox: Cells, packed: Cells, lo: int, hi: int, shelf: int, position: int
) -> None:
    """Make both passes for the blocks that go abreast from this position on."""
    tail = spec[AT + spec[SLOTS] + 1 :]
    records = tail[RECORDS:]
    places = spec[tail[PLACES] :]
    wanted = slot_bits(lo, hi)
    for j in range(tail[OPERANDS]):
        record = records[j * RECORD :]
        offsets = spec[record[OFFSETS] :]
        blocks = offsets[tail[SHELVES] + position :]
        start = record[FIRST]
        stop = record[RECORD + FIRST]
        if j >= spec[SLOTS]:
            gather_blocks(packed, table[offsets[shelf] :], blocks, places, start, stop)
        elif _is_needed(record[BELOW], wanted):
            gather_blocks(packed, inbox[offsets[shelf] :], blocks, places, start, stop)
    inside = abreast(packed)
    _both_passes(spec, inside, inside[records[(2 * tail[OPERANDS] - 1) * RECORD + FIRST] :], wanted)


def add_to_messages(
    spec: Cells, outside: Cells, out: Cells, lo: int, hi: int, shelf: int, position: int
) -> None:
    """Add to ``out`` what ``work_out_blocks`` found to be outside the slots."""
    tail = spec[AT + spec[SLOTS] + 1 :]
    places = spec[tail[PLACES] :]
    count = min(blocks_abreast(outside), tail[ON_A_SHELF] - position)
    for slot in range(lo, hi):
        record = tail[RECORDS + slot * RECORD :]
        offsets = spec[record[OFFSETS] :]
        blocks = offsets[tail[SHELVES] + position :]
        sink = out[offsets[shelf] :]
        add_blocks(
            outside, sink, blocks, count, places, tail[BY_MAX] > 0, record[FIRST], record[RECORD + FIRST]
        )


def _both_passes(spec: Cells, inside: Cells, outside: Cells, wanted: int) -> None:
    """From the insides of the operands, work out the outsides of the ``wanted`` slots."""
    tail = spec[AT + spec[SLOTS] + 1 :]
    records = tail[RECORDS:]
    by_max = tail[BY_MAX] > 0
    root = 2 * tail[OPERANDS] - 2
    for j in range(tail[OPERANDS], root):
        own = records[j * RECORD :]
        if _is_needed(own[BELOW], wanted):
            roles = (_PRODUCT, _LEFT, _RIGHT)
            grid = spec[own[OFFSETS] :]
            contract(inside, inside, inside, grid, roles, by_max, own[FIRST], own[RECORD + FIRST])
    fill(outside, 1.0, records[root * RECORD + FIRST], records[(root + 1) * RECORD + FIRST])
    for j in range(root, tail[OPERANDS] - 1, -1):
        own = records[j * RECORD :]
        for side in range(2 if own[BELOW] & wanted else 0):
            below = records[own[LEFT + side] * RECORD :]
            if below[BELOW] & wanted:
                roles = (_LEFT + side, _PRODUCT, _RIGHT - side)
                grid = spec[own[OFFSETS] :]
                contract(outside, outside, inside, grid, roles, by_max, below[FIRST], below[RECORD + FIRST])


def _is_needed(below: int, wanted: int) -> bool:
    """Whether a factor's inside may be needed, which it is if some wanted slot is not below it."""
    return (wanted & ~below) != 0 or wanted >= 1 << _LAST_BIT
