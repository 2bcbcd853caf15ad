"""Handing a kernel's result back without running any Python.

numba unpickles the class of each array and named tuple that a function returns. That runs Python, which
then raises the ``KeyboardInterrupt`` of a Ctrl-C pressed during the kernel. numba does not look for an error
there, and the process crashes. Our kernels get those classes from their constants instead.
"""

from typing import Any

from numba.core.compiler import Compiler
from numba.core.pythonapi import PythonAPI


class Pipeline(Compiler):  # type: ignore[misc]
    """numba's own, but for the way in which results become Python objects."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        context = self.state.targetctx
        self.state.targetctx = context.subtarget(get_python_api=lambda builder: _Emitter(context, builder))


class _Emitter(PythonAPI):  # type: ignore[misc]
    def from_native_value(self, kind: Any, value: Any, constants: Any = None) -> Any:
        return _ResultEmitter(self.context, self.builder, constants).from_native_value(kind, value, constants)


class _ResultEmitter(PythonAPI):  # type: ignore[misc]
    def __init__(self, context: Any, builder: Any, constants: Any) -> None:
        super().__init__(context, builder)
        self._constants = constants

    def serialize_object(self, python_class: Any) -> Any:
        return self._constants.read_const(self._constants.add_const(python_class))

    def unserialize(self, constant: Any) -> Any:
        self.incref(constant)
        return constant

    def call(self, named_tuple: Any, fields: Any) -> Any:
        """A named tuple's own constructor is written in Python too."""
        return self.call_function_objargs(self.serialize_object(tuple.__new__), [named_tuple, fields])
