"""The two array types that everything is stored in."""

from collections.abc import Iterable
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def starts(sizes: Ints) -> Ints:
    """Where each of several runs begins when laid end to end, and then where the last ends."""
    at = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=at[1:])
    return at


def starts_of(sizes: Iterable[int]) -> Ints:
    """``starts`` for sizes that are not in an array."""
    return np.array([0, *accumulate(sizes)], np.int64)


def ranges(first: Ints, sizes: Ints) -> Ints:
    """``arange(first[i], first[i] + sizes[i])`` for every i, joined."""
    at = starts(sizes)
    return np.repeat(first - at[:-1], sizes) + np.arange(at[-1])


def aligned(size: int) -> Floats:
    """Uninitialised doubles that start on a cache line, so that no vector of lanes straddles two."""
    memory = np.empty(size + 7)
    skip = -memory.__array_interface__["data"][0] % 64 // 8
    return memory[skip : skip + size]


def as_index(places: Ints) -> Ints | slice:
    """The places as one index. If they lie side by side that is a slice, which is several times quicker."""
    flat = places.ravel()
    if len(flat) and (np.diff(flat) == 1).all():
        return slice(flat[0], flat[-1] + 1)
    return flat
