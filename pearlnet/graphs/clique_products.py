"""Choosing the tree of products within a block of a clique, and listing the terms of each product.

``states`` gives the size of each axis, and ``scopes`` the axes of each factor (see ``axes``).
"""

from ..numerics.cells import Cells
from ..numerics.runs import COLUMNS, LISTS, ROWS
from ..rules.clique import BELOW, FIRST, LEFT, RECORD, RIGHT
from .axes import fastest, joint_states, list_offsets

_ROW = 24  # a grid's row takes axes until it has this many columns
_CHOICE = 32  # the factors among which a product is chosen, so that a hub is planned in linear time


def grid_room(entries: int, most: int) -> int:
    """At least as many integers as a grid takes, if none of its axes has more than ``most`` states."""
    return LISTS + 3 * (min(entries, _ROW * most) + entries // _ROW + 1)


def choose_products(
    records: Cells, states: Cells, axes: int, scopes: Cells, operands: int, work: Cells
) -> None:
    """Multiply the smallest factor by a partner, until one is left. Note each product's record and axes."""
    unused = work
    users = work[operands:]
    for axis in range(axes):
        users[axis] = 0
        for j in range(operands):
            users[axis] += scopes[j] >> axis & 1
    for j in range(operands):
        unused[j] = j
    for j in range(operands, 2 * operands - 1):
        count = 2 * operands - j
        choice = unused[max(0, count - _CHOICE) :]
        last = min(count, _CHOICE) - 1
        smallest = _smallest_over(records, scopes, choice, last + 1, 0)
        left = choice[smallest]
        choice[smallest] = choice[last]
        partner = _partner(records, states, scopes, choice, last, scopes[left])
        right = choice[partner]
        choice[partner] = j

        scopes[j] = scopes[left] | scopes[right]
        for axis in range(axes):
            if scopes[j] >> axis & 1:
                users[axis] -= (scopes[left] & scopes[right]) >> axis & 1
                scopes[j] -= 1 << axis if users[axis] == 1 else 0
        record = records[j * RECORD :]
        record[LEFT] = left
        record[RIGHT] = right
        record[BELOW] = records[left * RECORD + BELOW] | records[right * RECORD + BELOW]
        record[RECORD + FIRST] = record[FIRST] + joint_states(states, scopes[j])


def _smallest_over(records: Cells, scopes: Cells, factors: Cells, count: int, scope: int) -> int:
    """Where among ``factors`` the smallest is that has all these axes; -1 if none has."""
    best = least = -1
    for i in range(count):
        j = factors[i]
        if scopes[j] & scope == scope:
            size = records[(j + 1) * RECORD + FIRST] - records[j * RECORD + FIRST]
            if best < 0 or size < least:
                best = i
                least = size
    return best


def _partner(records: Cells, states: Cells, scopes: Cells, factors: Cells, count: int, scope: int) -> int:
    """Where among ``factors`` the one is that makes the fewest terms with a factor over these axes.

    If some factor has all of them, the product must stay within that one, so that it is absorbed in the end.
    """
    host = _smallest_over(records, scopes, factors, count, scope)
    allowed = scopes[factors[host]] if host >= 0 else -1
    if allowed == scope or count == 1:
        return max(host, 0)
    best = least = -1
    for i in range(count):
        if scopes[factors[i]] & ~allowed == 0:
            terms = joint_states(states, scopes[factors[i]] & ~scope)
            if best < 0 or terms < least:
                best = i
                least = terms
    return best


def write_grid(
    grid: Cells, records: Cells, product: int, states: Cells, scopes: Cells, strides: Cells
) -> int:
    """List the terms of one product, and return the grid's length."""
    record = records[product * RECORD :]
    scope = scopes[record[LEFT]] | scopes[record[RIGHT]]
    row = fastest(states, scope, _ROW)
    end = LISTS
    for j in (product, record[LEFT], record[RIGHT]):
        stride = 1
        axis = 0
        while scope >> axis:
            strides[axis] = 0
            if scopes[j] >> axis & 1:
                strides[axis] = stride
                stride *= states[axis]
            axis += 1
        grid[ROWS] = list_offsets(grid[end:], 0, strides, states, scope - row)
        end += grid[ROWS]
        grid[COLUMNS] = list_offsets(grid[end:], records[j * RECORD + FIRST], strides, states, row)
        end += grid[COLUMNS]
    return int(end)
