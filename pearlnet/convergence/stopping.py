"""Where an iterative run starts, when it stops, and what its end is called. Every runtime asks here."""

from collections.abc import Callable, Iterable

import numpy as np

from ..answer import Answer, Status
from ..compiled.loop import Loop, Run
from ..errors import OptionError
from ..graphs.graph import NO_PEER, Graph
from ..model.evidence import Findings, all_weights
from ..numerics.arrays import Floats
from ..options import Settings
from ..rules.floor import LOOPY_FLOOR
from .snapshot import Snapshot
from .tracking import Tracker

_FIRST_LOOK = 16  # rounds before the first look for a cycle; then at each doubling, and at the end
_LONGEST_PERIOD = 64
_SURE_CYCLE = 1e-9  # of the swing. A cycle that shrinks this slowly would never converge, so stop.
_LIKELY_CYCLE = 1e-3  # the same, for naming a run that has used all its rounds anyway
_NOISE = 1e-12  # a residual this small is rounding, even if it repeats
_STEPS_PER_BURST = 2e8  # between bursts, progress is reported and Ctrl-C is heard


def starting_inboxes(graph: Graph, settings: Settings, findings: Findings) -> Floats:
    """The evidence, and the messages that ``start`` asks for."""
    weights = all_weights(graph.model, findings)[0]
    inboxes = graph.silent_inboxes(weights)
    start = settings.start
    wiring = graph.wiring
    if (isinstance(start, str) and start == "uniform") or not len(graph.ports):
        return inboxes
    sizes = np.diff(wiring.cell_at)
    ports = np.repeat(wiring.peer != NO_PEER, sizes)
    if isinstance(start, str):
        messages = np.random.default_rng([settings.seed, 1]).exponential(size=graph.cells) + LOOPY_FLOOR
        messages /= np.repeat(np.add.reduceat(messages, wiring.cell_at[:-1]), sizes)
    else:
        earlier = start.graph and start.graph.wiring
        same = (
            earlier
            and np.array_equal(earlier.cell_at, wiring.cell_at)
            and np.array_equal(earlier.peer, wiring.peer)
        )
        if not same or start.readout.inboxes is None:
            raise OptionError(
                "start must be the result of an iterative run on a graph of the same shape "
                "(a join graph depends on the evidence, unless an Engine planned it)"
            )
        messages = start.readout.inboxes[: graph.cells]
        if start.model is not graph.model or not np.array_equal(
            all_weights(graph.model, start.readout.findings)[0], weights
        ):
            messages = np.maximum(messages, LOOPY_FLOOR)  # a zero that circles a loop would outlive its cause
    np.copyto(inboxes[: graph.cells], messages, where=ports)
    return inboxes


class Convergence:
    """Follows one run. ``inboxes`` gives the graph's inboxes as they stand, and is seldom called."""

    def __init__(
        self, graph: Graph, settings: Settings, inboxes: Callable[[], Floats], findings: Findings
    ) -> None:
        self.graph = graph
        self.settings = settings
        self._inboxes = inboxes
        self.residuals: list[float] = []
        self.status: Status | None = None  #: None while the run should go on
        self.period: int | None = None
        self._snapshot: Snapshot | None = None
        self._next_look = _FIRST_LOOK if settings.tol else settings.max_rounds
        self._tracking = settings.track or settings.reference is not None
        self._tracker = Tracker(graph.model, settings, findings)

    def allowance(self) -> int:
        """How many rounds may run before the next ``judge``; none once the run is over."""
        if self.status:
            return 0
        if self._tracking:
            return 1
        rounds = min(self._next_look, self.settings.max_rounds) - len(self.residuals)
        return min(rounds, 1 + int(_STEPS_PER_BURST / (1 + self.graph.steps)))

    def judge(self, residuals: Iterable[float]) -> None:
        """Take the residuals of some more rounds, and decide whether the run is over."""
        self.residuals += residuals
        self._snapshot = None
        rounds = len(self.residuals)
        settings = self.settings
        if self._tracking:
            self._tracker.note(self.snapshot())
        if settings.progress:
            settings.progress(rounds, settings.max_rounds)
        if self.residuals[-1] < settings.tol and self.snapshot().settled:
            self.status = Status.CONVERGED
        elif rounds >= settings.max_rounds:
            self.period = self._find_period(_LIKELY_CYCLE)
            self.status = Status.OSCILLATING if self.period else Status.UNCONVERGED
        elif rounds >= self._next_look:
            self._next_look *= 2
            self.period = self._find_period(_SURE_CYCLE)
            self.status = Status.OSCILLATING if self.period else None

    def snapshot(self) -> Snapshot:
        """The inboxes as of the last round."""
        if self._snapshot is None:
            self._snapshot = Snapshot(self.graph, self._inboxes(), self.settings.tol)
        return self._snapshot

    def add_rounds_to(self, answer: Answer) -> None:
        """Give an answer all that was measured round by round."""
        answer.residuals = self.residuals
        answer.period = self.period if answer.status == Status.OSCILLATING else None
        answer.free_energies = self._tracker.free_energies
        answer.errors = self._tracker.errors

    def _find_period(self, closeness: float) -> int | None:
        """If the residuals repeat, rehearse some more rounds on a copy and see whether all messages do."""
        settings = self.settings
        last = self.residuals[-1]
        repeatable = (
            settings.schedule in ("sequential", "synchronous", "residual") and settings.damping != "adaptive"
        )
        earlier = self.residuals[-2 : -2 - _LONGEST_PERIOD : -1]
        if (
            not repeatable
            or settings.accelerate
            or last < _NOISE
            or not any(abs(last - r) <= 100 * closeness * last for r in earlier)
        ):
            return None
        anchor = self._inboxes()
        rehearsal = Run(Loop(self.graph, settings), anchor)
        swing = 0.0
        for period in range(1, min(_LONGEST_PERIOD, len(self.residuals)) + 1):
            rehearsal.advance(1, 0.0)
            distance = np.abs(rehearsal.inboxes() - anchor)[: self.graph.cells].max()
            if distance < closeness * swing and swing > _NOISE:
                return period
            swing = max(swing, distance)
        return None
