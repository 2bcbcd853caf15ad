"""Numbers with an exponent of their own, for when doubles would underflow.

A pair ``(mantissa, level)`` means ``mantissa * 2**(-256 * level)``. Scaling by a power of two is
exact, so wherever doubles do not underflow these pairs give the very same bits.
"""

import math

from .packing import LOG_TIMES_PACKED, TINY

Pair = tuple[float, float]

_UP = 2.0**256
_DOWN = 2.0**-256
_LOG_UP = 256 * math.log(2)


def normal(mantissa: float, level: float) -> Pair:
    """The same number with its mantissa above 2**-256 and, except at level 0, at most 1."""
    if mantissa > _DOWN:
        return (mantissa * _DOWN, level - 1.0) if mantissa > 1.0 and level > 0.0 else (mantissa, level)
    return (mantissa * _UP, level + 1.0) if mantissa > 0.0 else (0.0, 0.0)


def aligned(a: Pair, b: Pair) -> tuple[float, float, float]:
    """Both mantissas at one level, and that level. Two levels down, a number no longer counts."""
    x, a_level = a
    y, b_level = b
    if a_level == b_level or y == 0.0:
        return x, y, a_level
    if x == 0.0 or a_level > b_level:
        return (x * _DOWN if a_level == b_level + 1.0 else 0.0), y, b_level
    return x, (y * _DOWN if b_level == a_level + 1.0 else 0.0), a_level


def multiply(a: Pair, b: Pair) -> Pair:
    x, a_level = a
    y, b_level = b
    return normal(x * y, a_level + b_level)


def divide(a: Pair, b: Pair) -> Pair:
    """For ``a <= b`` only."""
    x, a_level = a
    y, b_level = b
    return normal(x / y, a_level - b_level)


def add(a: Pair, b: Pair) -> Pair:
    x, y, level = aligned(a, b)
    return normal(x + y, level)


def distance(a: Pair, b: Pair) -> Pair:
    x, y, level = aligned(a, b)
    return normal(abs(x - y), level)


def larger(a: Pair, b: Pair) -> Pair:
    x, y, _ = aligned(a, b)
    return a if x > y else b


def smaller(a: Pair, b: Pair) -> Pair:
    x, y, _ = aligned(a, b)
    return a if x < y else b


def from_packed(packed: float) -> Pair:
    level = 0.0
    if 0.0 < packed < TINY:
        log = LOG_TIMES_PACKED / packed
        level = -log // _LOG_UP
        return normal(math.exp(log + level * _LOG_UP), level)
    while 0.0 < packed <= _DOWN:
        packed *= _UP
        level += 1.0
    return packed, level


def to_packed(a: Pair) -> float:
    value, level = a
    while level > 0.0 and value >= TINY * _UP:
        value *= _DOWN
        level -= 1.0
    return value if level == 0.0 else LOG_TIMES_PACKED / (math.log(value) - level * _LOG_UP)
