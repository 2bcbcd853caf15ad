"""Worker processes that each do one job at a time, so that a crash is known to be that job's.

loky starts them. Unlike multiprocessing's, they are not forked and do not import the main module,
so they work from a script with no ``__main__`` guard, the REPL and a notebook.
"""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_TRIES = 2  # the first death may be another's doing: a signal, or memory that a neighbour took
_WATCH_SECONDS = 0.5


class _Process:
    """One process, started when first needed and again after it dies."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._executor: Any = None
        self.queue: deque[Any] = deque()  #: the rest of the group that it is working on

    def submit(self, function: Callable[[T], R], item: T) -> Future[R]:
        import loky

        if self._executor is None:
            self._executor = loky.ProcessPoolExecutor(
                1, initializer=_settle_in, initargs=(os.getpid(), self._quiet), env={"OMP_NUM_THREADS": "1"}
            )
        try:
            with _interrupts_held():
                future: Future[R] = self._executor.submit(function, item)
        except BrokenProcessPool as error:  # it died while idle
            future = Future()
            future.set_exception(error)
        return future

    def stop(self, *, busy: bool = False) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=busy)
            self._executor = None


class _Job(NamedTuple):
    process: _Process
    item: Any
    tries: int


def map_apart(
    function: Callable[[T], R], groups: Iterable[Iterable[T]], *, jobs: int, if_crashed: Callable[[T], R]
) -> Generator[R, None, None]:
    """Yield ``function(item)`` as each finishes. A group stays in one process until another is idle."""
    processes = [_Process(quiet=i > 0) for i in range(jobs)]
    try:
        yield from _map_on(processes, function, groups, if_crashed)
    finally:
        for process in processes:
            process.stop()


def call_apart(function: Callable[[T], R], item: T, *, if_crashed: Callable[[T], R]) -> R:
    """``function(item)``, in a process that lasts as long as this one."""
    (result,) = _map_on([_lasting_process()], function, [[item]], if_crashed)
    return result


@cache
def _lasting_process() -> _Process:
    return _Process(quiet=True)


def _map_on(
    processes: Sequence[_Process],
    function: Callable[[T], R],
    groups: Iterable[Iterable[T]],
    if_crashed: Callable[[T], R],
) -> Generator[R, None, None]:
    rest = iter(groups)
    running = dict[Future[R], _Job]()

    def employ(process: _Process) -> None:
        process.queue = (
            process.queue or deque(next(rest, ())) or max((other.queue for other in processes), key=len)
        )
        if process.queue:
            start(_Job(process, process.queue.popleft(), 1))

    def start(job: _Job) -> None:
        running[job.process.submit(function, job.item)] = job

    try:
        for process in processes:
            employ(process)
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                if died := isinstance(future.exception(), BrokenProcessPool):
                    job.process.stop()
                if died and job.tries < _TRIES:
                    start(job._replace(tries=job.tries + 1))
                else:
                    employ(job.process)
                    yield if_crashed(job.item) if died else future.result()
    except BaseException:  # Ctrl-C, or the caller has stopped listening
        for process in processes:
            process.stop(busy=True)
        raise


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
