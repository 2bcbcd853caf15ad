"""The sums over a table shaped (*parents, child), in two passes however many parents it has.

Going down, the parents are summed out first to last, and each partial table is kept. Going up,
λ(x) is multiplied out by the parents last to first, and meets each partial table on the way.

A SPARSE vertex's table holds only the non-zero entries. Its tail says where those for each state of
the first parent start and the last end, and then each entry's place in its row.
Skipping zeros changes no bit.
"""

import operator

from ..numerics.cells import Cells, number
from .spec import AT, FIRST_PARENT, RULE, SLOTS, SPARSE, slot_starts

plus = operator.add  #: every Σ over states; the max-product rule replaces it


def table_entries(spec: Cells) -> int:
    """How many entries the table has, with its zeros."""
    at = slot_starts(spec)
    entries = at[1]
    for slot in range(spec[FIRST_PARENT], spec[SLOTS]):
        entries *= at[slot + 1] - at[slot]
    return int(entries)


def stored_entries(spec: Cells) -> int:
    """How many entries the table holds."""
    if spec[RULE] != SPARSE:
        return table_entries(spec)
    at = slot_starts(spec)
    first = spec[FIRST_PARENT]
    tail = spec[AT + spec[SLOTS] + 1 :]
    return int(tail[at[first + 1] - at[first]])


def table_scratch(spec: Cells) -> int:
    """How many scratch cells either pass needs at most."""
    at = slot_starts(spec)
    size = at[1]
    total = at[1]
    for slot in range(spec[SLOTS] - 1, spec[FIRST_PARENT], -1):
        size *= at[slot + 1] - at[slot]
        total += size
    return int(total)


def table_pi(spec: Cells, table: Cells, inbox: Cells, scratch: Cells) -> None:
    """Put π(x) at the start of ``scratch``, followed by ever larger partial tables."""
    at = slot_starts(spec)
    first = spec[FIRST_PARENT]
    slots = spec[SLOTS]
    size = at[1]
    start = 0
    if first == slots:
        for x in range(size):
            scratch[x] = table[x]
        return
    for slot in range(slots - 1, first, -1):
        start += size
        size *= at[slot + 1] - at[slot]
    states = at[first + 1] - at[first]
    if spec[RULE] == SPARSE:
        _sum_out_listed(table, spec[AT + slots + 1 :], inbox[at[first] :], states, size, scratch[start:])
    else:
        _sum_out(table, inbox[at[first] :], states, size, scratch[start:])
    for slot in range(first + 1, slots):
        states = at[slot + 1] - at[slot]
        size //= states
        _sum_out(scratch[start:], inbox[at[slot] :], states, size, scratch[start - size :])
        start -= size


def table_lambdas(
    spec: Cells, table: Cells, inbox: Cells, scratch: Cells, weights: Cells, out: Cells
) -> None:
    """Put every parent's λ in ``out``, after ``table_pi``. ``weights`` starts as λ(x), and grows."""
    at = slot_starts(spec)
    first = spec[FIRST_PARENT]
    size = at[1]
    start = 0
    for slot in range(spec[SLOTS] - 1, first, -1):
        states = at[slot + 1] - at[slot]
        start += size
        _weigh_rows(scratch[start:], weights, states, size, out[at[slot] :])
        for u in range(states - 1, -1, -1):
            pi = inbox[at[slot] + u]
            row = weights[u * size :]
            for i in range(size):
                row[i] = weights[i] * pi
        size *= states
    states = at[first + 1] - at[first]
    if spec[RULE] == SPARSE:
        _weigh_listed(table, spec[AT + spec[SLOTS] + 1 :], weights, states, out[at[first] :])
    else:
        _weigh_rows(table, weights, states, size, out[at[first] :])


def _sum_out(table: Cells, pi: Cells, states: int, size: int, out: Cells) -> None:
    """``out[i] = Σ_u table[u, i] π(u)``, a row at a time, so that vector instructions can take it."""
    weight = pi[0]
    for i in range(size):
        out[i] = table[i] * weight
    for u in range(1, states):
        row = table[u * size :]
        weight = pi[u]
        for i in range(size):
            out[i] = plus(out[i], row[i] * weight)


def _weigh_rows(table: Cells, weights: Cells, states: int, size: int, out: Cells) -> None:
    """``out[u] = Σ_i table[u, i] weights[i]``."""
    for u in range(states):
        total = number(out, 0.0)
        row = table[u * size :]
        for i in range(size):
            total = plus(total, row[i] * weights[i])
        out[u] = total


def _sum_out_listed(entries: Cells, tail: Cells, pi: Cells, states: int, size: int, out: Cells) -> None:
    places = tail[states + 1 :]
    for i in range(size):
        out[i] = number(out, 0.0)
    for u in range(states):
        for k in range(tail[u], tail[u + 1]):
            out[places[k]] = plus(out[places[k]], entries[k] * pi[u])


def _weigh_listed(entries: Cells, tail: Cells, weights: Cells, states: int, out: Cells) -> None:
    places = tail[states + 1 :]
    for u in range(states):
        total = number(out, 0.0)
        for k in range(tail[u], tail[u + 1]):
            total = plus(total, entries[k] * weights[places[k]])
        out[u] = total
