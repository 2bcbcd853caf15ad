"""One double that can hold any probability, however small.

Two states can differ by more than a double spans, so rescaling alone cannot prevent underflow.
Every stored table, likelihood and message is therefore *packed*:

- zero, and any value from ``TINY`` up, stands for itself;
- a smaller value v is stored as ``TINY * log2(TINY) / log2(v)``, which lies between 0 and ``TINY``.

Packing keeps order and zeros. Read as an ordinary number, a packed value is off by less than
``TINY``, so ordinary arithmetic may use it whenever the result is at least ``SAFE``.
"""

import math

import numpy as np

from .arrays import Floats

TINY = 2.0**-900
SAFE = 2.0**-800  # 2**30 terms, each off by TINY, do not reach the last bit of this
LOG_TIMES_PACKED = -900 * math.log(2) * TINY  # ln(v) * packed(v), for every v below TINY


def pack_logs(logs: Floats) -> Floats:
    """Packed values from natural logarithms."""
    with np.errstate(divide="ignore", under="ignore"):
        values = np.exp(logs)
        return np.where(values < TINY, LOG_TIMES_PACKED / logs, values)


def pack(values: Floats, scale: Floats | float | None = None) -> Floats:
    """``values / scale``, packed. ``values`` may be returned as it is."""
    if scale is None and not _any_tiny(values):
        return values
    scale = 1.0 if scale is None else scale
    with np.errstate(divide="ignore", under="ignore"):
        packed: Floats = values / scale
        tiny = (packed < TINY) & (values > 0)
        if tiny.any():
            packed[tiny] = pack_logs((np.log(values) - np.log(scale))[tiny])
    return packed


def logs_of(packed: Floats) -> Floats:
    """The natural logarithms of packed values."""
    with np.errstate(divide="ignore", under="ignore"):
        logs = np.asarray(np.log(packed))
        np.divide(LOG_TIMES_PACKED, packed, out=logs, where=packed < TINY)
    return logs


def unpack(packed: Floats) -> Floats:
    """Ordinary doubles, in which a value too small to hold becomes zero."""
    if not _any_tiny(packed):
        return packed
    tiny = (packed < TINY) & (packed > 0)
    values = np.array(packed)
    with np.errstate(under="ignore"):
        values[tiny] = np.exp(logs_of(values[tiny]))
    return values


def _any_tiny(values: Floats) -> bool:
    ordinary = np.count_nonzero(values >= TINY)
    return bool(ordinary < values.size and ordinary < np.count_nonzero(values))


def log_of(packed: float) -> float:
    """``logs_of`` for one value, in a kernel."""
    if packed >= TINY:
        return math.log(packed)
    return LOG_TIMES_PACKED / packed if packed > 0.0 else -math.inf
