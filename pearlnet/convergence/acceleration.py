"""Finding a fixed point where plain propagation will not settle, or settles slowly.

Rounds are then plain undamped sweeps of the true model, in breadth-first order. Between them the
messages are replaced by a better guess, from Anderson mixing of their logarithms. A search that
stalls starts again nearby. A guess has the same zeros as the messages it replaces.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..compiled.loop import Loop, Run
from ..graphs.graph import Graph
from ..graphs.schedules import Turns
from ..numerics.anderson import Anderson
from ..numerics.arrays import Floats, ranges, starts
from ..options import Settings
from ..rules.floor import FAINT, LOOPY_FLOOR

TRIAL = 20  #: rounds in which plain propagation must gain a digit to be left alone

_DEPTH = 50
_LEAST_DEPTH = 3
_MOST_REMEMBERED = 2**23  # cells times depth, at 16 bytes each
_MIX = 0.7  # of the new logarithm, before the correction
_LONGEST_STEP = 4.0  # in any one logarithm
_SLIGHT = 1e-6  # entries below this, which may be running away towards zero, hardly steer the search
_PATIENCE = 100  # rounds in which the residual must fall
_GAIN = 0.8  # to this share of its lowest
_SHAKE = 0.3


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
        here, there = rank[wiring.owner[ports]], rank[wiring.owner[wiring.peer[ports]]]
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
        cell_at = sweeps.graph.wiring.cell_at
        self._sizes = np.diff(cell_at)[sweeps.state]
        self._cells = ranges(cell_at[sweeps.state], self._sizes)
        self._at = starts(self._sizes)[:-1]
        depth = min(max(_MOST_REMEMBERED // len(self._cells), _LEAST_DEPTH), _DEPTH)
        self._anderson = Anderson(len(self._cells), depth)
        self._run = Run(sweeps, inboxes)
        self._rounds_left = rounds
        self._rng = np.random.default_rng([sweeps.settings.seed, 2])
        self._guess = self._best = inboxes[self._cells]
        self._best_residual = self._lowest = math.inf
        self._stalled = 0

    def inboxes(self) -> Floats:
        """The inboxes as the last sweep left it."""
        return self._run.inboxes()

    def advance(self) -> float:
        """Make one sweep, and return its residual. The last of all goes back to the best guess."""
        self._rounds_left -= 1
        inboxes = self._run.inboxes()
        before = self._guess if self._rounds_left else self._best
        inboxes[self._cells] = before
        self._run.load(inboxes)
        residual = self._run.advance(1, 0.0).item()
        after = self._run.inboxes()[self._cells]
        change = np.log((after + _SLIGHT) / (before + _SLIGHT))
        size = float(np.linalg.norm(change))
        if size < self._best_residual:
            self._best = before
            self._best_residual = size
        self._stalled += 1
        if size < _GAIN * self._lowest:
            self._lowest = size
            self._stalled = 0
        self._guess = self._next_guess(before, after, change)
        return residual

    def _next_guess(self, before: Floats, after: Floats, change: Floats) -> Floats:
        old, new = np.log(np.maximum([before, after], LOOPY_FLOOR))
        if self._stalled >= _PATIENCE:
            self._anderson.forget()
            self._lowest = math.inf
            return self._messages((1 - _SHAKE) * new + _SHAKE * self._rng.normal(size=len(new)), after)
        if np.count_nonzero(after) != np.count_nonzero(before):
            self._anderson.forget()
            return after
        mixed = old + _MIX * (new - old)
        correction = self._anderson.correction(mixed, change)
        return self._messages(mixed + correction.clip(-_LONGEST_STEP, _LONGEST_STEP), after)

    def _messages(self, logs: Floats, like: Floats) -> Floats:
        """Normalised messages with these logarithms, and with the zeros and faint entries of ``like``."""
        weights = np.exp(logs)
        is_free = like >= FAINT
        totals = np.add.reduceat(np.where(is_free, weights, LOOPY_FLOOR), self._at)
        return np.where(is_free, np.maximum(weights / np.repeat(totals, self._sizes), LOOPY_FLOOR), like)
