"""Running a junction tree in parts: once for each instantiation of the variables cut out to make it fit."""

import logging
from collections.abc import Iterator

import numpy as np

from ..answer import Answer, Readout, Status
from ..compiled.exact import ExactSolver
from ..errors import ImpossibleEvidence
from ..graphs.clusters import ClusterGraph
from ..graphs.junction.conditioned_tree import ConditionedTree, duration
from ..graphs.junction.junction_tree import fixed_states
from ..graphs.junction.min_fill import eliminate
from ..model.evidence import Findings
from ..model.frozen import Families, Model
from ..options import Settings
from .instantiations import Instantiations, Mixture, Progress

_METHOD = "junction-tree"
_LONG_WAIT = 60  # seconds


class ConditionedSolver:
    """Runs a tree for each instantiation of its cutset, and mixes the beliefs."""

    def __init__(self, tree: ConditionedTree, settings: Settings) -> None:
        self.tree = tree
        self._progress = settings.progress

    def solve(self, findings: Findings) -> Answer:
        model = self.tree.model
        runs = TreeRuns(self.tree, findings, self._progress)
        mixture = Mixture(runs.cases, model.state_at[-1])
        answer = Answer(model, _METHOD, Status.EXACT, Readout(findings, np.empty(0), None))
        for graph, known, log_weight in runs:
            answer.messages += len(graph.ports)
            try:
                mixture.add_one(ExactSolver(_METHOD, graph).solve(known).readout, log_weight)
            except ImpossibleEvidence:
                mixture.add_impossible()
            del graph  # so that two are never held at once
        mixture.complete(answer)
        return answer


class TreeRuns:
    """For each instantiation of a tree's cutset: its graph, its findings, and the log of its weight."""

    def __init__(self, tree: ConditionedTree, findings: Findings, progress: Progress = None) -> None:
        self._tree = tree
        self._progress = progress if tree.cutset else None
        self.cases = Instantiations(tree.model, tree.cutset, findings, self._progress)

    def __iter__(self) -> Iterator[tuple[ClusterGraph, Findings, float]]:
        count = self.cases.count
        if count > 1 and (seconds := self._tree.seconds * count / self._tree.runs) > _LONG_WAIT:
            logging.getLogger("pearlnet").warning(
                f"pearlnet: the junction tree does not fit in memory, so it runs in {count:,} parts, "
                f"which should take about {duration(seconds)}"
            )
        if self._progress:
            self._progress(0, count)
        for states, log_weight in self.cases:
            yield self._tree.graph(states), self.cases.findings | states, log_weight


def tree_runs(
    model: Model, families: Families, findings: Findings, settings: Settings, *, copies: int = 1, advice: str
) -> TreeRuns:
    """The runs of a tree for these tables: just one, if it fits with each message held ``copies`` times."""
    fixed = fixed_states(families, findings)
    tree = ConditionedTree(
        model,
        families,
        fixed,
        eliminate(families, fixed),
        max_memory=settings.max_memory,
        max_seconds=settings.max_seconds,
        copies=copies,
        advice=advice,
    )
    return TreeRuns(tree, findings, settings.progress)
