"""Many cases, taken a chunk at a time and turned from rows into columns.

A case may take a microsecond to solve, so nothing here runs Python code per case or per cell:
``map``, ``chain``, ``itemgetter`` and numpy do the looping.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import EvidenceError
from ..numerics.arrays import Ints


class Column(NamedTuple):
    """The cells under one name: a list, a tuple or a pandas array."""

    name: object
    cells: Any
    rows: Ints | None = None  #: which cases have a cell, if not all do


class Chunk(NamedTuple):
    """Consecutive cases."""

    columns: list[Column]
    places: Sequence[object]  #: by case: what an error calls it
    noun: str = "case"
    all_names: Iterable[object] = ()  #: the keys of every case, if they are dicts that can be looked ahead at


class CaseSource(ABC):
    """Cases that are neither dicts nor a DataFrame, such as a file."""

    @abstractmethod
    def chunks(self, size: int) -> Iterator[Chunk]:
        """All the cases, at most ``size`` at a time."""


def is_frame(cases: object) -> bool:
    """Whether this is a DataFrame, found without importing pandas."""
    return "pandas" in sys.modules and isinstance(cases, sys.modules["pandas"].DataFrame)


def chunks_of(cases: Any, size: int) -> Iterator[Chunk]:
    """The cases of a DataFrame, an iterable of dicts or a ``CaseSource``, at most ``size`` at a time."""
    if isinstance(cases, CaseSource):
        return cases.chunks(size)
    if is_frame(cases):
        return _frame_chunks(cases, size)
    if isinstance(cases, str | bytes | Mapping) or not isinstance(cases, Iterable):
        raise EvidenceError(f"cases must be a list of dicts or a DataFrame, not a {type(cases).__name__}")
    if isinstance(cases, Sequence):
        keys = chain.from_iterable(map(_as_dict, cases))
        return (chunk._replace(all_names=keys) for chunk in _dict_chunks(iter(cases), size))
    return _dict_chunks(map(_as_dict, cases), size)  # a generator may hand out one dict again, changed


def look_up(table: Mapping[Any, int], keys: Sequence[Any]) -> NDArray[np.integer[Any]]:
    """``table[key]`` for each key. The values count from 0, and stay below the table's length."""
    found = itemgetter(*keys)(table) if len(keys) > 1 else [table[key] for key in keys]
    return np.frombuffer(bytearray(found), np.uint8) if len(table) <= 256 else np.array(found, np.int64)


def _frame_chunks(frame: Any, size: int) -> Iterator[Chunk]:
    arrays = [(name, series.array) for name, series in frame.items()]
    for lo in range(0, len(frame), size):
        part = slice(lo, lo + size)
        columns = [Column(name, cells if len(frame) <= size else cells[part]) for name, cells in arrays]
        yield Chunk(columns, frame.index[part], "row")


def _dict_chunks(cases: Iterator[Any], size: int) -> Iterator[Chunk]:
    done = 0
    while taken := list(islice(cases, size)):
        if set(map(type, taken)) != {dict}:
            taken = list(map(_as_dict, taken))
        yield Chunk(_columns(taken), range(done, done + len(taken)))
        done += size


def _as_dict(case: Any) -> dict[Any, Any]:
    if type(case) is dict:
        return case.copy()
    if not hasattr(case, "items"):
        raise EvidenceError(f"each case must map variables to what was observed, not be {case!r}")
    return dict(case.items())


def _columns(cases: list[dict[Any, Any]]) -> list[Column]:
    names = list(cases[0])
    keys = list(chain.from_iterable(cases))
    cells = list(chain.from_iterable(map(dict.values, cases)))
    if keys == names * len(cases):  # no dict holds a key twice, so each then holds just these
        return [Column(name, cells[i :: len(names)]) for i, name in enumerate(names)]
    numbers = {name: i for i, name in enumerate(dict.fromkeys(keys))}
    column_of = look_up(numbers, keys)
    order = column_of.argsort(kind="stable")
    ends = np.bincount(column_of).cumsum().tolist()
    rows = np.arange(len(cases)).repeat(np.fromiter(map(len, cases), np.int64))[order]
    cells = np.fromiter(cells, object, len(cells))[order].tolist()
    spans = zip(numbers, [0, *ends], ends, strict=False)
    return [Column(name, cells[lo:hi], rows[lo:hi]) for name, lo, hi in spans]
