"""The rounds of a run that has no turns. Each has as many messages as there are directed edges.

Such a run has no exact period, since its delays are random. It is called oscillating if, in its last
rounds, a message goes on swinging from one side to the other and the residuals are not dying down.
"""

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from ..answer import Answer, Status
from ..convergence.forecast import Forecast
from ..convergence.snapshot import Snapshot
from ..convergence.tracking import Tracker
from ..graphs.graph import Graph
from ..model.evidence import Findings
from ..node.kernel import work_out
from ..node.message import Message
from ..numerics.arrays import Floats
from ..options import Settings
from ..rules.choice import under

_CHANGE = attrgetter("change")
_WATCHED = 64  # rounds at the end of a run
_FEWEST_SWINGS = 6  # in those rounds, counting each way
_UNDIMINISHED = 0.9  # of the residuals halfway through the run
_MOST_CELLS = 4096  # that are watched
_NOISE = 1e-9  # a smaller swing may be rounding


class FreeRounds:
    """What is measured round by round, from one change to the next. ``delivered`` gives the inboxes."""

    def __init__(
        self, graph: Graph, settings: Settings, findings: Findings, delivered: Callable[[], Floats]
    ) -> None:
        self._graph = graph
        self._settings = settings
        self._findings = dict(findings)
        self._delivered = delivered
        self._is_tracked = settings.track or settings.reference is not None
        self._tracker = Tracker(graph.model, settings, self._findings)
        self._forecast = Forecast(under(graph.rule, work_out), settings.tol, settings.max_rounds)
        self._residuals: list[float] = []
        self._residual = 0.0  # of the round under way
        self._sent_in_round = 0
        self._cells = np.empty(0, np.int64)  # of the inboxes
        self._watched: list[Floats] = []  # those cells, after each of the last rounds

    def count(self, sent: list[Message]) -> int:
        """Take a tick's messages, and return how many rounds they complete."""
        per_round = len(self._graph.ports)
        before = len(self._residuals)
        self._residual = max(self._residual, *map(_CHANGE, sent))
        self._sent_in_round += len(sent)
        while self._sent_in_round >= per_round and len(self._residuals) < self._settings.max_rounds:
            self._end_round()
            self._sent_in_round -= per_round
            in_next_round = sent[-self._sent_in_round :] if self._sent_in_round else []
            self._residual = max(map(_CHANGE, in_next_round), default=0.0)
        return len(self._residuals) - before

    def add_to(self, answer: Answer, *, was_cut_short: bool) -> None:
        """Give an answer its rounds, of which the last is the one under way."""
        most = self._settings.max_rounds
        answer.residuals = [*self._residuals, self._residual][:most]
        if self._is_tracked:
            now = Tracker(self._graph.model, self._settings, self._findings)
            now.note(Snapshot(self._graph, self._delivered()))
            answer.errors = self._tracker.errors[: most - 1] + now.errors
            answer.free_energies = self._tracker.free_energies[: most - 1] + now.free_energies
        if was_cut_short and answer.status == Status.UNCONVERGED and (period := self._period()):
            answer.status = Status.OSCILLATING
            answer.period = period

    def _end_round(self) -> None:
        settings = self._settings
        self._residuals.append(self._residual)
        self._forecast.revise(self._residuals)
        rounds = len(self._residuals)
        if self._is_tracked:
            self._tracker.note(Snapshot(self._graph, self._delivered()))
        if settings.max_rounds - rounds < min(_WATCHED, settings.max_rounds // 2):
            self._watch()
        if settings.progress:
            settings.progress(rounds, settings.max_rounds)

    def _watch(self) -> None:
        """Keep the cells of the messages that were furthest from settling when the watch began."""
        graph = self._graph
        inboxes = self._delivered()
        if not self._watched:
            remaining = Snapshot(graph, inboxes, self._settings.tol).remaining[graph.ports]
            ports = graph.ports[np.argsort(-remaining, kind="stable")]
            self._cells = graph.cells_of(graph.wiring.peer[ports])[:_MOST_CELLS]
        self._watched.append(inboxes[self._cells])

    def _period(self) -> int | None:
        """The mean number of rounds that the widest swing takes there and back, if it persists."""
        rounds = len(self._watched)
        if rounds <= _FEWEST_SWINGS:
            return None
        halfway = len(self._residuals) // 2
        earlier = np.median(self._residuals[max(halfway - rounds, 0) : halfway])
        if np.median(self._residuals[-rounds:]) < _UNDIMINISHED * earlier:
            return None
        cells = np.array(self._watched)
        widest = cells[:, np.ptp(cells, axis=0).argmax()]
        swing = np.ptp(widest)
        offsets = widest - widest.min() - swing / 2
        far_out = np.flatnonzero(np.abs(offsets) > swing / 4)
        turns = far_out[1:][np.diff(np.sign(offsets[far_out])) != 0]
        if swing < _NOISE or len(turns) < _FEWEST_SWINGS:
            return None
        return round(2 * float(np.diff(turns).mean()))
