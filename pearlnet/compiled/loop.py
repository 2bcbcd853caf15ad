"""Rounds of loopy propagation: choosing a layout, and holding a run's messages between bursts."""

from collections.abc import Iterator

import numpy as np

from ..graphs.graph import Graph
from ..graphs.pearl_graph import PearlGraph
from ..graphs.schedules import ResidualQueue, Turns, rounds_of
from ..numerics import jit
from ..numerics.arrays import Floats, Ints, aligned
from ..numerics.cells import LANES
from ..options import Settings
from ..rules.choice import runs_in_lanes, under
from ..rules.damping import ADAPTIVE, QUEUEING
from .inspection import Inspection
from .layout import Buffers, Layout, bundled_layout, plain_layout
from .rounds import follow_residuals, follow_turns
from .shapes import kernel_for
from .threads import cores, in_lockstep

_ROUNDS_BEFORE_BUNDLING = 24  # bundling costs about as much as this many plain rounds
_STEPS_PER_THREAD = 1e6  # in a round; with fewer, waking a thread costs more than it saves


def kernel_of_rounds(graph: Graph, settings: Settings) -> jit.Kernel[..., int]:
    """The kernel that a ``Run`` spends its time in."""
    if settings.schedule == "residual":
        return under(graph.rule, follow_residuals)
    return kernel_for(graph, follow_turns)


class Loop:
    """How one graph is run under one schedule and damping. It serves any number of runs, on any threads."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        assert isinstance(settings.schedule, str)
        self.graph = graph
        self.settings = settings
        self.schedule = settings.schedule
        layout = plain_layout(graph)
        self.plan = layout, np.empty(0, np.int64)  # replaced as one, so that no run sees half of each
        self.turns: Turns | None = None
        self.threads = 1
        self._until_bundling = np.inf
        if self.schedule in ("sequential", "synchronous"):
            self.turns = next(rounds_of(graph, self.schedule, settings.seed))
            self.plan = layout, layout.program(self.turns)
            if isinstance(graph, PearlGraph) and runs_in_lanes(graph.rule) and settings.weight != ADAPTIVE:
                self._until_bundling = _ROUNDS_BEFORE_BUNDLING
        if self.schedule == "synchronous" and graph.steps >= 2 * _STEPS_PER_THREAD:
            self.threads = min(settings.threads or cores(), int(graph.steps / _STEPS_PER_THREAD))

    def expect(self, rounds: int, *, is_start: bool) -> tuple[Layout, Ints]:
        """The layout for up to this many rounds, and the program of a round if all are the same.

        Only a run's start is announced as a job. Later, its own past rounds would count as time to be saved.
        """
        likely = rounds if self.settings.tol == 0 else min(rounds, 10)
        kernel = kernel_of_rounds(self.graph, self.settings)
        compiled = jit.expect(likely * self.graph.interpreted_steps, kernel) if is_start else kernel.is_chosen
        if compiled and self.turns and self._until_bundling < likely:
            layout = bundled_layout(self.graph, self.turns)
            self.plan = (layout, layout.program(self.turns))
            self._until_bundling = np.inf
        self._until_bundling -= likely
        return self.plan


class Run:
    """The messages of one run as it goes."""

    def __init__(self, loop: Loop, inboxes: Floats) -> None:
        self._loop = loop
        self._graph = loop.graph
        self.kernel = kernel_of_rounds(loop.graph, loop.settings)
        self._damping = loop.settings.weight
        self.load(inboxes)
        memory = np.zeros(2 * loop.graph.cells if self._damping == ADAPTIVE else 0)
        self._buffers = Buffers(inboxes, inboxes, inboxes, memory, inboxes)  # until they are laid out
        self._shuffles: Iterator[Turns] | None = None
        if loop.schedule == "random":
            self._shuffles = rounds_of(loop.graph, loop.schedule, loop.settings.seed)

    def load(self, inboxes: Floats) -> None:
        """Go on from these inboxes instead."""
        self._inboxes = inboxes
        self._layout: Layout | None = None
        self._queue: ResidualQueue | None = None

    def inboxes(self) -> Floats:
        """A copy of the graph's inboxes as they stand."""
        if self._layout is None:
            return self._inboxes.copy()
        return np.concatenate([self._buffers.inbox[self._layout.place], self._inboxes[self._graph.cells :]])

    def advance(self, rounds: int, tol: float) -> Floats:
        """Run up to this many rounds, or until a residual is under ``tol``. Returns each round's residual."""
        loop = self._loop
        layout, program = loop.expect(rounds, is_start=self._layout is None)
        if self._layout is not layout:
            self._lay_out(layout)
        residuals = np.empty(1 if self._shuffles else rounds)
        if loop.schedule == "residual":
            return residuals[: self._follow_residuals(layout, float(tol), residuals)]
        if loop.threads > 1:
            return residuals[: self._share_rounds(layout, program, tol, residuals)]
        program = layout.program(next(self._shuffles)) if self._shuffles else program
        done = self.kernel.run(layout, self._buffers, self._damping, float(tol), residuals, program)
        if done % 2:
            self._buffers = self._buffers.swapped()
        return residuals[:done]

    def _lay_out(self, layout: Layout) -> None:
        inboxes = self._inboxes if self._layout is None else self.inboxes()
        heard = inboxes[: self._graph.cells]
        said = inboxes[self._graph.route]
        synchronous = self._loop.schedule == "synchronous"
        self._buffers = layout.arrange(heard, said, self._buffers.memory, synchronous=synchronous)
        self._layout = layout

    def _share_rounds(self, layout: Layout, program: Ints, tol: float, residuals: Floats) -> int:
        """Each thread takes a stretch of every round. Any split gives the same bits."""
        parts = layout.share(program, self._loop.threads)
        scratches = [aligned(layout.scratch) for _ in parts]
        changes = np.zeros((len(parts), LANES))  # a cache line for each thread

        def work(part: int) -> None:
            buffers = self._buffers._replace(scratch=scratches[part])
            self.kernel.run(layout, buffers, self._damping, 0.0, changes[part, :1], parts[part])

        with in_lockstep(work, len(parts)) as all_work:
            for done in range(len(residuals)):
                all_work()
                self._buffers = self._buffers.swapped()
                residuals[done] = changes.max()
                if residuals[done] < tol:
                    return done + 1
        return len(residuals)

    def _follow_residuals(self, layout: Layout, tol: float, residuals: Floats) -> int:
        graph = self._graph
        settled = float(self._loop.settings.tol)
        if self._queue is None:
            inspection = Inspection(graph, self.inboxes(), settled, emphasis=QUEUEING)
            self._queue = ResidualQueue.of(graph, inspection.remaining)
        own = layout._replace(units=layout.units.copy())  # the kernel writes each turn's slots into them
        return under(graph.rule, follow_residuals).run(
            own, self._buffers, self._damping, tol, residuals, graph.wiring, self._queue, settled
        )
