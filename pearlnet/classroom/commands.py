"""What the live page can ask for. Variables, states, nodes and edges go by their numbers in the outline."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

import msgspec

from ..errors import OptionError

T = TypeVar("T")
Number = Annotated[int, msgspec.Meta(ge=0)]
Typed = list[str | float]  #: numbers, as the user typed them


class _Command(msgspec.Struct, frozen=True, tag_field="do", tag=str.lower):
    pass


class Toggle(_Command, frozen=True):
    """Observe a state or, if that is what was observed, retract it."""

    variable: Number
    state: Number


class Weigh(_Command, frozen=True):
    variable: Number
    weights: Typed


class Retract(_Command, frozen=True):
    variable: Number | None = None  #: None for all


class Table(_Command, frozen=True):
    name: str
    values: Typed  #: the last variable changes fastest


class Configure(_Command, frozen=True):
    method: str
    schedule: str
    damping: str


class Crash(_Command, frozen=True):
    node: Number
    undo: bool = False


class Cut(_Command, frozen=True):
    edge: Number
    undo: bool = False


class Save(_Command, frozen=True):
    pass


Command = Toggle | Weigh | Retract | Table | Configure | Crash | Cut | Save


class Request(msgspec.Struct, frozen=True):
    """How many runs the page has, how many records of the last, and what is to be done."""

    runs: Annotated[int, msgspec.Meta(ge=1)]
    records: Number
    command: Command | None = None


def item(items: Sequence[T], number: int, noun: str) -> T:
    if number >= len(items):
        raise OptionError(f"there is no {noun} number {number}")
    return items[number]


def numbers(typed: Typed, wanted: int) -> list[float]:
    if len(typed) != wanted:
        raise OptionError(f"{wanted} numbers are needed, not {len(typed)}")
    return [_number(text) for text in typed]


def _number(text: str | float) -> float:
    try:
        return float(text)
    except ValueError:
        raise OptionError(f"{text!r} is not a number; write one such as 0.25 or 1e-3") from None
