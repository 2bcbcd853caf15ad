"""Planning how the clique rule visits one cluster: the order of its axes, and its operands' offsets."""

import numpy as np

from ..numerics.arrays import Ints
from ..rules.clique import BLOCKS, OFFSETS, OPERANDS, PARTIAL, RECORD, RECORDS, SLOT, SPAN, TABLE
from ..rules.spec import AT, SCRATCH, SLOTS

FREE = -1  # the fixed state of a variable that is not cut out

# A block takes axes until it has _SHORT entries, and then while it stays within _LONG, a few of which
# fit the first-level cache.
_SHORT = 128
_LONG = 1024


def spec_room(cards: Ints, variables: Ints, operands: int) -> int:
    """At least as many integers as the cluster's spec will take."""
    entries = most = 1
    for v in variables:
        entries = entries * cards[v]
        most = max(most, cards[v])
    each = 2 + RECORD + min(entries, max(_LONG, _SHORT * most)) + entries // max(_SHORT, _LONG // most)
    return int(AT + 1 + RECORDS + RECORD + operands * each)


def write_tail(
    spec: Ints,
    cards: Ints,
    fixed: Ints,
    variables: Ints,
    axis_of: Ints,
    over_at: Ints,
    over: Ints,
    tables: Ints,
    family_at: Ints,
    family: Ints,
    table_at: Ints,
) -> int:
    """Complete the spec of a cluster of ``variables``, and return its length.

    Its slots range ``over`` some of them, and it holds the ``tables`` of some families.
    """
    axes = len(variables)
    slots = spec[SLOTS]
    operands = slots + len(tables)
    for axis in range(axes):
        axis_of[variables[axis]] = axis
    # A row for each operand: its stride along each axis, then its first offset, then whether it is placed.
    row = axes + 2
    strides = np.zeros(operands * row + axes, np.int64)
    for j in range(operands):
        if j < slots:
            own = over[over_at[j] : over_at[j + 1]]
            start = spec[AT + j]
        else:
            f = tables[j - slots]
            own = family[family_at[f] : family_at[f + 1]]
            start = table_at[f]
        stride = 1
        for i in range(len(own) - 1, -1, -1):
            if fixed[own[i]] == FREE:
                strides[j * row + axis_of[own[i]]] = stride
            else:
                start += stride * fixed[own[i]]
            stride *= cards[own[i]]
        strides[j * row + axes] = start

    tail = AT + slots + 1
    records = spec[tail + RECORDS :]
    order = strides[operands * row :]
    inner = _order_axes(cards, variables, strides, operands, order, records)
    blocks = 1
    for k in range(inner, axes):
        blocks *= cards[variables[order[k]]]
    spec[tail + BLOCKS] = blocks
    spec[tail + OPERANDS] = operands

    end = tail + RECORDS + (operands + 1) * RECORD
    partial = 0
    for n in range(operands):
        record = records[n * RECORD :]
        j = record[SLOT]
        depth = record[SPAN]
        own = strides[j * row :]
        _offsets(spec[end:], own[axes], own, cards, variables, order[inner:])
        span = _offsets(spec[end + blocks :], 0, own, cards, variables, order[depth:inner])
        partial = max(partial, span)  # the running product comes first in the scratch
        record[SLOT] = j if j < slots else TABLE
        record[SPAN] = span
        record[OFFSETS] = end
        record[PARTIAL] = partial
        end = end + blocks + span
        partial = partial + span
    records[operands * RECORD + SPAN] = 1
    spec[SCRATCH] = partial
    return int(end)


def _order_axes(
    cards: Ints, variables: Ints, strides: Ints, operands: int, order: Ints, records: Ints
) -> int:
    """List the axes, a block's slowest first, and return how many make a block.

    Each step takes the axis that leaves the most operands to a span that is shorter by the most.
    ``records`` gets the operands in the order met, with the step that met each in place of its span.
    """
    axes = len(variables)
    row = axes + 2
    met = 0
    inner = 0
    block = 1
    for axis in range(axes):
        order[axis] = axis
    while inner < axes:
        best = inner
        least = np.inf
        for k in range(inner, axes):
            users = 0
            for j in range(operands):
                if strides[j * row + order[k]] and not strides[j * row + axes + 1]:
                    users += 1
            cost = users / (1.0 - 1.0 / cards[variables[order[k]]])
            if cost <= least:
                best = k
                least = cost
        if block >= _SHORT and block * cards[variables[order[best]]] > _LONG:
            break
        for k in range(best, inner, -1):
            order[k], order[k - 1] = order[k - 1], order[k]
        met = _meet(strides, operands, axes, order[inner], inner, records, met)
        block *= cards[variables[order[inner]]]
        inner += 1
    _meet(strides, operands, axes, -1, inner, records, met)
    return inner


def _meet(strides: Ints, operands: int, axes: int, axis: int, step: int, records: Ints, met: int) -> int:
    """Place the operands that have this axis or, for a negative one, all that are left."""
    for j in range(operands):
        own = j * (axes + 2)
        if not strides[own + axes + 1] and (axis < 0 or strides[own + axis]):
            strides[own + axes + 1] = 1
            records[met * RECORD + SLOT] = j
            records[met * RECORD + SPAN] = step
            met += 1
    return met


def _offsets(out: Ints, start: int, strides: Ints, cards: Ints, variables: Ints, axes: Ints) -> int:
    """List an operand's offset for every combination of ``axes``, last fastest, and return how many."""
    out[0] = start
    size = 1
    for k in range(len(axes) - 1, -1, -1):
        states = cards[variables[axes[k]]]
        stride = strides[axes[k]]
        for i in range(size, size * states):
            out[i] = out[i - size] + stride
        size *= states
    return int(size)
