"""An inbox waits as any trio channel does."""

import gc
import weakref

import pytest
import trio
import trio.testing

import pearlnet as pn


class Runtime:
    idle = 0

    def on_idle(self):
        self.idle += 1


async def test_a_wait_can_be_cancelled_any_number_of_times_and_loses_nothing(autojump_clock):
    inbox = pn.Inbox(Runtime(), None)
    for time in range(3):
        with trio.move_on_after(1) as scope:
            await inbox.receive()
        assert scope.cancelled_caught
        inbox.put(pn.Event("timer", time))
        assert (await inbox.receive()).time == time


async def test_tasks_may_wait_in_turn_but_not_together(nursery):
    runtime = Runtime()
    inbox = pn.Inbox(runtime, None)
    times = []

    async def take_one():
        times.append((await inbox.receive()).time)

    for time in range(3):
        nursery.start_soon(take_one)
        await trio.testing.wait_all_tasks_blocked()
        with pytest.raises(trio.BusyResourceError):
            await inbox.receive()
        inbox.put(pn.Event("timer", time))
        await trio.testing.wait_all_tasks_blocked()
    assert times == [0, 1, 2]
    assert runtime.idle == 2


def test_a_closed_inbox_is_freed_without_the_cycle_collector():
    runtime = Runtime()
    alive = weakref.ref(runtime)
    gc.disable()
    try:
        pn.Inbox(runtime, None).close()
        del runtime
        assert alive() is None
    finally:
        gc.enable()
