"""Programs of one's own under ``serve``."""

from functools import partial

import programs
import pytest
import trio

import pearlnet as pn


async def serve_rain_and_wet(nursery, program, **options):
    net = pn.examples.rain()
    rain, wet = net.node("Rain"), net.node("Wet")
    to_rain, for_rain = trio.open_memory_channel(0)
    to_wet, for_wet = trio.open_memory_channel(0)
    await nursery.start(partial(pn.serve, rain, for_rain, to_wet, program=program, **options))
    await nursery.start(partial(pn.serve, wet, for_wet, to_rain, program=program, **options))
    return rain, wet


@pytest.mark.parametrize(
    ("program", "belief"),
    [
        (programs.textbook, 0.75),
        (programs.honest, 0.75),
        (programs.liar, 0.08 / 0.62),
        (programs.silent, 0.4),
    ],
)
async def test_what_is_observed_and_resent_goes_through_the_program(program, belief, nursery, autojump_clock):
    rain, wet = await serve_rain_and_wet(nursery, {"Wet": program})
    wet.observe("yes")
    await trio.sleep(1)
    assert rain.belief["yes"] == pytest.approx(belief)
    rain.restart(1)
    wet.resend()
    await trio.sleep(1)
    assert rain.belief["yes"] == pytest.approx(belief)


async def test_a_tick_is_the_interval(nursery, autojump_clock):
    woken = []

    async def sleeper(node, inbox, channels):
        async for event in inbox:
            woken.append((event.kind, event.time, trio.current_time()))
            if event.kind == "start":
                inbox.wake_after(3)

    await serve_rain_and_wet(nursery, {"Wet": sleeper}, interval=2)
    await trio.sleep(100)
    assert woken == [("start", 0, 0), ("mail", 0, 0), ("timer", 3, 6)]


async def test_an_error_is_raised_bare_and_a_return_ends_the_serving():
    node = pn.examples.rain().node("Rain")
    send, receive = trio.open_memory_channel(0)
    with pytest.raises(ZeroDivisionError, match="program of the node 'Rain'"):
        await pn.serve(node, receive, send, program=programs.failing)
    await pn.serve(node, receive, send, program=programs.quitter)
    assert node.listener is None
