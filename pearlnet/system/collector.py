"""Keeping Python's cycle collector from re-reading a large network over and over.

Building nodes or a log makes many small objects and no garbage. At its usual pace the collector
would take more time than the work.
"""

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_OBJECTS = 5_000_000  # new ones between collections
_FEWER_OBJECTS = 100_000


def collecting_rarely(function: Callable[P, R]) -> Callable[P, R]:
    """Slow the collector down for the length of each call."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        usual = gc.get_threshold()
        if not 0 < usual[0] < _OBJECTS:
            return function(*args, **kwargs)
        gc.set_threshold(_OBJECTS)
        try:
            return function(*args, **kwargs)
        finally:
            gc.set_threshold(*usual)

    return call


@contextmanager
def collecting_now_and_then() -> Iterator[None]:
    """Less often than usual but not ``collecting_rarely``, for work that makes garbage, as compiling does."""
    threshold = gc.get_threshold()
    if threshold[0]:
        gc.set_threshold(_FEWER_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*threshold)
