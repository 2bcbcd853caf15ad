"""Numbered workers that run what they are sent, and may die at any moment.

Requests are pickled: they are this program's own code and data on their way to its own workers.
Whatever carries them (a ``Transport``) sees only bytes. It leads to ``processes`` here, or to Ray's actors.
"""

import pickle
import traceback
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle

from ..errors import PearlnetError

_MOST_LOSSES = 5  # in a row. By then it is the job that kills its worker, and trying again would never end.


class Lost(NamedTuple):
    """In place of a reply: the worker died. The next request with its number starts an empty one."""

    reason: str


#: Hands each worker its request, waits a moment, and returns whatever replies there are by then.
Transport = Callable[[dict[int, bytes]], dict[int, bytes | Lost]]


class Worker:
    """What lives in each worker's process. ``kept`` lasts from one request to the next."""

    def __init__(self) -> None:
        self.kept: dict[str, Any] = {}

    def serve(self, request: bytes) -> bytes:
        try:
            function, arguments = pickle.loads(request)
            return _pack((function(self.kept, *arguments), None))
        except Exception as error:
            if not isinstance(error, PearlnetError):
                error.add_note(f"On the worker:\n{traceback.format_exc()}")
            return _pack((None, error))


class Pool:
    """The caller's side. A worker has one request at a time."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._requests: dict[int, bytes] = {}
        self._losses: Counter[int] = Counter()

    def send(self, worker: int, function: Callable[..., object], *arguments: object) -> None:
        """Have a worker call ``function(kept, *arguments)``, starting at the next ``collect``."""
        self._requests[worker] = _pack((function, arguments))

    def collect(self) -> dict[int, Any]:
        """Wait for at least one worker's result, or ``Lost``. An error in a worker is raised here, bare."""
        requests = self._requests
        self._requests = {}
        while not (replies := self._transport(requests)):
            requests = {}
        return {worker: self._open(worker, reply) for worker, reply in replies.items()}

    def _open(self, worker: int, reply: bytes | Lost) -> Any:
        if isinstance(reply, Lost):
            self._losses[worker] += 1
            if self._losses[worker] >= _MOST_LOSSES:
                raise PearlnetError(f"a worker died {_MOST_LOSSES} times in a row: {reply.reason}")
            return reply
        self._losses[worker] = 0
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return result


def _pack(value: object) -> bytes:
    packed: bytes = cloudpickle.dumps(value)
    return packed
