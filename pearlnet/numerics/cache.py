"""Keeping compiled kernels on disk. Whatever happens to the files, it costs only a compilation.

numba's own cache watches a kernel's file alone, though constants and helpers from other files are compiled
in, and it runs whatever bytes it finds. Here a file is named after all the package's sources, and
begins with a checksum. numba still chooses the folder.
"""

import fnmatch
import functools
import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize

from ..errors import FormatError
from ..system.files import replacing
from . import IMPORTED_AT

_NOTICE = "pearlnet: compiling the inner loops for this machine (a few seconds, cached for next time)"
_TOOLS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """What numba asks before it compiles one kernel for some types, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        self._folder: Path | None = None
        with suppress(RuntimeError, OSError):  # no folder is writable, or the sources are being replaced
            if _sources_are_as_imported():
                self._format = caching.CompileResultCacheImpl(function)
                self._edition = _edition()
                self._folder = Path(self._format.locator.get_cache_path())

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if self._folder:
            path = self._folder / self._file_name(signature, context.codegen())
            with suppress(OSError):
                stored = path.read_bytes()
                payload = stored[_CHECKSUM_BYTES:]
                if stored[:_CHECKSUM_BYTES] == _checksum(path, payload):
                    return self._format.rebuild(context, pickle.loads(payload))
        _explain_the_pause()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not (self._folder and self._format.check_cachable(compiled)):
            return
        path = self._folder / self._file_name(signature, compiled.codegen)
        payload = serialize.dumps(self._format.reduce(compiled))
        with suppress(OSError):
            for other in self._folder.glob("*.nb[ci]"):
                if self._edition not in other.name:
                    other.unlink(missing_ok=True)
        with suppress(OSError, FormatError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(_checksum(path, payload) + payload)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        variant = repr((signature, codegen.magic_tuple(), _TOOLS))
        return f"{self._name}-{self._edition}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}.nbc"


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(path.name.encode() + payload).digest()


@functools.cache
def _sources() -> list[Path]:
    folders = os.walk(Path(__file__).parents[1])
    found = (Path(folder, name) for folder, _, names in folders for name in fnmatch.filter(names, "[!.]*.py"))
    return sorted(found, key=str)


@functools.cache
def _edition() -> str:
    """A digest of every source file of the package."""
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in _sources())).hexdigest()[:16]


def _sources_are_as_imported() -> bool:
    """A process that outlives an upgrade runs the old code, which must not be filed under the new name."""
    changes = [path.stat().st_ctime for path in _sources()]
    now = time.time()
    return bool(changes) and not any(IMPORTED_AT < change <= now for change in changes)


@functools.cache  # so that it is said once
def _explain_the_pause() -> None:
    if sys.stderr:
        with suppress(OSError, ValueError):  # it is full or closed
            print(_NOTICE, file=sys.stderr, flush=True)
