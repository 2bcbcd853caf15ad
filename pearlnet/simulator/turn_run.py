"""A run by turns: nodes speak when a schedule says so, and their mail waits for their next turn."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..answer import Answer
from ..convergence.stopping import Convergence
from ..graphs.graph import Graph
from ..model.evidence import Findings, all_weights
from ..node.events import RESET, Event
from ..node.message import Message
from ..node.node import BY_TURNS, NodeSettings
from ..options import Settings
from .dispatch import Actor, Step
from .recording import Incident
from .schedules import own_steps, planned_steps, residual_steps
from .simulator import Simulator
from .verdict import Ending, judge, snapshot_of


class TurnRun(Simulator):
    """Follows a schedule until ``Convergence`` says stop, and begins again when the evidence changes.

    A round is over once as many messages have been asked for as there are directed edges, so it ends
    even if a program sends none of them.
    """

    def __init__(self, method: str, graph: Graph, settings: Settings, findings: Findings) -> None:
        self._generation = 0
        self._residual = 0.0  # of the round under way
        self._asked_for: set[tuple[str, str]] = set()  # the edges, if any node has a program of its own
        super().__init__(
            method, graph, settings, findings, NodeSettings(BY_TURNS, settings.weight, float(settings.tol))
        )

    def carry(self, actors: Sequence[Actor], events: Sequence[Event], sent: list[Message]) -> None:
        self.deliver(sent)
        if self.recorder:
            self.recorder.tick(self.time, actors, events, sent, delivered=True)
        if self._delivered is not None:
            self._delivered += sent
        residual = self._residual
        for message in sent:
            if message.change > residual:  # type: ignore[operator]  # the channel has filled it in
                residual = message.change  # type: ignore[assignment]
        self._residual = residual

    def _make_nodes(self) -> None:
        super()._make_nodes()
        self._begin_rounds()

    def _begin_rounds(self) -> None:
        self._convergence = Convergence(self.graph, self.settings, self.delivered, self.findings)
        self._residual = 0.0
        self._judged_after = -1  # so many messages
        self._delivered: list[Message] | None = None  # since the last step, if the schedule wants to know
        self.turns = self._rounds()

    def _evidence_changed(self, variables: list[int], withdrawn: list[int]) -> None:
        graph = self.graph
        if withdrawn:
            self._generation += 1
            component = graph.wiring.component
            members = np.flatnonzero(np.isin(component, component[withdrawn]))
            cells = graph.cells_of(graph.slots_of(members))
            self.unheard[cells] = graph.silent_inboxes(all_weights(graph.model, self.findings)[0])[cells]
            for vertex in members.tolist():
                self._reset(self.actors[graph.names[vertex]])
        self._begin_rounds()

    def _reset(self, actor: Actor) -> None:
        actor.mail.clear()
        actor.heard.clear()
        self.wake(actor, Event(RESET, self.time, generation=self._generation))
        self.record(Incident(self.time, "reset", actor.number, generation=self._generation))

    def _rounds(self) -> Iterator[Step]:
        convergence = self._convergence
        per_round = len(self.graph.ports)
        steps = self._noting_edges(self._steps()) if self.programs else self._steps()
        asked = 0
        while not convergence.status:
            while asked < per_round:
                step = next(steps)
                asked += step.messages
                yield step
            asked -= per_round
            convergence.judge([self._residual])
            self._residual = 0.0
        self._judged_after = self.messages
        self.end_turns()

    def _steps(self) -> Iterator[Step]:
        settings = self.settings
        actors = list(self.actors.values())
        if not isinstance(settings.schedule, str):
            return own_steps(settings.schedule, self.actors)
        if settings.schedule != "residual":
            return planned_steps(self.graph, actors, settings.schedule, settings.seed)
        self._delivered = []
        return residual_steps(self.graph, actors, self.delivered(), settings.tol, self._take_delivered)

    def _take_delivered(self) -> list[Message]:
        delivered = self._delivered or []
        self._delivered = []
        return delivered

    def _noting_edges(self, steps: Iterator[Step]) -> Iterator[Step]:
        for step in steps:
            for actor, receivers in step.turns:
                self._asked_for.update((actor.name, receiver) for receiver in receivers)
            yield step

    def _judge(self) -> Answer:
        graph = self.graph
        if self.messages == self._judged_after:
            snapshot = self._convergence.snapshot()
        else:  # some program went on talking after the last turn
            snapshot = snapshot_of(self.method, graph, self.settings, self.delivered())
        silent = sorted(
            (sender, receiver)
            for sender, receiver in self._asked_for
            if not self.actors[sender].channels[receiver].latest
        )
        ending = Ending(snapshot, silent, was_cut_short=self.was_cut_short, convergence=self._convergence)
        return judge(self.method, graph, self.settings, self.findings, ending)
