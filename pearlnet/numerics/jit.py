"""When to compile. A kernel is a plain function that runs interpreted until compiling pays.

Importing numba takes most of a second and a first compile takes several, so a process starts out
interpreting. Once it has spent ``PATIENCE`` seconds so, or is told to expect more than that, every
kernel is compiled on its next call and stays compiled. Both ways give the same bits.

A kernel may call any plain function of this package; those are compiled with it.
"""

import os
import time
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from ..system.collector import collecting_as_usual
from .interrupts import LONG, interruptibly

PATIENCE = 1.5
_SECONDS_PER_STEP = 4e-7  # one interpreted multiply-and-add, roughly

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

INLINED: set[Callable[..., Any]] = set()


class _Process:
    seconds_left = {"always": -1.0, "never": float("inf")}.get(os.getenv("PEARLNET_COMPILE", ""), PATIENCE)


def use_compiler() -> None:
    """Compile from now on, however small the job. ``PEARLNET_COMPILE=always`` does the same."""
    _Process.seconds_left = -1.0


def renew_patience() -> None:
    """Forget the time spent interpreting, so that small jobs never add up to a pause for the compiler."""
    if _Process.seconds_left >= 0:
        _Process.seconds_left = max(_Process.seconds_left, PATIENCE)


def expect(steps: float) -> bool:
    """Announce about this many inner-loop steps. Returns whether kernels now run compiled."""
    if steps * _SECONDS_PER_STEP > _Process.seconds_left:
        use_compiler()
    return _Process.seconds_left < 0


def inlined(function: F) -> F:
    """Compile a thin function as part of each caller. Otherwise all that it calls is optimised once more."""
    INLINED.add(function)
    return function


class Kernel(Generic[P, R]):
    """Decorates a function of arrays and numbers. Call it as ``kernel.run(...)``."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function
        self.run: Callable[P, R] = self._interpret

    def _interpret(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if _Process.seconds_left < 0:
            compiled = interruptibly(LONG, self._load)  # Ctrl-C would leave numba half imported for good
            self.run = compiled
            with collecting_as_usual():
                return compiled(*args, **kwargs)
        began = time.perf_counter()
        result = self.function(*args, **kwargs)
        _Process.seconds_left -= time.perf_counter() - began
        return result

    def _load(self) -> Callable[P, R]:
        from .compiler import compile_kernel

        return compile_kernel(self.function, INLINED)
