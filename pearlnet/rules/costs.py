"""The *cost* of a probability p is −ln p. Rules that take powers or logarithms work with costs.

These functions read one lane only, so such rules cannot run in lanes.
"""

import math

from ..numerics.cells import Cells, Number, highest, number
from ..numerics.packing import LOG_TIMES_PACKED, SAFE, TINY, log_of

_TINY_COST = -math.log(TINY)


def cost_of(probability: Number) -> float:
    """It is infinite for a probability of zero."""
    return -log_of(highest(probability))


def probability_of(cells: Cells, cost: float) -> Number:
    """Undo ``cost_of``, in the kind of number that ``cells`` hold."""
    return number(cells, math.exp(-cost) if cost < _TINY_COST else -LOG_TIMES_PACKED / cost)


def costs_to_probabilities(cells: Cells, size: int) -> None:
    """Turn costs, known up to a constant, into probabilities that sum to 1, unless all are zero."""
    least = math.inf
    for i in range(size):
        least = min(least, highest(cells[i]))
    total = 0.0
    for i in range(size):
        cells[i] = probability_of(cells, highest(cells[i]) - least if least < math.inf else least)
        total += highest(cells[i])
    for i in range(size):
        if highest(cells[i]) >= SAFE:
            cells[i] = number(cells, highest(cells[i]) / total)
        elif total > 0.0:
            cells[i] = probability_of(cells, cost_of(cells[i]) + math.log(total))
