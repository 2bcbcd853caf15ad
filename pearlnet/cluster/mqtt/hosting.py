"""Serving some of a network's nodes against a broker.

Each runs as under ``serve``. Messages between two of them stay in the process; the rest are retained
on a topic for each edge, so a host that restarts finds its neighbours' latest messages waiting.
"""

import math
import time
from collections.abc import Iterable
from functools import partial
from typing import Any, Unpack

import msgspec
import trio

from ...errors import MessageError, OptionError
from ...graphs.pearl_graph import PearlGraph
from ...model.labels import Label
from ...model.network import BaseNetwork, frozen
from ...node.lone import lone_node
from ...node.message import Message
from ...node.node import Node
from ...node.program import Program, own_programs, run_node
from ...options import TASKS, NodeOptions, Programs, check_settings
from ...system.event_loops import require_trio
from ..serve import Server
from ..witness import Witness
from .broker import Broker, BrokerError
from .connection import Connection, connect
from .topics import NO_EVIDENCE, Topics, read_evidence, read_report, report_of

_TICK = 0.01  # seconds
_REPORT_EVERY = 0.05  # seconds, at the most often


async def host(
    net: BaseNetwork,
    names: Iterable[Label],
    *,
    run: str,
    broker: Broker | None = None,
    program: Programs | None = None,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    **options: Unpack[NodeOptions],
) -> None:
    """Run these variables' and factors' nodes until cancelled. Takes the options of ``Network.node``."""
    require_trio("mqtt.host", "give it a thread of its own")
    check_settings(TASKS, {"program": program})
    if isinstance(names, str):
        raise OptionError(f"host takes a list of names, as in [{names!r}]")
    graph = PearlGraph(frozen(net))
    options["method"] = options.get("method") or "pearl"
    nodes = [lone_node(graph, name, options) for name in names]
    if not nodes:
        raise OptionError("there are no nodes to host")
    hosted = _Host(graph, Topics(graph.model, run), nodes, own_programs(graph, program))
    async with connect(broker or Broker(), hosted.topics.prefix, hosted.handlers()) as connection:
        await hosted.run(connection, task_status)


class _Host(trio.abc.SendChannel[Message]):
    """The nodes of one process, and the channel on which they all send."""

    def __init__(
        self, graph: PearlGraph, topics: Topics, nodes: list[Node], programs: dict[str, Program]
    ) -> None:
        self._programs = programs
        self._servers: dict[str, Server] = {}
        self._witnesses: dict[str, Witness] = {}  # of the nodes that run programs of their own
        self.topics = topics
        self._model = graph.model
        self._nodes = {node.name: node for node in nodes}
        self._inboxes = {name: trio.open_memory_channel[Message](math.inf) for name in self._nodes}
        self._evidence: dict[str, str] = {}
        self._epoch = time.time_ns() // 1000  # or above the last one reported, should the clock be behind
        self._connection: Connection | None = None  # once the nodes have started
        self._unreported: set[str] = set()
        self._due = trio.Event()

    def handlers(self) -> dict[str, Any]:
        handlers: dict[str, Any] = {}
        for name, node in self._nodes.items():
            if name in self._model.numbers:
                handlers[self.topics.evidence(name)] = partial(self._on_evidence, name)
            handlers[self.topics.report(name)] = partial(self._on_report, name)
            for sender in node.neighbours:
                if sender not in self._nodes:
                    handlers[self.topics.message(sender, name)] = partial(self._on_message, sender, name)
        return handlers

    async def run(self, connection: Connection, task_status: trio.TaskStatus[None]) -> None:
        self._connection = connection
        async with trio.open_nursery() as nursery:
            for name, node in self._nodes.items():
                node.restart(self._epoch)
                on_event = None
                if name in self._programs:
                    self._witnesses[name] = Witness(node)
                    on_event = self._witnesses[name].see
                program = self._programs.get(name, run_node)
                self._servers[name] = Server(node, program, _TICK, self._on_change, on_event)
                nursery.start_soon(self._servers[name].run, self._inboxes[name][1], self)
            task_status.started()
            while True:
                await self._due.wait()
                names = self._unreported
                self._unreported = set()
                self._due = trio.Event()
                for name in names:
                    report = report_of(
                        self._servers[name], self._witnesses.get(name), self._evidence.get(name, NO_EVIDENCE)
                    )
                    connection.publish(self.topics.report(name), msgspec.json.encode(report), keep=True)
                await trio.sleep(_REPORT_EVERY)

    async def send(self, value: Message) -> None:
        assert self._connection
        if value.receiver in self._inboxes:
            self._inboxes[value.receiver][0].send_nowait(value)
        else:
            topic = self.topics.message(value.sender, value.receiver)
            self._connection.publish(topic, value.to_bytes(), keep=True)
        await trio.lowlevel.checkpoint_if_cancelled()

    async def aclose(self) -> None:
        """The connection is closed by whoever opened it."""

    def _on_change(self, node: Node) -> None:
        self._unreported.add(node.name)
        self._due.set()

    def _on_message(self, sender: str, name: str, payload: bytes) -> None:
        if not payload:  # someone has cleared the topic
            return
        message = Message.from_bytes(payload)
        if message.sender != sender:
            raise MessageError(f"the message is from {message.sender!r:.60}, not {sender!r}")
        self._inboxes[name][0].send_nowait(message)

    def _on_evidence(self, name: str, payload: bytes) -> None:
        sighting = read_evidence(self._model.variables[self._model.numbers[name]], payload)
        if sighting.text == self._evidence.get(name):
            return
        self._evidence[name] = sighting.text
        node = self._nodes[name]
        if sighting.observation is None:
            node.retract()
        else:
            node.observe(sighting.observation)

    def _on_report(self, name: str, payload: bytes) -> None:
        if not payload:
            return
        report = read_report(payload)
        if not self._connection:  # from before a restart; its evidence may be all that is left of it
            self._epoch = max(self._epoch, report.epoch + 1)
            if name in self._model.numbers and name not in self._evidence:
                self._on_evidence(name, report.evidence.encode())
        elif report.epoch > self._epoch:
            raise BrokerError(f"another host has taken over {name}")
        elif report.epoch < self._epoch:  # the last words of an earlier host have overwritten ours
            self._nodes[name].resend()
