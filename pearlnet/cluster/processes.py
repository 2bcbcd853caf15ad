"""A pool's workers as processes on this machine.

loky starts them. Unlike multiprocessing's, they are not forked and do not import the main module,
so they work from a script with no ``__main__`` guard, the REPL and a notebook.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from .pool import Lost, Pool, Worker

_WATCH_SECONDS = 0.5

_worker = Worker()  # used only in a worker's own process


@contextmanager
def open_processes() -> Iterator[Pool]:
    """Each process is started when first needed and again after it dies. All are gone when the block ends."""
    processes = _Processes()
    try:
        yield Pool(processes.transport)
    finally:
        processes.stop()


class _Processes:
    """An executor for each worker, so that a death is known to be that worker's."""

    def __init__(self) -> None:
        self._executors: dict[int, Any] = {}
        self._running: dict[Future[bytes], int] = {}

    def transport(self, requests: dict[int, bytes]) -> dict[int, bytes | Lost]:
        for worker, request in requests.items():
            with _interrupts_held():
                self._running[self._submit(worker, request)] = worker
        replies: dict[int, bytes | Lost] = {}
        for future in wait(self._running, return_when=FIRST_COMPLETED).done:
            worker = self._running.pop(future)
            try:
                replies[worker] = future.result()
            except BrokenProcessPool:
                self._executors.pop(worker).shutdown()
                replies[worker] = Lost("its process ended")
        return replies

    def stop(self) -> None:
        """Those still at work, as after Ctrl-C, are killed."""
        for worker, executor in self._executors.items():
            executor.shutdown(kill_workers=worker in self._running.values())

    def _submit(self, worker: int, request: bytes) -> Future[bytes]:
        import loky

        if worker not in self._executors:
            self._executors[worker] = loky.ProcessPoolExecutor(
                1, initializer=_settle_in, initargs=(os.getpid(), worker > 0), env={"OMP_NUM_THREADS": "1"}
            )
        try:
            future: Future[bytes] = self._executors[worker].submit(_serve, request)
        except BrokenProcessPool as error:  # it died while idle
            future = Future()
            future.set_exception(error)
        return future


def _serve(request: bytes) -> bytes:
    return _worker.serve(request)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A process started in this block is deaf to Ctrl-C, which would make it print a traceback."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _settle_in(parent: int, quiet: bool) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it, however it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if quiet:  # one notice about compiling is enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps its parent's number
        threading.Thread(target=watch, daemon=True).start()
