"""Node programs for the tests: the demos' own, and some that misbehave."""

import runpy
from pathlib import Path

import numpy as np

_DEMOS = Path(__file__).parents[1] / "demos"

textbook = runpy.run_path(str(_DEMOS / "textbook_node.py"))["textbook"]
censoring = runpy.run_path(str(_DEMOS / "censoring_node.py"))["censoring"]
liar = runpy.run_path(str(_DEMOS / "lying_node.py"))["liar"]


def altering(change):
    async def program(node, inbox, channels):
        async for event in inbox:
            for message in node.handle(event):
                channels[message.receiver].send_nowait(message.with_values(change(message.values)))

    return program


rounding = altering(lambda values: values.astype(np.float32))
zeroing = altering(np.zeros_like)


async def honest(node, inbox, channels):
    """The default, but by ``receive`` and ``send``."""
    while True:
        for message in node.handle(await inbox.receive()):
            await channels[message.receiver].send(message)


async def silent(node, inbox, channels):
    async for event in inbox:
        node.handle(event)


async def quitter(node, inbox, channels):
    return


async def chatter(node, inbox, channels):
    """Says the right thing, for ever."""
    async for event in inbox:
        for message in node.handle(event) or node.resend():
            channels[message.receiver].send_nowait(message)
        inbox.wake_after(1)


async def insomniac(node, inbox, channels):
    """Says the right thing once, and never stops asking to be woken."""
    async for event in inbox:
        for message in node.handle(event):
            channels[message.receiver].send_nowait(message)
        if event.kind in ("start", "timer"):
            inbox.wake_after(2)


async def failing(node, inbox, channels):
    async for _ in inbox:
        raise ZeroDivisionError(node.name)
