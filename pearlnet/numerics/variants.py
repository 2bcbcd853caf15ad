"""A kernel with some of its helpers exchanged for others.

The variant is a kernel of its own. So the compiler sees only the helpers that it uses, and the original
pays nothing for the choice.
"""

import inspect
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from . import cells, jit

P = ParamSpec("P")
R = TypeVar("R")
Replacements = Mapping[Callable[..., Any], Callable[..., Any]]


class Variants:
    """Copies functions so that, at any depth, each key of ``replacements`` gives way to its value."""

    def __init__(self, suffix: str, replacements: Replacements) -> None:
        self._suffix = suffix  # of every copy's name, by which compiled code is cached
        self._replacements = replacements
        self._functions: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._kernels: dict[object, jit.Kernel[Any, Any]] = {}

    def of(self, kernel: jit.Kernel[P, R]) -> jit.Kernel[P, R]:
        """The variant of a kernel; if nothing in it is replaced, the kernel itself."""
        if not self._replacements:
            return kernel
        if kernel not in self._kernels:
            function = self.of_function(kernel.function)
            self._kernels[kernel] = kernel if function is kernel.function else jit.Kernel(function)
        return self._kernels[kernel]

    def of_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The same for a plain function."""
        function = self._replacements.get(function, function)
        if not isinstance(function, FunctionType) or function.__module__ == cells.__name__:
            return function
        if function not in self._functions:
            self._functions[function] = self._copy(function)
        return self._functions[function]

    def _copy(self, function: FunctionType) -> Callable[..., Any]:
        body = inspect.unwrap(function)
        names = body.__globals__
        callees = {name: names[name] for name in body.__code__.co_names if inspect.isroutine(names.get(name))}
        variants = {name: self.of_function(callee) for name, callee in callees.items()}
        if variants == callees:
            return function
        name = f"{body.__name__}_{self._suffix}"
        copy = FunctionType(body.__code__.replace(co_name=name, co_qualname=name), names | variants)
        copy.__annotations__ = body.__annotations__
        if function in jit.INLINED:
            return jit.inlined(copy)
        return copy if body is function else cells.unless_underflow(copy)  # the only wrapper in kernels
