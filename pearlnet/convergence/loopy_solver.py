"""Iterative propagation, compiled."""

from functools import cached_property

from ..answer import Answer
from ..compiled.loop import Loop, Run
from ..graphs.graph import Graph
from ..model.evidence import Findings
from ..options import Settings
from .acceleration import TRIAL, Search, Sweeps, is_slow
from .stopping import Convergence, starting_inboxes


class LoopySolver:
    """Answers queries on a graph by repeating rounds until the messages settle."""

    def __init__(self, method: str, graph: Graph, settings: Settings) -> None:
        self.method = method
        self.graph = graph
        self.settings = settings
        self._loop = Loop(graph, settings)

    def solve(self, findings: Findings) -> Answer:
        settings = self.settings
        run = Run(self._loop, starting_inboxes(self.graph, settings, findings))
        search: Search | None = None
        convergence = Convergence(self.graph, settings, lambda: (search or run).inboxes(), findings)
        residuals = convergence.residuals
        while rounds := convergence.allowance():
            if settings.accelerate:
                rounds = min(rounds, TRIAL - len(residuals) % TRIAL)
                if not search and is_slow(residuals):
                    search = Search(self._sweeps, run.inboxes(), settings.max_rounds - len(residuals))
            convergence.judge([search.advance()] if search else run.advance(rounds, settings.tol).tolist())
        assert convergence.status
        snapshot = convergence.snapshot()
        answer = Answer(
            self.graph.model, self.method, convergence.status, snapshot.readout(findings), self.graph
        )
        answer.messages = len(residuals) * len(self.graph.ports)
        answer.find_unsettled = snapshot.unsettled
        convergence.add_rounds_to(answer)
        return answer

    @cached_property
    def _sweeps(self) -> Sweeps:
        return Sweeps(self.graph, self.settings)
