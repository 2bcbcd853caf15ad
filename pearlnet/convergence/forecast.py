"""Foreseeing how long an iterative run will go on, so that it is compiled early if that will pay."""

import math
from collections.abc import Sequence
from typing import Any

from ..graphs.graph import Graph
from ..numerics import jit
from ..options import Settings

_USUAL_ROUNDS = 10
_FURTHEST = 3  # times the rounds so far; residuals that stand still may yet begin to fall


class Forecast(jit.Repetition):
    """Follows a run whose rounds are spent in this kernel."""

    def __init__(self, kernel: jit.Kernel[Any, Any], graph: Graph, settings: Settings) -> None:
        super().__init__(kernel)
        self._settings = settings
        if self.is_undecided:
            jit.expect(rounds_to_go([], settings) * graph.interpreted_steps, kernel)

    def revise(self, residuals: Sequence[float]) -> None:
        """Take in the run's residuals so far."""
        if residuals and self.is_undecided:
            self.expect(len(residuals), rounds_to_go(residuals, self._settings))


def rounds_to_go(residuals: Sequence[float], settings: Settings) -> float:
    """How many more rounds it takes if the residual goes on falling as in the later half of the run."""
    done = len(residuals)
    allowed: int = settings.max_rounds - done
    if settings.tol == 0:
        return allowed
    furthest = min(allowed, max(_USUAL_ROUNDS, _FURTHEST * done))
    if done and residuals[-1] <= settings.tol:
        return 0
    lag = done // 2
    if not lag or residuals[-1 - lag] <= residuals[-1]:
        return furthest
    fall = math.log(residuals[-1 - lag] / residuals[-1]) / lag
    return min(furthest, math.log(residuals[-1] / settings.tol) / fall)
