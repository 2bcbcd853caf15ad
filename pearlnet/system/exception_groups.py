"""Undoing the exception group that a nursery puts around a lone error or Ctrl-C."""

from collections.abc import Iterator
from contextlib import contextmanager


def bare(error: BaseException) -> BaseException:
    """The one exception inside any number of groups. A group of several stays as it is."""
    if isinstance(error, BaseExceptionGroup):
        error = error.subgroup(KeyboardInterrupt) or error
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


@contextmanager
def bare_errors() -> Iterator[None]:
    """Raise what the block raises, but ``bare``."""
    try:
        yield
    except BaseExceptionGroup as group:
        if (error := bare(group)) is group:
            raise
        raise error from error.__cause__
