"""The short runs of loopy propagation by which a join graph is planned."""

import math

import numpy as np

from ..compiled.loop import Loop, Run
from ..convergence.snapshot import Snapshot
from ..convergence.stopping import starting_inboxes
from ..graphs.graph import Graph
from ..graphs.pearl_graph import PearlGraph
from ..model.evidence import Findings
from ..model.frozen import Model
from ..numerics.arrays import Floats
from ..options import COMPILED, Settings

_ROUNDS = 30
_TOL = 1e-3
_STARTS = 4
_LOOKS = 4


class LoopyScout:
    """Its runs take none of the user's options, so that all schedules and seeds get the same graph."""

    def __init__(self, model: Model, findings: Findings) -> None:
        self._model = model
        self._findings = findings

    def beliefs(self) -> Floats:
        """The mean over a few starts and moments: a variable that differs between them is not certain."""
        graph = PearlGraph(self._model)
        settings = Settings(COMPILED, damping=0.5)
        loop = Loop(graph, settings)
        total = np.zeros(self._model.state_at[-1])
        for seed in range(_STARTS):
            start = settings.replace(start="random" if seed else "uniform", seed=seed)
            run = Run(loop, starting_inboxes(graph, start, self._findings))
            run.advance(_ROUNDS, _TOL)
            for _ in range(_LOOKS):
                run.advance(_ROUNDS // 2, _TOL)
                total += Snapshot(graph, run.inboxes()).beliefs
        return total / (_STARTS * _LOOKS)

    def merit(self, graph: Graph) -> float:
        """The graph's estimate of ln Z, or -inf if its messages do not soon settle.

        Where a strong loop was cut, they either oscillate or lock on to one mode and miss the others' mass.
        """
        if not graph.wiring.loops:
            return math.inf
        settings = Settings(COMPILED)
        run = Run(Loop(graph, settings), starting_inboxes(graph, settings, self._findings))
        settled = run.advance(_ROUNDS, _TOL)[-1] < _TOL
        return Snapshot(graph, run.inboxes()).log_evidence(self._findings) if settled else -math.inf
