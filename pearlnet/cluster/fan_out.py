"""Independent jobs, spread over Ray workers."""

from collections.abc import Callable, Generator, Iterable
from itertools import chain, islice
from typing import TypeVar

from ..options import TASKS, check_settings
from .ray.launch import open_pool, require_extra
from .ray.pool import Lost, Pool

T = TypeVar("T")
R = TypeVar("R")


def map_unordered(
    function: Callable[[T], R], items: Iterable[T], *, workers: int, address: str | None = None
) -> Generator[R, None, None]:
    """Yield ``function(item)`` for every item, as each finishes. The job of a worker that dies is run again.

    An error in ``function`` is raised here. The workers end when the generator does, or is closed.
    """
    check_settings(TASKS, {"workers": 0 if workers is None else workers, "address": address})
    require_extra()

    def results() -> Generator[R, None, None]:
        rest = iter(items)
        if first := list(islice(rest, workers)):
            with open_pool(len(first), address) as pool:
                yield from map_on(pool, function, chain(first, rest), len(first))

    return results()


def map_on(
    pool: Pool, function: Callable[[T], R], items: Iterable[T], workers: int
) -> Generator[R, None, None]:
    """``map_unordered`` on workers that are already there."""
    rest = iter(items)
    running = dict[int, T]()

    def employ(worker: int, source: Iterable[T]) -> None:
        for item in islice(source, 1):
            running[worker] = item
            pool.send(worker, _apply, function, item)

    for worker in range(workers):
        employ(worker, rest)
    while running:
        for worker, result in pool.collect().items():
            item = running.pop(worker)
            if isinstance(result, Lost):
                employ(worker, [item])
            else:
                yield result
                employ(worker, rest)


def _apply(kept: object, function: Callable[[T], R], item: T) -> R:
    return function(item)
