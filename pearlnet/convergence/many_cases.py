"""Iterative propagation for many cases, one in each vector lane.

Each case has its own ``Convergence``, and so stops in the round, and with the status, that it would alone.
A case that may be over is *parked*, and its lane goes to the next case at once. When there are enough
parked cases to fill the lanes, they are inspected together. Any that has not settled goes back in the queue.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compiled.in_place import Messages, NewRun, Program, rounds_in_lanes, runs_in_place
from ..compiled.inspection import AS_LOOPY
from ..compiled.loop import kernel_of_rounds
from ..compiled.shapes import shape_of
from ..compiled.survey import EXTREMES, LEAST_OVERLAP, MOST_CHANGE, survey_lanes
from ..compiled.threads import in_parallel
from ..graphs.graph import Graph
from ..numerics import jit
from ..numerics.arrays import Floats, aligned
from ..numerics.cells import LANES
from ..numerics.interrupts import abandoned
from ..numerics.packing import SAFE, unpack
from ..options import Settings
from ..rules.choice import SUM_PRODUCT
from .snapshot import Snapshot
from .stopping import Convergence, starting_inboxes

_MOST_CELLS = 2**20  # a thread holds about 300 bytes for each
_FEWEST_CASES = LANES // 2
_LIKELY_ROUNDS = 10


class Outcomes(NamedTuple):
    """By case. One that is impossible has a ``log_evidence`` of -inf, and its other entries mean nothing."""

    beliefs: Floats
    status: NDArray[np.object_]
    log_evidence: Floats


def suits_lanes(graph: Graph, settings: Settings) -> bool:
    """Whether all cases take the same turns from the same start, and nothing looks at every round."""
    watched = settings.track or settings.reference is not None or settings.progress is not None
    is_plain = graph.rule == SUM_PRODUCT and not settings.accelerate and isinstance(settings.start, str)
    return is_plain and not watched and runs_in_place(settings) and graph.cells <= _MOST_CELLS


class ManyCases:
    """One graph and its settings, which ``suits_lanes``, prepared for any number of batches."""

    def __init__(self, graph: Graph, settings: Settings, new_run: NewRun) -> None:
        self.graph = graph
        self.settings = settings
        self.new_run = new_run
        self.program = Program.of(graph, settings)
        self.start = starting_inboxes(graph, settings, {})
        self.steps = graph.steps * min(settings.max_rounds, _LIKELY_ROUNDS)  #: of a case
        shape = shape_of(graph)
        self.rounds = shape.of(rounds_in_lanes)
        self.survey = shape.of(survey_lanes)

    def pays(self, cases: int) -> bool:
        """Whether there are enough cases, and enough work to compile for."""
        steps = cases * self.graph.interpreted_steps * min(self.settings.max_rounds, _LIKELY_ROUNDS)
        alone = kernel_of_rounds(self.graph, self.settings)
        return cases >= _FEWEST_CASES and jit.expect_in_lanes(steps, alone, self.rounds, self.survey)

    def solve(self, weights: NDArray[Any]) -> Outcomes:
        """Answer ``weights``, which are packed and shaped (cases, states)."""
        cases = len(weights)
        outcomes = Outcomes(np.empty(weights.shape), np.empty(cases, object), np.empty(cases))

        def solve(lo: int, hi: int) -> None:
            _Lanes(self, weights, outcomes).run(range(lo, hi))

        in_parallel(solve, cases, self.graph.steps, self.settings.threads)
        return outcomes._replace(beliefs=unpack(outcomes.beliefs))


class _Surveyed(Snapshot):
    """The snapshot of one lane of a survey. It keeps only the largest remaining change."""

    def __init__(self, graph: Graph, inboxes: Floats, tol: float, logs: Floats, most_change: Floats) -> None:
        self.graph = graph
        self.inboxes = inboxes
        self.logs = logs
        self.remaining = most_change
        self._check = AS_LOOPY
        self._tol = tol


class _Case(Convergence):
    """One case on its way."""

    def __init__(self, many: ManyCases, number: int) -> None:
        super().__init__(many.graph, many.settings, lambda: self.held.copy(), {}, many.new_run)
        self.number = number
        self.held = many.start  #: its inboxes, where they are now
        self.unjudged: list[float] = []  #: the residuals since the last ``judge``
        self.allowed = self.allowance()  #: how many of those there may be
        self._surveyed: Snapshot | None = None

    def catch_up(self, surveyed: Snapshot | None) -> None:
        """Judge the rounds so far."""
        self._surveyed = surveyed
        self.judge(self.unjudged)
        self.unjudged = []
        self.allowed = self.allowance()

    def snapshot(self) -> Snapshot:
        return self._surveyed or super().snapshot()


class _Lanes:
    """The lanes of one thread."""

    def __init__(self, many: ManyCases, weights: NDArray[Any], outcomes: Outcomes) -> None:
        self._many = many
        self._weights = weights
        self._outcomes = outcomes
        self._parking = np.tile(many.start, (LANES, 1))
        self._surveyed = aligned(self._parking.size)
        inboxes = aligned(self._parking.size)
        _by_lane(inboxes)[:] = many.start
        self._messages = Messages.of(many.graph, many.settings, inboxes)
        self._tols = np.zeros(LANES)  # 0 in an idle lane, which then never ends a burst of rounds
        self._running: dict[int, _Case] = {}  # by lane
        self._idle = list(range(LANES))
        self._parked: list[_Case] = []
        self._waiting: deque[_Case | int] = deque()

    def run(self, numbers: range) -> None:
        """Answer these cases."""
        self._waiting.extend(numbers)
        while (self._waiting or self._running or self._parked) and not abandoned():
            while self._waiting and self._idle:
                self._seat(self._idle.pop(), self._waiting.popleft())
            if self._running:
                self._advance()
            else:
                self._survey()

    def _seat(self, lane: int, waiting: _Case | int) -> None:
        """Give a lane to a case that goes on or, given its number, to one that begins."""
        case = waiting if isinstance(waiting, _Case) else _Case(self._many, waiting)
        heard, arriving, _ = self._messages
        inboxes = heard[lane::LANES]
        inboxes[:] = case.held
        if case is not waiting:
            inboxes[self._many.graph.wiring.evidence_at] = self._weights[case.number]
        if arriving is not heard:
            arriving[lane::LANES] = inboxes
        self._running[lane] = case
        self._tols[lane] = case.settings.tol

    def _vacate(self, lane: int) -> _Case:
        self._tols[lane] = 0.0
        self._idle.append(lane)
        return self._running.pop(lane)

    def _advance(self) -> None:
        """Run rounds until some case is due to be judged."""
        many = self._many
        settings = many.settings
        rounds = min([case.allowed - len(case.unjudged) for case in self._running.values()])
        residuals = np.empty(LANES * rounds)
        done = many.rounds.run(many.program, self._messages, settings.weight, self._tols, residuals)
        self._messages = self._messages.after(done)
        by_lane = _by_lane(residuals[: LANES * done]).tolist()
        for lane, case in list(self._running.items()):
            case.unjudged += by_lane[lane]
            is_quiet = case.unjudged[-1] < settings.tol
            if not is_quiet and len(case.unjudged) < case.allowed:
                continue
            case.held = self._messages.heard[lane::LANES]
            if is_quiet or len(case.residuals) + case.allowed == settings.max_rounds:
                self._park(self._vacate(lane))
                continue
            case.catch_up(None)
            if case.status:
                self._finish(self._vacate(lane))

    def _park(self, case: _Case) -> None:
        row = self._parking[len(self._parked)]
        row[:] = case.held
        case.held = row
        self._parked.append(case)
        if len(self._parked) == LANES:
            self._survey()

    def _survey(self) -> None:
        """Judge the parked cases."""
        graph = self._many.graph
        surveyed = self._surveyed
        _by_lane(surveyed)[:] = self._parking
        logs = np.empty(LANES * graph.size)
        extremes = np.empty(LANES * EXTREMES)
        scratch = self._messages.scratch
        self._many.survey.run(
            graph.wiring, graph.table_at, graph.families.tables, surveyed, scratch, logs, extremes
        )
        for lane, case in enumerate(self._parked):
            found = extremes[lane::LANES]
            change = found[MOST_CHANGE, None]
            snapshot = _Surveyed(graph, surveyed[lane::LANES], case.settings.tol, logs[lane::LANES], change)
            case.catch_up(snapshot if found[LEAST_OVERLAP] >= SAFE else None)
            if case.status:
                self._finish(case)
            else:
                case.held = case.held.copy()
                self._waiting.appendleft(case)
        self._parked = []

    def _finish(self, case: _Case) -> None:
        snapshot = case.snapshot()
        self._outcomes.beliefs[case.number] = snapshot.beliefs
        self._outcomes.status[case.number] = case.status
        self._outcomes.log_evidence[case.number] = snapshot.log_evidence({})


def _by_lane(interleaved: Floats) -> Floats:
    """A view with a row for each lane."""
    return interleaved.reshape(-1, LANES).T
