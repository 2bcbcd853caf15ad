"""``runs.contract`` for whole tables, as a product of matrices.

BLAS adds in an order of its own and has no guard against underflow. So the sums agree with those of
``contract`` only to rounding, and a zero among them may be false.
"""

import math
from collections.abc import Sequence
from string import ascii_letters

import numpy as np

from .arrays import Floats, Ints

MOST_AXES = len(ascii_letters)  #: since ``einsum`` names each with a letter

#: In place of a grid there is an *outline*. It has the first cell of each of the three tables, and then the
#: scope of each, with a bit for every axis. The number of axes follows, and their states from the fastest on.
_FIRSTS = 0
_SCOPES = 3
_AXES = 6
_STATES = 7


def outline(firsts: Sequence[int], scopes: Sequence[int], states: Sequence[int]) -> list[int]:
    """What ``contract_as_matrices`` takes for a product of these three tables."""
    return [*firsts, *scopes, len(states), *states]


def contract_as_matrices(
    out: Floats,
    first: Floats,
    second: Floats,
    grid: Ints,
    roles: tuple[int, int, int],
    by_max: bool,
    start: int,
    stop: int,
) -> None:
    """As ``contract``, but never ``by_max``, and with an ``outline`` for its grid."""
    sums, kept = _table(out, grid, roles[0])
    left, left_axes = _table(first, grid, roles[1])
    right, right_axes = _table(second, grid, roles[2])
    varying = "".join(axis for axis in kept if axis in left_axes + right_axes)
    product = np.einsum(f"{left_axes},{right_axes}->{varying}", left, right, optimize=True)
    sums[...] = np.expand_dims(product, [i for i, axis in enumerate(kept) if axis not in varying])


def _table(cells: Floats, grid: Ints, role: int) -> tuple[Floats, str]:
    """A view of one of an outline's tables, and a letter for each of its axes."""
    axes = [axis for axis in reversed(range(grid[_AXES])) if grid[_SCOPES + role] >> axis & 1]
    shape = [grid.item(_STATES + axis) for axis in axes]
    table = cells[grid[_FIRSTS + role] :][: math.prod(shape)].reshape(shape)
    return table, "".join(ascii_letters[axis] for axis in axes)
