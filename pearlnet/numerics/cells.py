"""The vocabulary that rules are written in, as the interpreter runs it.

A rule reads and writes *cells* (``cells[i]``, ``cells[start:]``) and combines the *numbers* in them
with ``*``, ``+``, ``/`` and the functions below. The kind of cells it is handed decides its arithmetic:

==============  =====================================================================================
``plain``       doubles
``lanes``       ``LANES`` doubles at once, one vector instruction per operation (compiled only)
``shared``      one double, read into every lane (compiled only)
``widened``     packed doubles, read as numbers that cannot underflow
==============  =====================================================================================

``lowering`` gives each of these its compiled form. There, a plain product of non-zero numbers stops
at ``TINY`` rather than reach zero; here, it abandons the attempt (see ``unless_underflow``).
Either way a zero is a true zero. ``runs`` adds words for whole runs of cells.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from . import wide
from .arrays import Floats, Ints

LANES = 8
#: Where a sum starts. Adding to it changes no bit, so the compiler leaves that out; with +0.0 it may not.
EMPTY_SUM = -0.0
_ZERO, _ONE = np.arange(2.0)  # asked for so often that making them afresh would show

Cells = Any
Number = Any
P = ParamSpec("P")
R = TypeVar("R", bound=float)


class _Wide:
    __slots__ = ("pair",)

    def __init__(self, pair: wide.Pair) -> None:
        self.pair = pair

    def __mul__(self, other: "_Wide") -> "_Wide":
        return _Wide(wide.multiply(self.pair, other.pair))

    def __truediv__(self, other: "_Wide") -> "_Wide":
        return _Wide(wide.divide(self.pair, other.pair))

    def __add__(self, other: "_Wide") -> "_Wide":
        return _Wide(wide.add(self.pair, other.pair))


class _PackedCells:
    def __init__(self, array: Floats) -> None:
        self.array = array

    def __getitem__(self, i: int | slice) -> Any:
        if isinstance(i, slice):
            return type(self)(self.array[i])
        return _Wide(wide.from_packed(self.array.item(i)))

    def __setitem__(self, i: int, value: _Wide) -> None:
        self.array[i] = wide.to_packed(value.pair)


class _PairCells(_PackedCells):
    def __getitem__(self, i: int | slice) -> Any:
        if isinstance(i, slice):
            return type(self)(self.array[2 * i.start :])
        return _Wide((self.array.item(2 * i), self.array.item(2 * i + 1)))

    def __setitem__(self, i: int, value: _Wide) -> None:
        self.array[2 * i], self.array[2 * i + 1] = value.pair


def ints(array: Ints) -> Cells:
    """The integers of an array, with no bounds checks once compiled.

    Like all cells they do not keep the array alive, so it must be an argument of the kernel.
    """
    return array.data


def evens(like: Cells) -> Cells:
    """Integers of which the one at i is 2 i. The compiler knows them, and so unrolls the loops they bound."""
    return range(0, 2**31, 2)


def reals(cells: Cells) -> Cells:
    """The doubles behind an array or any cells, as ordinary signed floats."""
    return cells


def plain(array: Floats) -> Cells:
    """The numbers in an array, or in ``reals``."""
    return array


def lanes(array: Floats) -> Cells:
    raise NotImplementedError("lanes exist only in compiled kernels")


def shared(array: Floats) -> Cells:
    raise NotImplementedError("lanes exist only in compiled kernels")


def unguarded(cells: Cells) -> Cells:
    """The same doubles. Once compiled, their products may underflow to zero, for a quarter of the work."""
    return cells


def width(cells: Cells) -> int:
    """How many lanes these cells have."""
    return 1


def blocks_abreast(cells: Cells) -> int:
    """How many like pieces of work can share these cells: ``LANES`` if they are plain, and otherwise one."""
    return 1 if isinstance(cells, _PackedCells) else LANES


def on_a_line(cells: Cells) -> Cells:
    """These cells without the first few, fewer than ``LANES``, so that ``abreast`` splits no cache line."""
    return cells


def abreast(cells: Cells) -> Cells:
    """The same memory, as cells that each hold ``blocks_abreast`` numbers. Only ``runs`` may work on them."""
    return (
        cells if isinstance(cells, _PackedCells) else cells[: len(cells) // LANES * LANES].reshape(-1, LANES)
    )


def widened(cells: Cells, lane: int) -> Cells:
    """One lane of plain, shared or lane cells, as numbers that cannot underflow."""
    return _PackedCells(cells)


def unrounded(work: Cells, like: Cells) -> Cells:
    """Scratch cells for the numbers of ``like``, which is widened. Each takes two doubles."""
    return _PairCells(work)


def number(cells: Cells, value: float) -> Number:
    """A constant of the kind that ``cells`` hold."""
    if isinstance(cells, _PackedCells):
        return _Wide(wide.from_packed(value))
    if value == 1.0:
        return _ONE
    return _ZERO if value == 0.0 and value is not EMPTY_SUM else np.float64(value)


def larger(a: Number, b: Number) -> Number:
    return _Wide(wide.larger(a.pair, b.pair)) if isinstance(a, _Wide) else a if a > b else b


def smaller(a: Number, b: Number) -> Number:
    return _Wide(wide.smaller(a.pair, b.pair)) if isinstance(a, _Wide) else a if a < b else b


def distance(a: Number, b: Number) -> Number:
    return _Wide(wide.distance(a.pair, b.pair)) if isinstance(a, _Wide) else abs(a - b)


def if_zero(test: Number, then: Number, otherwise: Number) -> Number:
    """Chooses lane by lane."""
    return otherwise if (test.pair[0] if isinstance(test, _Wide) else test) else then


def exceeds(a: Number, b: Number) -> bool:
    """Whether ``a`` is above ``b`` in any lane."""
    return highest(a) > highest(b)


def highest(a: Number) -> float:
    """The largest lane, as a packed float."""
    return wide.to_packed(a.pair) if isinstance(a, _Wide) else float(a)


def lowest(a: Number) -> float:
    """The smallest lane, as a packed float."""
    return highest(a)


def keep_small() -> None:
    """Tell the compiler that this function's loops would gain nothing from being unrolled or vectorised."""


def keep_apart() -> None:
    """Tell the compiler not to copy this function into its callers, which would only slow compiling."""


def unless_underflow(attempt: Callable[P, R]) -> Callable[P, R]:
    """Make an attempt return False, or zero, if a plain number underflows. The compiler sees through this."""

    @functools.wraps(attempt)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            with np.errstate(under="raise"):
                return attempt(*args, **kwargs)
        except FloatingPointError:
            return cast(R, False)

    return guarded
