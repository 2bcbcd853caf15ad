"""Finding a fixed point where plain propagation will not settle, or settles slowly.

Two searches then take turns, each until it stalls. One makes plain undamped sweeps, in breadth-first order.
The other is the double loop, which takes longer but copes with far stronger loops. In both, the messages are
replaced between steps by a better guess, from Anderson mixing.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle

import numpy as np

from ..compiled.loop import Loop, Run
from ..graphs.graph import Graph
from ..graphs.schedules import Turns
from ..numerics.arrays import Floats
from ..options import Settings
from .double_loop import PACES, DoubleLoop, Pace
from .mixing import Mixing

TRIAL = 20  #: rounds in which plain propagation must gain a digit to be left alone

_PATIENCE = 100  # sweeps in which the mixing of plain sweeps must make progress
_OUTER_PATIENCE = 40  # the same for the double loop, in its outer steps
_DESCENT = 40  # outer steps without mixing, times the number of the attempt
_SHAKE = 0.3
_FRESH_START = 0.9  # as a shake; from nearly uniform messages the double loop settles far sooner


def is_slow(residuals: Sequence[float]) -> bool:
    """Whether plain propagation has had its trial and failed."""
    trials, extra = divmod(len(residuals), TRIAL)
    return trials > 0 and not extra and residuals[-1] > 0.1 * residuals[-TRIAL]


class Sweeps(Loop):
    """Undamped rounds that run in along the graph's breadth-first walk, and then out again.

    On a grid of factors the sequential schedule moves news one step a round; this carries it right across.
    """

    def __init__(self, graph: Graph, settings: Settings) -> None:
        super().__init__(graph, settings.replace(schedule="sequential", damping=0.0))
        wiring = graph.wiring
        ports = graph.ports
        rank = np.argsort(wiring.walk) + 1
        here = rank[wiring.owner[ports]]
        there = rank[wiring.owner[wiring.peer[ports]]]
        when = np.where(there < here, -here, here)
        lo = np.flatnonzero(np.diff(when, prepend=0))  # a turn is a run of ports that send at one time
        order = np.argsort(when[lo], kind="stable")
        first = ports[lo[order]]
        count = np.diff(lo, append=len(ports))[order]
        vertex = wiring.owner[first]
        first = first - wiring.slot_at[vertex]
        self.turns = None  # which also rules out bundling
        layout, _ = self.plan
        self.plan = layout, layout.program(Turns(vertex, first, first + count, np.arange(len(lo))))
        #: The slots that hear from earlier in the walk. A sweep overwrites the others before it reads them.
        self.state = ports[there < here]


class Search:
    """Goes on from where a plain run got to. It has that run's ``inboxes`` and ``advance``."""

    def __init__(self, sweeps: Sweeps, inboxes: Floats, rounds: int) -> None:
        self._sweeps = sweeps
        self._run = Run(sweeps, inboxes)
        self._inboxes = inboxes
        self._best = inboxes.copy()
        self._best_residual = math.inf
        self._rounds_left = rounds
        self._rng = np.random.default_rng([sweeps.settings.seed, 2])
        self._residuals = self._searches()

    def inboxes(self) -> Floats:
        """A copy of the inboxes as the last sweep left them."""
        return self._inboxes.copy()

    def advance(self) -> float:
        """Make one sweep, and return its residual. The last of all goes back to the best messages so far."""
        self._rounds_left -= 1
        if not self._rounds_left:
            self._inboxes = self._best
            return self._sweep()
        residual = next(self._residuals)
        if residual < self._best_residual:
            self._best = self.inboxes()
            self._best_residual = residual
        return residual

    def _searches(self) -> Iterator[float]:
        for attempt, pace in enumerate(cycle(PACES)):
            yield from self._mixed_sweeps(is_shaken=attempt > 0)
            yield from self._mixed_double_loop(pace, _DESCENT * (1 + attempt))

    def _mixed_sweeps(self, *, is_shaken: bool) -> Iterator[float]:
        graph = self._sweeps.graph
        cells = graph.cells_of(self._sweeps.state)
        mixing = Mixing(np.diff(graph.wiring.cell_at)[self._sweeps.state], mix=0.7, longest_step=4.0)
        guess = mixing.shaken(self._inboxes[cells], _SHAKE, self._rng) if is_shaken else self._inboxes[cells]
        while mixing.stalled < _PATIENCE:
            self._inboxes[cells] = guess
            yield self._sweep()
            guess = mixing.guess(guess, self._inboxes[cells])

    def _mixed_double_loop(self, pace: Pace, descent: int) -> Iterator[float]:
        """Mixing can hover where there is only nearly a fixed point. Plain descent then leads it away."""
        loop = DoubleLoop(self._sweeps.graph, self._inboxes, pace)
        mixing = Mixing(loop.sizes, mix=1.0, longest_step=1.0)
        guess = mixing.shaken(loop.state, _FRESH_START, self._rng)
        for steps_of_descent in (0, descent, 2 * descent):
            for _ in range(steps_of_descent):
                yield from loop.step(guess)
                guess = loop.state
            mixing.forget()
            while mixing.stalled < _OUTER_PATIENCE:
                yield from loop.step(guess)
                guess = mixing.guess(guess, loop.state)

    def _sweep(self) -> float:
        self._run.load(self._inboxes)
        residual: float = self._run.advance(1, 0.0).item()
        self._inboxes = self._run.inboxes()
        return residual
