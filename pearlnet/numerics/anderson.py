"""Anderson mixing: finding a fixed point, even an unstable one, from the last few steps towards it."""

import numpy as np

from .arrays import Floats

_RIDGE = 1e-4  # on steps of length 1; without it, steps that are nearly alike give wild coefficients


class Anderson:
    """Remembers how ``size`` numbers and their residuals changed over the last ``depth`` steps."""

    def __init__(self, size: int, depth: int) -> None:
        self._moves, self._changes = np.zeros((2, depth, size))
        self._overlaps = np.zeros((depth, depth))
        self.forget()

    def forget(self) -> None:
        """Begin again with no history."""
        self._steps = 0
        self._last: tuple[Floats, Floats] | None = None

    def correction(self, point: Floats, residual: Floats) -> Floats:
        """What to add to ``point``: the blend of past moves whose changes best cancel its ``residual``."""
        last_point, last_residual = self._last or (point, residual)
        self._last = (point, residual)
        change = residual - last_residual
        if length := np.linalg.norm(change):
            row = self._steps % len(self._moves)
            self._moves[row] = (point - last_point) / length
            self._changes[row] = change / length
            self._steps += 1
            overlaps = self._changes[: self._steps] @ self._changes[row]
            self._overlaps[row, : self._steps] = self._overlaps[: self._steps, row] = overlaps
        known = min(self._steps, len(self._moves))
        normal = self._overlaps[:known, :known] + _RIDGE * np.eye(known)
        blend = np.linalg.solve(normal, self._changes[:known] @ residual).astype(np.float64)
        return -blend @ self._moves[:known]
