"""How far each message of a run is from what the rule gives, for the schedules that ask."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ..compiled.inspection import Inspection
from ..graphs.graph import Graph
from ..graphs.schedules import ResidualQueue
from ..node.mailbox import DOUBLE
from ..node.message import Message
from ..numerics.arrays import Floats
from ..numerics.cells import Cells
from ..numerics.tournament import replay
from ..rules.damping import QUEUEING
from .dispatch import Actor, Step

Edge = tuple[str, str]  #: (sender, receiver)


class Deliveries(NamedTuple):
    """A view of what a run has delivered. Nothing is recorded for it until ``take_new`` is first called."""

    inboxes: Callable[[], Floats]  #: a copy of the graph's inboxes as they stand
    take_new: Callable[[], list[Message]]  #: the messages since the last call


class Residuals:
    """The remaining change of every message, by the measure of the compiled residual schedule."""

    def __init__(self, graph: Graph, actors: Mapping[str, Actor], deliveries: Deliveries, tol: float) -> None:
        deliveries.take_new()
        self._take_new = deliveries.take_new
        self._actors = actors
        self._inspection = Inspection(graph, deliveries.inboxes(), tol, emphasis=QUEUEING)
        self._owner = graph.wiring.owner.data
        self._peer = graph.wiring.peer.data
        self._cell_at = graph.wiring.cell_at.data
        self._inboxes = self._inspection.inboxes.data.cast("B")
        self._remaining: Cells = self._inspection.remaining.data
        queue = ResidualQueue.of(graph, self._inspection.remaining)
        self._winners = queue.winners.data
        self._keys: Cells = queue.remaining.data
        ports = queue.by_precedence(graph.ports)
        self._edges = dict(zip(ports.tolist(), graph.edge_names(ports), strict=True))
        self._ports = {edge: port for port, edge in self._edges.items()}
        self._ports_of: list[list[int]] = [[] for _ in range(graph.size)]  # by vertex
        for port in self._edges:
            self._ports_of[self._owner[port]].append(port)
        #: In such an order that ``max`` breaks a tie as the queue does.
        self.by_edge: dict[Edge, float] = {edge: self._keys[port] for port, edge in self._edges.items()}

    def widest(self) -> Edge:
        """The edge with the largest residual."""
        return self._edges[self._winners[1]]  # the root of the tournament

    def follow(self, step: Step) -> None:
        """Take in what was delivered during a step."""
        owner = self._owner
        cell_at = self._cell_at
        remaining = self._remaining
        # A message that was asked for counts as settled unless it changed. Otherwise a program that is
        # silent, or repeats itself, would be given every turn.
        fresh = {}  # by port
        for actor, asked in step.turns:
            for receiver in asked:
                fresh[self._ports[actor.name, receiver]] = 0.0

        changed = []
        has_heard: dict[int, bool] = {}  # by each vertex that sent or received
        for message in self._take_new():
            port = self._ports[message.sender, message.receiver]
            far_end = self._peer[port]
            latest = self._actors[message.receiver].heard[message.sender]
            self._inboxes[DOUBLE * cell_at[far_end] : DOUBLE * cell_at[far_end + 1]] = latest.data
            if message.change:
                changed.append(port)
            if not has_heard.get(owner[far_end]):
                changed += self._ports_of[owner[far_end]]
            has_heard[owner[far_end]] = True
            has_heard.setdefault(owner[port], False)
        self._inspection.update(np.fromiter(has_heard, np.int64))
        for port in changed:
            fresh[port] = remaining[port]

        keys = self._keys
        for port, residual in fresh.items():
            if residual != keys[port]:
                self.by_edge[self._edges[port]] = keys[port] = residual
                replay(self._winners, keys, len(keys), port)
