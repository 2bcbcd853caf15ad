"""The double loop (Yuille, 2002; Heskes, Albers and Kappen, 2003), which descends Bethe's free energy.

That energy would be convex, but for the entropy of each edge. The inner loop keeps a share of this entropy,
replaces the rest by its tangent at an *anchor*, and so solves a convex problem by sweeps over the edges.
The outer loop moves the anchors towards the beliefs. Where the two agree, the messages are a fixed point
of plain propagation.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..compiled.slots import Site
from ..compiled.tethered import tethered_sweep
from ..graphs.graph import Graph
from ..numerics import jit
from ..numerics.arrays import Floats
from ..rules.choice import under


class Pace(NamedTuple):
    """How boldly the double loop goes."""

    entropy_kept: float  #: as a share of the most that leaves the inner problem convex
    sweeps: int  #: of the inner loop, in one step of the outer
    step: float  #: how far an anchor then moves towards the belief


#: To be tried in turn. The first suits rare causes, the second strong couplings, and the last is the surest.
PACES = (
    Pace(entropy_kept=1.0, sweeps=2, step=1.0),
    Pace(entropy_kept=1.0, sweeps=2, step=0.3),
    Pace(entropy_kept=0.0, sweeps=4, step=1.0),
)


class DoubleLoop:
    """Works on ``inboxes`` in place. Its ``state`` is every message, and then each edge's anchor."""

    def __init__(self, graph: Graph, inboxes: Floats, pace: Pace) -> None:
        wiring = graph.wiring
        ports = graph.ports
        self._graph = graph
        self._pace = pace
        self._site = Site.of(graph, inboxes)
        self._anchors = np.ones(graph.cells)  # uniform, at first
        rank = np.argsort(wiring.walk)[wiring.owner]  # by slot
        edges = ports[rank[ports] < rank[wiring.peer[ports]]]
        edges = edges[np.argsort(rank[edges], kind="stable")]
        self._orders = (edges[::-1].copy(), edges)

        # A vertex's own entropy outweighs that of any one edge, so it can make up for a share of each.
        share = 1 / np.maximum(np.bincount(wiring.owner[ports], minlength=graph.size), 1)[wiring.owner]
        kept = pace.entropy_kept * np.minimum(share + share[wiring.peer], 1.0)
        self._pulls = (1 - kept) / (2 - kept)
        self._message_cells = graph.cells_of(ports)
        self._anchor_cells = graph.cells_of(edges)
        self.sizes = np.diff(wiring.cell_at)[np.concatenate([ports, edges])]

    @property
    def state(self) -> Floats:
        return np.concatenate([self._site.inboxes[self._message_cells], self._anchors[self._anchor_cells]])

    def step(self, state: Floats) -> Iterator[float]:
        """One step of the outer loop from this state. Gives the residual of each sweep."""
        messages, anchors = np.split(state, [len(self._message_cells)])
        self._site.inboxes[self._message_cells] = messages
        self._anchors[self._anchor_cells] = anchors
        graph = self._graph
        kernel = under(graph.rule, tethered_sweep)
        jit.expect(self._pace.sweeps * graph.interpreted_steps, kernel)
        for sweep in range(1, self._pace.sweeps + 1):
            step = self._pace.step if sweep == self._pace.sweeps else 0.0
            edges = self._orders[sweep % 2]
            yield kernel.run(self._site, graph.wiring.peer, edges, self._pulls, self._anchors, step)
