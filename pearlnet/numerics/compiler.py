"""Handing a kernel to numba. All compiler options are set here."""

import inspect
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import overload

from . import lowering
from .boxing import Pipeline
from .cache import KernelCache

# No fastmath: fused or reordered arithmetic would not give the interpreter's bits.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SMALL = 1000  # bytes of bytecode; calling such a helper would cost about as much as its work

_PACKAGE = __name__.partition(".")[0]
_registered: set[FunctionType] = set()
_lock = threading.Lock()


def compile_kernel(function: Callable[..., Any], inlined: set[Any]) -> Callable[..., Any]:
    """The compiled form of a kernel, from the disk cache where possible."""
    assert isinstance(function, FunctionType)
    helpers = _reachable(function, set())
    with _lock:
        for helper in helpers - _registered - inlined:
            _register(helper, _copy(helper, inlined))
            _registered.add(helper)
    compiled: Callable[..., Any] = numba.njit(
        _copy(function, inlined), nogil=True, pipeline_class=Pipeline, **_OPTIONS
    )
    compiled._cache = KernelCache(function)  # type: ignore[attr-defined]
    with global_compiler_lock:
        cpu_target.target_context.refresh()  # which imports the rest of numba
    return compiled


def _reachable(function: FunctionType, found: set[FunctionType]) -> set[FunctionType]:
    """The plain functions of this package that ``function`` calls, directly or not."""
    function = inspect.unwrap(function)
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        ours = isinstance(callee, FunctionType) and callee.__module__.startswith(_PACKAGE + ".")
        if ours and callee not in found and callee not in lowering.PRIMITIVES:
            assert isinstance(callee, FunctionType)
            found.add(callee)
            _reachable(callee, found)
    return found


def _copy(function: FunctionType, inlined: set[Any]) -> FunctionType:
    """The function, with numba told to inline those of its callees that ask for it."""
    function = inspect.unwrap(function)
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(callee := names.get(name), FunctionType) and callee in inlined:
            names[name] = numba.njit(_copy(callee, inlined), inline="always")
    return FunctionType(function.__code__, names, function.__name__)


def _register(helper: FunctionType, body: FunctionType) -> None:
    small = len(body.__code__.co_code) < _SMALL
    overload(helper, jit_options=_OPTIONS | {"forceinline": small}, strict=False)(lambda *_: body)
