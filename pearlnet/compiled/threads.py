"""Sharing compiled work among the cores. Kernels release the GIL, so plain threads will do."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ..numerics.cells import LANES
from ..numerics.interrupts import interruptibly, on_helpers

_STEPS_PER_THREAD = 1e7  # about a millisecond in lanes; less is not worth starting a thread for
_STEPS_PER_PIECE = 3e8  # so that threads which are slowed down get fewer pieces


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[int, int], None], items: int, steps_each: float, threads: int | None) -> None:
    """Call ``work(lo, hi)`` on pieces of ``range(items)``, each a whole number of lanes."""
    steps = items * steps_each
    threads = min(threads or cores(), 1 + int(steps / _STEPS_PER_THREAD))
    count = threads * (1 + int(steps / threads / _STEPS_PER_PIECE))
    piece = LANES * max(1, math.ceil(items / count / LANES))
    pieces = [(lo, min(lo + piece, items)) for lo in range(0, items, piece)]
    if threads <= 1:
        for lo, hi in pieces:
            interruptibly((hi - lo) * steps_each, work, lo, hi)
        return
    on_helpers([partial(work, lo, hi) for lo, hi in pieces], threads)


@contextmanager
def in_lockstep(work: Callable[[int], None], size: int) -> Iterator[Callable[[], None]]:
    """Gives a function that runs ``work(0)`` to ``work(size - 1)`` side by side, the first on this thread."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import, for a short job
    from queue import SimpleQueue

    orders: SimpleQueue[int] = SimpleQueue()  # several times quicker than a future for each
    outcomes: SimpleQueue[Exception | None] = SimpleQueue()

    def stand_by() -> None:
        while part := orders.get():
            try:
                work(part)
                outcomes.put(None)
            except Exception as error:
                outcomes.put(error)

    def all_work() -> None:
        for part in range(1, size):
            orders.put(part)
        work(0)
        for _ in range(1, size):
            if error := outcomes.get():
                raise error

    with ThreadPoolExecutor(size - 1) as pool:
        try:
            for _ in range(1, size):
                pool.submit(stand_by)
            yield all_work
        finally:
            for _ in range(1, size):
                orders.put(0)
