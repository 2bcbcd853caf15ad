"""Telling from the nodes' reports whether a run is quiescent.

A report says which version of each message a node has heard and said, and which evidence it holds. If no
node is pending, each holds the current evidence, and on every edge what was said is what was heard, then
the reports fit together into one finished run, whenever each was written. No clock or count is needed.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...answer import Answer, Readout, Status
from ...errors import MessageError
from ...graphs.pearl_graph import PearlGraph
from ...model.clash import impossible
from ...model.frozen import Model
from ...node.lone import lone_node
from ...numerics.packing import pack
from .topics import Report, Sighting, Topics, read_evidence, read_report


class Watch:
    """The latest report of each node, and the latest evidence for each variable."""

    def __init__(self, model: Model, run: str) -> None:
        self.model = model
        self.topics = Topics(model, run)
        self._graph = PearlGraph(model)
        self._reports: dict[int, Report] = {}
        self._held: dict[int, Sighting] = {}  # by the nodes
        self._sent: dict[int, Sighting] = {}  # to them

    def handlers(self) -> dict[str, Callable[[bytes], None]]:
        names = self.model.names
        topics = self.topics
        return {
            **{topics.evidence(name): partial(self.on_evidence, v) for name, v in self.model.numbers.items()},
            **{topics.report(name): partial(self._on_report, v) for v, name in enumerate(names)},
        }

    def on_evidence(self, v: int, payload: bytes) -> None:
        self._sent[v] = read_evidence(self.model.variables[v], payload)

    @property
    def is_quiescent(self) -> bool:
        return not (any(self._waiting()) or any(self._stale()))

    def answer(self, *, current: bool) -> Answer:
        """The beliefs as they stand. Unless the reports are known to be ``current``, it is incomplete."""
        model = self.model
        reports = self._reports
        variables = range(len(self.model.variables))
        sightings = self._held | self._sent
        findings = {v: seen.finding for v, seen in sightings.items() if seen.finding is not None}
        loopy = any(report.method == "loopy" for report in reports.values())
        status = Status.CONVERGED if loopy else Status.EXACT
        if not (current and self.is_quiescent):
            status = Status.INCOMPLETE
        elif any(report.breaks_the_rule for report in reports.values()):
            status = Status.UNCONVERGED  # and its zeros prove nothing
        elif any(reports[v].belief is None for v in variables):
            raise impossible(model, findings)
        elif any(report.gave_up for report in reports.values()):
            status = Status.UNCONVERGED
        beliefs = np.array([p for v in variables for p in self._belief(v, sightings.get(v, Sighting()))])
        readout = Readout(findings, pack(beliefs), None)
        answer = Answer(model, "loopy" if loopy else "pearl", status, readout)
        answer.stale, answer.details = list(self._stale()), {"waiting_for": list(self._waiting())}
        return answer

    def _on_report(self, v: int, payload: bytes) -> None:
        if not payload:  # someone has cleared the topic
            self._reports.pop(v, None)
            return
        report = read_report(payload)
        if v < len(self.model.variables):
            variable = self.model.variables[v]
            if report.belief is not None and tuple(report.belief) != variable.states:
                raise MessageError(f"the report's belief is not over the states of {variable.name}")
            self._held[v] = read_evidence(variable, report.evidence.encode())
        self._reports[v] = report

    def _waiting(self) -> Iterator[str]:
        """The nodes that have not reported, have more to say, or lack their evidence."""
        for v, name in enumerate(self.model.names):
            report = self._reports.get(v)
            if not report or report.pending or (v in self._sent and self._sent[v].text != report.evidence):
                yield name

    def _stale(self) -> Iterator[tuple[str, str]]:
        names = self.model.names
        for v, name in enumerate(names):
            for other in self._graph.neighbours(v):
                sender, receiver = self._reports.get(v), self._reports.get(other)
                said = sender and sender.said.get(names[other])
                if not (said and receiver and receiver.heard.get(name) == said):
                    yield name, names[other]

    def _belief(self, v: int, sighting: Sighting) -> list[float]:
        if (report := self._reports.get(v)) and report.belief:
            return list(report.belief.values())
        node = lone_node(self._graph, self.model.names[v], {"method": "loopy"})  # one that has heard nothing
        if sighting.observation is not None:
            node.observe(sighting.observation)
        return list((node.belief or {}).values())
