"""Anderson mixing of messages, by their logarithms. A guess has the zeros of the messages it replaces."""

import math

import numpy as np

from ..numerics.anderson import Anderson
from ..numerics.arrays import Floats, Ints, starts
from ..rules.floor import FAINT, LOOPY_FLOOR

_DEPTH = 50
_LEAST_DEPTH = 3
_MOST_REMEMBERED = 2**23  # cells times depth, at 16 bytes each
_SLIGHT = 1e-6  # entries below this, which may be running away towards zero, hardly steer the search
_GAIN = 0.8  # a change counts as progress if it is below this share of the lowest so far


class Mixing:
    """Guesses a fixed point of some step, from the last few. A state is distributions of these ``sizes``."""

    def __init__(self, sizes: Ints, mix: float, longest_step: float) -> None:
        self._sizes = sizes
        self._at = starts(sizes)[:-1]
        self._mix = mix  # of the new logarithm, before the correction
        self._longest_step = longest_step  # of the correction, in any one logarithm
        cells = int(sizes.sum())
        self._anderson = Anderson(cells, min(max(_MOST_REMEMBERED // cells, _LEAST_DEPTH), _DEPTH))
        self._lowest = math.inf
        self.stalled = 0  #: steps since the last one that made progress

    def guess(self, before: Floats, after: Floats) -> Floats:
        """Where to step from next, now that a step has led from ``before`` to ``after``."""
        change = np.log((after + _SLIGHT) / (before + _SLIGHT))
        size = float(np.linalg.norm(change))
        self.stalled += 1
        if size < _GAIN * self._lowest:
            self._lowest = size
            self.stalled = 0
        if np.count_nonzero(after) != np.count_nonzero(before):
            self._anderson.forget()
            return after
        old, new = np.log(np.maximum([before, after], LOOPY_FLOOR))
        mixed = old + self._mix * (new - old)
        correction = self._anderson.correction(mixed, change)
        return self._distributions(mixed + correction.clip(-self._longest_step, self._longest_step), after)

    def shaken(self, state: Floats, share: float, rng: np.random.Generator) -> Floats:
        """A state to start again from, in which this share of each logarithm gives way to noise."""
        logs = np.log(np.maximum(state, LOOPY_FLOOR))
        return self._distributions((1 - share) * logs + share * rng.normal(size=len(logs)), state)

    def forget(self) -> None:
        """Begin again with no history."""
        self._anderson.forget()
        self._lowest = math.inf
        self.stalled = 0

    def _distributions(self, logs: Floats, like: Floats) -> Floats:
        """Normalised, with these logarithms, and with the zeros and faint entries of ``like``."""
        weights = np.exp(logs)
        is_free = like >= FAINT
        totals = np.add.reduceat(np.where(is_free, weights, LOOPY_FLOOR), self._at)
        return np.where(is_free, np.maximum(weights / np.repeat(totals, self._sizes), LOOPY_FLOOR), like)
