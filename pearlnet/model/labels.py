"""Names and states are text. A number stands for the label that spells it."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from ..errors import ModelError, UnknownName, hint

Label = str | int | float

T = TypeVar("T")

_FEW = 32  # labels; so many are searched as fast as they are looked up


class _ManyLabels(tuple[str, ...]):
    """Labels that are found by hashing, so that a row over a whole vocabulary takes linear time."""

    @cached_property
    def _positions(self) -> dict[object, int]:
        return {label: i for i, label in enumerate(self)}

    def __contains__(self, label: object) -> bool:
        return isinstance(label, str) and label in self._positions

    def index(self, label: Any, *bounds: Any) -> int:
        return self._positions[label] if label in self and not bounds else super().index(label, *bounds)


def spell(label: object) -> str:
    """The text of a label: 1, 1.0 and "1" are all "1"."""
    if type(label) is str:
        return label
    if isinstance(label, float | np.floating) and label.is_integer():
        return str(int(label))
    return str(label)


def is_blank(value: Any) -> bool:
    """Whether this is None, NaN, NaT, pandas' NA, or text with nothing but spaces."""
    if isinstance(value, str):
        return not value.strip()
    # NaN and NaT differ from themselves; pandas' NA will not say.
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (not isinstance(value, Collection) and bool(value != value))
    )


def spell_distinct(labels: Iterable[object], owner: str, what: str) -> tuple[str, ...]:
    """The text of each of ``owner``'s states or parents, none of them twice."""
    is_plain = type(labels) in (list, tuple)  # far quicker to ask
    if not is_plain and (isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable)):
        raise ModelError(f"{owner}: the {what}s must be a list of labels, in order, not {labels!r}")
    spelt = tuple(map(spell, labels))
    if len(set(spelt)) < len(spelt):
        twice = Counter(spelt).most_common(1)[0][0]
        raise ModelError(f"{owner}: the {what} {twice!r} is listed twice")
    return spelt if len(spelt) <= _FEW else _ManyLabels(spelt)


def state_index(name: str, states: Sequence[str], label: object, *, any_case: bool = False) -> int:
    """The position of a state of the variable ``name``.

    The exact text wins. Failing that, the label may be the same number written another way or,
    with ``any_case``, the same word in another case, provided that only one state fits.
    """
    text = spell(label)
    if text in states:
        return states.index(text)
    fold = any_case or isinstance(label, bool | np.bool_)
    value = label if isinstance(label, Real) and not isinstance(label, np.integer) else _number(text)
    fits = [
        i
        for i, state in enumerate(states)
        if _number(state) == value or (fold and state.strip().casefold() == text.strip().casefold())
    ]
    if len(fits) != 1:
        raise UnknownName(f"{name} has no state {text!r}; {hint(text, states)}")
    return fits[0]


def _number(text: str) -> float:
    """The number that ``text`` spells, or NaN, which equals nothing."""
    if "_" not in text:  # Python alone reads 1_2 as twelve
        for kind in (int, float):  # long whole numbers may differ where their doubles do not
            with suppress(ValueError):
                return kind(text)
    return math.nan


def by_position(
    name: str, states: Sequence[str], given: Mapping[Any, T], error: type[Exception]
) -> dict[int, T]:
    """A mapping from labels as one from positions. Two spellings of one state are an ``error``."""
    found: dict[int, T] = {}
    for label, value in given.items():
        if (position := state_index(name, states, label)) in found:
            raise error(f"{name}: the state {states[position]!r} is listed twice")
        found[position] = value
    return found
