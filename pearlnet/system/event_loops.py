"""Telling which event loop, if any, a call was made from."""

import sys

import trio

from ..errors import PearlnetError


def is_under_asyncio() -> bool:
    """Whether an asyncio loop is running on this thread, as it is in Jupyter."""
    return "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop() is not None


def require_trio(what: str, otherwise: str) -> None:
    """Refuse an async call from asyncio, and say what can be done there."""
    if not trio.lowlevel.in_trio_task():
        raise PearlnetError(
            f"{what} must be awaited under trio.run; in an asyncio program or a notebook, {otherwise}"
        )
