"""The dispatch of a whole graph, with evidence that may change and a log."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from ..answer import Answer
from ..convergence.stopping import starting_inboxes
from ..graphs.graph import Graph
from ..model.evidence import Finding, Findings, weights_of
from ..node.events import EVIDENCE, Event
from ..node.message import Message
from ..node.node import BY_PEARLS_RULE, NodeSettings, calls_for_a_new_generation
from ..node.program import own_programs
from ..numerics import jit
from ..numerics.arrays import Floats, Ints
from ..options import Settings
from .dispatch import Actor, Dispatch, make_actors
from .recording import DEFAULT_LIMIT, Incident, Recorder
from .verdict import write_heard


def firings(node_settings: NodeSettings) -> int:
    """Roughly how often a node fires in one run."""
    return 3 if node_settings.timing == BY_PEARLS_RULE else 10


class Simulator(Dispatch, ABC):
    """Runs one graph's nodes. It knows the evidence, and all else only from what is sent on the channels."""

    def __init__(
        self, method: str, graph: Graph, settings: Settings, findings: Findings, node_settings: NodeSettings
    ) -> None:
        self.method = method
        self.graph = graph
        self.settings = settings
        self.findings = dict(findings)
        self.node_settings = node_settings
        self.programs = own_programs(graph, settings.program)
        self.scratch = np.empty(1 + graph.wiring.widest + graph.wiring.work)
        self._changes: dict[int, int | Finding | None] = {}
        jit.expect(graph.steps * firings(node_settings))
        super().__init__(settings.max_rounds * max(len(graph.ports), 1), node_settings.interval)
        self._make_nodes()

    def observe(self, variable: int, finding: int | Finding | None) -> None:
        """Set, or with None retract, evidence. It takes effect when the next tick begins."""
        self._changes[variable] = finding
        self.before_tick = self._change_evidence

    @property
    def has_new_evidence(self) -> bool:
        return bool(self._changes)

    def answer(self) -> Answer:
        """The answer at quiescence."""
        answer = self._judge()
        answer.messages = self.messages
        answer.recording = self.recorder and self.recorder.so_far()
        return answer

    def record(self, incident: Incident) -> None:
        if self.recorder:
            self.recorder.incident(incident)

    def delivered(self) -> Floats:
        """The graph's inboxes: the evidence, and the latest message that was delivered on each edge."""
        inboxes = self.unheard.copy()
        self.write_delivered(inboxes, self.graph.ports, self.actors.values())
        return inboxes

    def write_delivered(self, inboxes: Floats, ports: Ints, actors: Iterable[Actor]) -> None:
        """Put in the inboxes what was delivered to these actors, whose ``ports`` these are."""
        heard = [message and message.data for actor in actors for message in self._latest_heard(actor)]
        write_heard(self.graph, inboxes, ports, heard)  # type: ignore[arg-type]

    def _latest_heard(self, actor: Actor) -> list[Message | None]:
        return actor.latest_heard()

    def _make_nodes(self) -> None:
        graph = self.graph
        start = starting_inboxes(graph, self.settings, self.findings)
        said = start if self.node_settings.timing == BY_PEARLS_RULE else start[graph.route]
        vertices = map(graph.vertex, range(graph.size))
        self.take_on(make_actors(vertices, self.node_settings, self.programs, start, said, self.scratch))
        #: The inboxes as they would be if nothing had been delivered, with the evidence as it stands.
        self.unheard = start.copy()
        limit = DEFAULT_LIMIT if self.settings.log is True else self.settings.log
        self.recorder = Recorder(graph, start, limit, self.node_settings) if limit else None

    def _change_evidence(self) -> None:
        changes = {v: new for v, new in self._changes.items() if new is not None or v in self.findings}
        self._changes = {}
        self.before_tick = None
        for variable, finding in changes.items():
            if finding is None:
                del self.findings[variable]
            else:
                self.findings[variable] = finding
        if not self.has_begun:  # so that every node has its evidence from the start
            self._make_nodes()
        elif changes:
            self._announce_evidence(changes)

    def _announce_evidence(self, changes: dict[int, int | Finding | None]) -> None:
        graph = self.graph
        news: defaultdict[int, list[tuple[str, bytes]]] = defaultdict(list)  # by vertex
        withdrawn = []
        for variable, finding in changes.items():
            vertex, _ = graph.evidence_slot(variable)
            kind = "retract" if finding is None else "observe"
            self.record(Incident(self.time, kind, vertex, variable, finding))
            cells = graph.evidence_cells(variable)
            weights = weights_of(finding, len(cells))
            if vertex >= 0 and not np.array_equal(weights, self.unheard[cells]):
                news[vertex].append((graph.model.names[variable], weights.tobytes()))
                if calls_for_a_new_generation(self.unheard[cells]):
                    withdrawn.append(vertex)
            self.unheard[cells] = weights
        for vertex, evidence in news.items():
            self.wake(
                self.actors[graph.names[vertex]], Event(EVIDENCE, self.time, packed_evidence=tuple(evidence))
            )
        self.renew()
        self._evidence_changed(list(changes), withdrawn)

    @abstractmethod
    def _evidence_changed(self, variables: list[int], withdrawn: list[int]) -> None:
        """These variables have new evidence. At the vertices ``withdrawn``, it calls for a new generation."""

    @abstractmethod
    def _judge(self) -> Answer: ...
