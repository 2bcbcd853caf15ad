"""Hearing Ctrl-C during long compiled work.

Python runs no signal handler while its main thread is in a kernel. So long work is done on a helper
thread, and the main thread only waits. If the wait is interrupted the work is *abandoned*: the caller
has the exception at once, and the helper's loops, which look at ``abandoned()``, end early. What they
leave behind is meaningless, so such work must write to nothing that outlasts it.
"""

import contextvars
import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

LONG = 2e7  #: steps: some hundredths of a second in doubles, and under a second in wide numbers
_MOMENT = 0.1  # seconds; not every system wakes a waiting thread for a signal

#: The key of CPython's thread-specific storage under which kernels find the address of their thread's flag.
FLAG_KEY = ctypes.c_void_p(ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_tss_alloc", ctypes.pythonapi))())
ctypes.pythonapi.PyThread_tss_create(FLAG_KEY)


class _Thread(threading.local):
    flag = ctypes.c_bool(False)
    look: Callable[[], None] | None = None


_this_thread = _Thread()


def abandoned() -> bool:
    """Whether nobody waits for this thread's work any more. ``lowering`` gives its compiled form."""
    if _this_thread.look:
        _this_thread.look()
    return _this_thread.flag.value


@contextmanager
def looking(look: Callable[[], None]) -> Iterator[None]:
    """Have interpreted kernels call ``look``, which may raise, whenever they ask ``abandoned``."""
    _this_thread.look = look
    try:
        yield
    finally:
        _this_thread.look = None


def interruptibly(steps: float, work: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Call ``work``, which takes about this many steps, so that Ctrl-C is heard meanwhile."""
    if steps < LONG or threading.current_thread() is not threading.main_thread():
        return work(*args, **kwargs)
    return on_helpers([lambda: work(*args, **kwargs)], 1)[0]


def on_helpers(jobs: Sequence[Callable[[], R]], threads: int) -> list[R]:
    """The results of jobs that are shared among helper threads. Any exception abandons them all.

    If no more threads can be had, all the jobs are done on this one, so some may be done twice.
    """
    from concurrent.futures import ThreadPoolExecutor, wait  # slow to import, for a short job

    flag = ctypes.c_bool(False)
    pool = ThreadPoolExecutor(threads, "pearlnet", _adopt, (flag,))
    try:
        try:
            futures = [pool.submit(contextvars.copy_context().run, job) for job in jobs]
        except RuntimeError:  # a limit on threads is reached, or Python is exiting
            flag.value = True
            pool.shutdown(cancel_futures=True)
            return [job() for job in jobs]
        results = []
        for future in futures:
            while not future.done():
                wait([future], _MOMENT)
            results.append(future.result())
    except BaseException:
        flag.value = True
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()
    return results


def _adopt(flag: ctypes.c_bool) -> None:
    _this_thread.flag = flag
    ctypes.pythonapi.PyThread_tss_set(FLAG_KEY, ctypes.byref(flag))
