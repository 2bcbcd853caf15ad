"""Runtimes for lone nodes, as a user might write them."""

import copy
import math
from collections import deque

import numpy as np
import trio

import pearlnet as pn


def drive(nodes, messages, *, tick_every=math.inf, rng=None):
    """A user's loop: first in, first out, or with ``rng`` shuffled, duplicated and restored from saves."""
    queue, delivered = deque(messages), 0
    while queue or any(node.pending for node in nodes.values()):
        while queue:
            if rng:
                queue.rotate(rng.randrange(len(queue)))
            message = queue[0] if rng and rng.random() < 0.2 else queue.popleft()
            node = nodes[message.receiver]
            if rng and rng.random() < 0.1:
                node = nodes[node.name] = copy.deepcopy(node)
            queue += node.receive(pn.Message.from_bytes(message.to_bytes()))
            delivered += 1
            if delivered % tick_every == 0:
                queue += [message for node in nodes.values() if node.pending for message in node.tick()]
            assert delivered < 100_000
        queue += [message for node in nodes.values() if node.pending for message in node.tick()]
    return delivered


class Direct(trio.abc.SendChannel):
    """Sends straight to the receiver's unbuffered channel."""

    def __init__(self, channels):
        self.channels = channels

    async def send(self, message):
        await self.channels[message.receiver][0].send(message)

    async def aclose(self):
        raise AssertionError("serve does not own its channels")


def beliefs_in(log, name):
    """A variable's final belief, worked out afresh from a log's messages."""
    return np.exp(log.explain(name).log_normalised)


def assert_explains(log):
    """Each message is what its sender's table and mail give, at its place in the log."""
    for entry in log:
        np.testing.assert_allclose(np.exp(entry.explain().log_normalised).ravel(), entry.values, atol=1e-12)
        assert entry.arrived is None or entry.arrived > entry.time
