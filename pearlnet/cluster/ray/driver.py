"""The child process that is connected to Ray, so that the caller's process never is.

``ray.init`` replaces signal handlers and hooks, raises limits, and caches its token and settings
for the life of a process. None of that can be undone. See ``launch`` for the other end.
"""

import shutil
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import ray

from ...errors import PearlnetError
from .actors import open_actors


def driver(caller: Connection, folder: str) -> None:
    """Connect, then pass requests and replies along until the caller hangs up or dies."""
    leaving: dict[str, Any] = {}
    try:
        with suppress(EOFError, BrokenPipeError, ConnectionResetError):
            options, environment = caller.recv()
            if options["address"] == "local":  # only the private Ray's version is sure to take this
                leaving = {"wait_for_processes": True}
            caller.send(failure := _connect(options))
            if failure is None:
                with open_actors(environment) as transport:
                    while True:
                        caller.send(transport(caller.recv()))
    except PearlnetError as error:
        sys.exit(str(error))  # the caller reports our last words
    finally:
        ray.shutdown(**leaving)
        shutil.rmtree(folder, ignore_errors=True)  # a caller who was killed cannot


def _connect(options: dict[str, Any]) -> str | None:
    """Returns why it failed, if it did."""
    try:
        ray.init(log_to_driver=False, **options)
    except Exception as error:
        return " ".join(str(error).split()) or type(error).__name__
    return None


if __name__ == "__main__":
    driver(Connection(int(sys.argv[1])), sys.argv[2])
