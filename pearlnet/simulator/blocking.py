"""Running a dispatch's tasks from ordinary, blocking code."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import trio

from ..errors import PearlnetError
from ..system.collector import collecting_rarely
from ..system.event_loops import is_under_asyncio
from .dispatch import Dispatch
from .tasks import Tasks, open_tasks

T = TypeVar("T")
Action = Callable[[Tasks], Awaitable[T]]

_MOMENT = 0.1  # seconds; between waits, Ctrl-C is heard


@collecting_rarely
def run_blocking(dispatch: Dispatch, action: Action[T]) -> T:
    """Start the tasks, do something with them, and end them."""

    async def main() -> T:
        async with open_tasks(dispatch) as tasks:
            return await action(tasks)

    _refuse_to_block_trio()
    if not is_under_asyncio():
        return trio.run(main, restrict_keyboard_interrupt_to_checkpoints=True)  # so that Ctrl-C tears no tick
    thread = TaskThread(dispatch)  # on this thread, trio would take the signals that asyncio waits for
    try:
        return thread.run(action)
    finally:
        thread.close()


class _Request(NamedTuple):
    action: Action[Any]
    scope: trio.CancelScope
    outcome: "Future[Any]"


class TaskThread:
    """Tasks that last from one call to the next, in a trio run on a thread. They run only during a call."""

    def __init__(self, dispatch: Dispatch) -> None:
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()
        self._token: Future[trio.lowlevel.TrioToken] = Future()
        self._ending: Future[None] = Future()
        threading.Thread(target=self._work, args=(dispatch,), name="pearlnet tasks", daemon=True).start()

    @collecting_rarely
    def run(self, action: Action[T]) -> T:
        """Do something with the tasks. Ctrl-C cancels it."""
        _refuse_to_block_trio()
        request = _Request(action, trio.CancelScope(), Future())
        self._requests.put(request)
        try:
            while not (request.outcome.done() or self._ending.done()):
                wait([request.outcome], _MOMENT)
        except KeyboardInterrupt:
            self._token.result().run_sync_soon(request.scope.cancel)
            wait([request.outcome, self._ending], return_when="FIRST_COMPLETED")
            raise
        if not request.outcome.done():
            self._ending.result()
            raise PearlnetError("this simulation is closed; use it inside its `with` block")
        result: T = request.outcome.result()
        return result

    def dismiss(self) -> None:
        """Let the tasks end, without waiting for them."""
        self._requests.put(None)

    def close(self) -> None:
        """End the tasks. An error that a program raises as it ends is raised here."""
        self.dismiss()
        self._ending.result()

    def _work(self, dispatch: Dispatch) -> None:
        try:
            self._ending.set_result(trio.run(self._serve, dispatch))
        except BaseException as error:
            self._ending.set_exception(error)

    async def _serve(self, dispatch: Dispatch) -> None:
        self._token.set_result(trio.lowlevel.current_trio_token())
        async with open_tasks(dispatch) as tasks:
            while request := self._requests.get():  # this blocks trio, which is to stand still between calls
                await _carry_out(request, tasks)
                del request  # whose outcome may hold the very caller that is waiting to be collected


async def _carry_out(request: _Request, tasks: Tasks) -> None:
    result = None
    try:
        with request.scope:
            result = await request.action(tasks)
    except Exception as error:
        request.outcome.set_exception(error)
    else:
        request.outcome.set_result(result)


def _refuse_to_block_trio() -> None:
    if trio.lowlevel.in_trio_run():
        raise PearlnetError("this call would block trio; use `async with pearlnet.open_simulation(...)`")
