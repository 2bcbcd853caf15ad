"""A connection that treats a broker as a table of the latest payload on each topic.

Everything is published retained, at QoS 1, and nothing relies on a session in the broker. After each
reconnection the subscriptions are made again, which fetches the whole table, and what this end keeps is
published again, which refills a broker that has lost it. paho runs in a thread, and only posts events.
"""

import logging
import math
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import trio

from ...errors import EvidenceError, MessageError, PearlnetError
from ...system.exception_groups import bare_errors
from .broker import Broker, BrokerError

if TYPE_CHECKING:
    from paho.mqtt.client import Client

log = logging.getLogger("pearlnet")

_BATCH = 200  # topics at a time; a broker drops what it cannot queue for a client (mosquitto: over 1,000)
_BURST = 50  # messages, after which some may have been dropped, and the table is fetched again
_PAUSE = 2.0  # seconds between such fetches, and before an unanswered echo is sent again
_PATIENCE = 15.0  # seconds for a broker to answer at the start and at the end
_KEEP_ALIVE = 20  # seconds

Handlers = Mapping[str, Callable[[bytes], None]]


class Connection:
    """Calls a topic's handler with each payload, the retained one first, and maybe more than once."""

    def __init__(self, client: "Client", broker: Broker, echo_topic: str, handlers: Handlers) -> None:
        self._client = client
        self._broker = broker
        self._echo_topic = echo_topic
        self._handlers = handlers
        self._unsent: dict[str, bytes] = {}
        self._kept: dict[str, bytes] = {}
        self._unacknowledged = self._burst = self._asked = self._echoed = 0
        self._session = self._fetched = 0  # how many connections there have been; which of them was fetched
        self._changed = trio.Event()
        post, self._events = trio.open_memory_channel[Callable[[], None]](math.inf)
        token = trio.lowlevel.current_trio_token()

        def later(action: Callable[..., None], *arguments: object) -> None:
            token.run_sync_soon(post.send_nowait, partial(action, *arguments))

        client.on_connect = lambda _, __, ___, reason, ____: later(self._connected, reason)
        client.on_disconnect = lambda *_: later(self._disconnected)
        client.on_subscribe = lambda _, __, ___, reasons, ____: later(self._subscribed, reasons)
        client.on_publish = lambda *_: later(self._acknowledged)
        client.on_message = lambda _, __, m: later(self._received, m.topic, m.payload, m.retain)
        client.on_socket_open = _send_promptly

    def publish(self, topic: str, payload: bytes, *, keep: bool) -> None:
        """Replace a topic's payload. With ``keep``, do so again after every reconnection."""
        self._unsent[topic] = payload
        if keep:
            self._kept[topic] = payload
        self._notify()

    @property
    def is_flushed(self) -> bool:
        """Whether the broker has all that was published here."""
        return not (self._unsent or self._unacknowledged)

    async def patiently(self, complaint: str) -> None:
        """``catch_up``, but raise if the broker falls silent."""
        while True:
            progress = self._echoed, len(self._unsent)
            with trio.move_on_after(_PATIENCE):
                return await self.catch_up()
            if progress == (self._echoed, len(self._unsent)):
                raise BrokerError(f"{self._broker} {complaint}")

    async def catch_up(self) -> None:
        """Wait until the broker has all that was published here, and all that it had by then is handled."""
        await self._until(lambda: self.is_flushed)
        if self._burst >= _BURST:
            self._fetched = 0
            self._notify()
        while True:
            await self._until(lambda: self._fetched == self._session > 0)
            if await self._echo(self._fetched):
                return

    async def changed(self) -> None:
        """Wait for anything to happen."""
        await self._changed.wait()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._write)
            nursery.start_soon(self._stay_current)
            async for event in self._events:
                event()
                while self._events.statistics().current_buffer_used:  # keep pace with paho's thread
                    self._events.receive_nowait()()
                self._notify()

    def _notify(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    async def _until(self, condition: Callable[[], object]) -> None:
        await trio.lowlevel.checkpoint()
        while not condition():
            await self.changed()

    def _connected(self, reason: Any) -> None:
        if reason.is_failure and self._session and reason == "Server unavailable":
            return
        if reason.is_failure:
            raise BrokerError(f"{self._broker} refuses the connection: {str(reason).lower()}")
        if self._session:
            log.warning("connected again to %s", self._broker)
        self._session += 1
        self._unsent |= self._kept

    def _disconnected(self) -> None:
        if not self._session:
            raise BrokerError(f"{self._broker} hung up; does it expect TLS, or a client certificate?")
        log.warning("lost %s; trying again", self._broker)

    def _subscribed(self, reasons: list[Any]) -> None:
        if any(reason.is_failure for reason in reasons):
            raise BrokerError(f"{self._broker} does not let this user subscribe to the run's topics")

    def _acknowledged(self) -> None:
        self._unacknowledged -= 1

    def _received(self, topic: str, payload: bytes, retained: bool) -> None:
        if topic == self._echo_topic:
            self._echoed = max(self._echoed, int.from_bytes(payload[:8]))
        elif topic in self._handlers:
            self._burst += not retained
            try:
                self._handlers[topic](payload)
            except (MessageError, EvidenceError) as error:
                log.warning("ignored %s: %s", topic, error)

    def _send(self, topic: str, payload: bytes, *, retain: bool) -> None:
        self._unacknowledged += 1
        self._client.publish(topic, payload, qos=1, retain=retain)

    async def _write(self) -> None:
        while True:  # what waits here is overwritten by later news, so a slow broker builds no backlog
            await self._until(lambda: self._unsent and self._session and not self._unacknowledged)
            for topic in list(islice(self._unsent, _BATCH)):
                self._send(topic, self._unsent.pop(topic), retain=True)

    async def _stay_current(self) -> None:
        while True:
            with trio.move_on_after(_PAUSE):
                await self._until(lambda: self._session != self._fetched)
            if self._session != self._fetched or self._burst >= _BURST:
                self._burst = self._fetched = 0
                await self._fetch(self._session)
                self._notify()

    async def _fetch(self, session: int) -> None:
        topics = [self._echo_topic, *self._handlers]
        for first in range(0, len(topics), _BATCH):
            self._client.subscribe([(topic, 1) for topic in topics[first : first + _BATCH]])
            if not await self._echo(session):
                return
        self._fetched = session

    async def _echo(self, session: int) -> bool:
        """Send a note to ourselves, behind all that is queued. False if the session ends first."""
        wanted = self._asked + 1
        while self._echoed < wanted and self._session == session:
            if self._client.is_connected():
                self._asked += 1
                self._send(self._echo_topic, self._asked.to_bytes(8), retain=False)
            with trio.move_on_after(_PAUSE):
                await self._until(lambda: self._echoed >= wanted or self._session != session)
        return self._session == session


@asynccontextmanager
async def connect(broker: Broker, prefix: str, handlers: Handlers) -> AsyncIterator[Connection]:
    """A connection that has handled every retained payload. A broker that is absent at first is an error."""
    identity = os.urandom(7).hex()
    client = _client_for(broker, f"pearlnet{identity}")
    connection = Connection(client, broker, f"{prefix}/echo/{identity}", handlers)
    try:
        await trio.to_thread.run_sync(_open, client, broker)
        with bare_errors():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(connection.run)
                await connection.patiently(f"does not answer; may this user use {prefix}/#?")
                yield connection
                if not connection.is_flushed:
                    await connection.patiently("has gone, and has not taken all that was sent")
                nursery.cancel_scope.cancel()
    finally:
        client.disconnect()
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(client.loop_stop)


def _client_for(broker: Broker, identity: str) -> "Client":
    try:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion
    except ImportError:
        raise PearlnetError("MQTT needs paho-mqtt: pip install paho-mqtt") from None
    client = Client(CallbackAPIVersion.VERSION2, identity)
    client.reconnect_delay_set(1, 4)
    if broker.username is not None:
        client.username_pw_set(broker.username, broker.password)
    if broker.uses_tls:
        client.tls_set_context(broker.tls_context())
    return client


def _open(client: "Client", broker: Broker) -> None:
    try:
        client.connect(*broker.address, keepalive=_KEEP_ALIVE)
    except (OSError, UnicodeError) as error:
        raise BrokerError(
            f"cannot connect to {broker}: {getattr(error, 'strerror', None) or error}"
        ) from None
    client.loop_start()


def _send_promptly(client: "Client", _: object, sock: Any) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small reply waits 40 ms
