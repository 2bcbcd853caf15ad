"""Rounds for several cases of a batch at once, each in a vector lane of its own."""

import numpy as np

from ..graphs.graph import Graph
from ..numerics import jit
from ..numerics.arrays import Floats, aligned
from ..numerics.cells import LANES, keep_small, reals
from ..numerics.variants import Variants
from ..options import Settings
from .in_place import Messages, Program, rounds_in_lanes


class CaseLanes:
    """The inboxes of ``LANES`` cases, interleaved. At first every lane holds ``start``."""

    def __init__(
        self, graph: Graph, settings: Settings, shape: Variants, program: Program, start: Floats
    ) -> None:
        self._graph = graph
        self._damping = settings.weight
        self._program = program
        self._kernel = shape.of(rounds_in_lanes)
        inboxes = aligned(LANES * len(start))
        inboxes.reshape(-1, LANES)[:] = start[:, None]
        self._messages = Messages.of(graph, settings, inboxes)

    def inboxes(self, lane: int) -> Floats:
        """A view of one lane, which lasts until the next round."""
        return self._messages.heard[lane::LANES]

    def exchange(self, lane: int, entering: Floats, leaving: Floats) -> None:
        """Copy a lane's inboxes to ``leaving``, and replace them with ``entering``."""
        heard, arriving, _ = self._messages
        exchange_lane.run(heard, lane, entering, leaving, self._graph.cells)
        if arriving is not heard:  # a round fills in all but the evidence
            evidence_at = self._graph.wiring.evidence_at
            arriving[lane::LANES][evidence_at] = entering[evidence_at]

    def advance(self, rounds: int, tols: Floats) -> list[list[float]]:
        """Run up to this many rounds, or until some lane's residual is under its tolerance.

        Returns the residuals of each lane.
        """
        residuals = np.empty(LANES * rounds)
        done = self._kernel.run(self._program, self._messages, self._damping, tols, residuals)
        self._messages = self._messages.after(done)
        by_lane: list[list[float]] = residuals.reshape(-1, LANES)[:done].T.tolist()
        return by_lane


@jit.Kernel
def exchange_lane(interleaved: Floats, lane: int, entering: Floats, leaving: Floats, cells: int) -> None:
    """A lane is spread over all the memory of the lanes, so one pass through it both reads and writes."""
    keep_small()
    own = reals(interleaved)[lane:]
    for cell in range(cells):
        reals(leaving)[cell] = own[cell * LANES]
        own[cell * LANES] = reals(entering)[cell]
