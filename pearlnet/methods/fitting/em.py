"""Expectation-maximisation. A round sums each family's belief over the cases, and normalises the sums.

With a pseudo-count a in every cell, what never falls is ln P(cases) + a Σ ln(cell).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...compiled.family_sums import KERNELS
from ...convergence.forecast import Forecast
from ...numerics.arrays import Floats
from ...numerics.packing import SAFE
from .cases import Cases, Flags
from .expectation import Expectation
from .tables import Tables


class Expected(NamedTuple):
    """What the cases come to under some tables."""

    counts: Floats
    informed: Flags  #: by cell: whether a case that bears on the table gives weight to its row
    log_likelihood: float  #: with the prior, and without the impossible cases
    impossible: list[int]


@dataclass
class Run:
    """Some rounds from one start."""

    cells: Floats  #: the tables after the last round
    log_likelihoods: list[float]  #: after each round
    informed: Flags  #: in any round
    impossible: list[int]  #: left out of the last round
    impossible_at_first: list[int]
    has_converged: bool = False


class Rounds:
    """Runs EM on one set of cases. If they are all complete, one round is the count, and needs no tree."""

    def __init__(self, tables: Tables, cases: Cases, prior: float, max_memory: float) -> None:
        self._tables = tables
        self._cases = cases
        self._prior = prior
        self._expectation = Expectation(tables, cases, max_memory) if cases.spooled else None

    def run(
        self, start: Floats, max_rounds: int, tol: float, progress: Callable[[int, int], object] | None
    ) -> Run:
        """Stops once a round gains less than ``tol`` a case."""
        expected = self._expect(start)
        run = Run(start, [], expected.informed, [], expected.impossible)
        forecast = Forecast(KERNELS.alone, tol * self._cases.total, max_rounds)
        gains: list[float] = []
        while len(run.log_likelihoods) < max_rounds and not run.has_converged:
            forecast.revise(gains)
            run.cells = self._tables.normalised(expected.counts + self._prior, run.cells)
            run.informed = run.informed | expected.informed
            run.impossible = expected.impossible
            before = expected.log_likelihood
            expected = self._expect(run.cells)
            run.log_likelihoods.append(expected.log_likelihood)
            gains.append(abs(expected.log_likelihood - before))
            is_still = gains[-1] < tol * self._cases.total
            run.has_converged = not self._cases.spooled or (
                is_still and expected.impossible == run.impossible
            )
            if progress:
                progress(len(run.log_likelihoods), max_rounds)
        return run

    def _expect(self, cells: Floats) -> Expected:
        cases = self._cases
        sums = np.zeros((2, len(cells)))
        idle, informing = sums  # from the cases that do not bear on a table, and from those that do
        certain = cases.counts + self._prior
        with np.errstate(divide="ignore"):
            log = cases.log_kept + float(certain[certain > 0] @ np.log(cells[certain > 0]))
        impossible = list(cases.impossible)
        if self._expectation:
            self._expectation.use(cells)
            for chunk in cases.incomplete():
                each = self._expectation.add(chunk, sums)
                impossible += chunk.places[each == -math.inf].tolist()
                log += float(each[each > -math.inf].sum())
        sums[sums < SAFE] = 0.0  # what is left of packed values
        informing += cases.counts
        return Expected(idle + informing, self._tables.row_totals(informing) > 0, log, impossible)
