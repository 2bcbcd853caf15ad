"""A network's nodes in several processes, talking through an MQTT broker. Needs paho-mqtt."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from .api.result import Result
from .cluster.mqtt.broker import Broker, BrokerError
from .cluster.mqtt.connection import Connection, connect
from .cluster.mqtt.hosting import host
from .cluster.mqtt.quiescence import Watch
from .cluster.mqtt.topics import NO_EVIDENCE, Topics, write_evidence
from .errors import OptionError
from .model.evidence import Observation
from .model.labels import Label
from .model.network import BaseNetwork, frozen

__all__ = ["Broker", "BrokerError", "Observer", "host", "open_observer", "topic_prefix"]

_LOOK_EVERY = 0.02  # seconds, at the most often; a look at the reports may take the whole network


class Observer:
    """Sends evidence to a run, and reads its beliefs. See ``open_observer``."""

    def __init__(self, watch: Watch, connection: Connection) -> None:
        self._watch = watch
        self._connection = connection

    def observe(self, name: Label, observation: Observation) -> None:
        """Observe a variable, replacing what was observed of it before. Its host may start later."""
        v = self._watch.model.number(name)
        self._send(v, write_evidence(self._watch.model.variables[v], observation))

    def retract(self, name: Label) -> None:
        """Take back what was observed of a variable, if anything."""
        self._send(self._watch.model.number(name), NO_EVIDENCE)

    async def settle(self, *, timeout: float = math.inf) -> Result:  # noqa: ASYNC109 (a timeout still answers)
        """Wait for quiescence. After ``timeout`` seconds, the result is ``incomplete``."""
        if not timeout > 0:
            raise OptionError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        with trio.move_on_after(timeout) as waiting:
            await self._connection.catch_up()
            while not self._watch.is_quiescent:
                await self._connection.changed()
                await trio.sleep(_LOOK_EVERY)
        return Result(self._watch.answer(current=not waiting.cancelled_caught))

    def _send(self, v: int, text: str) -> None:
        watch = self._watch
        watch.on_evidence(v, text.encode())
        self._connection.publish(watch.topics.evidence(watch.model.names[v]), text.encode(), keep=False)


@asynccontextmanager
async def open_observer(
    net: BaseNetwork, *, run: str, broker: Broker | None = None
) -> AsyncIterator[Observer]:
    """Join a run without hosting any node. By the end of the block, the broker has all the evidence."""
    watch = Watch(frozen(net), run)
    async with connect(broker or Broker(), watch.topics.prefix, watch.handlers()) as connection:
        yield Observer(watch, connection)


def topic_prefix(net: BaseNetwork, run: str) -> str:
    """What all the topics of this run begin with, for other MQTT clients."""
    return Topics(frozen(net), run).prefix
