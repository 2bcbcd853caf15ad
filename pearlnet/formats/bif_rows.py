"""The body of a BIF ``probability`` block. Nearly all of a large file is labelled rows, read here in bulk."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..errors import FormatError
from ..model.labels import state_index
from ..numerics.arrays import Floats, Ints
from .draft import Family, child_slowest
from .tokens import numbers, words

_BETWEEN_COMMAS = re.compile(r"(?:[(\[][^,()\[\]]*+,[^,()\[\]]*+[)\]]|[^,])++")


@dataclass
class Body:
    """The statements of one block, still as text."""

    parents: int
    #: For each row a "(" and then one label per parent.
    labels: list[str] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    #: The ``table`` and ``default`` statements.
    whole: dict[str, str] = field(default_factory=dict)
    is_noisy_max: bool = False

    def add_row(self, labels: str, row: str) -> bool:
        """Take one row, unless it has the wrong number of labels."""
        names = listed(labels, self.parents)
        self.labels += ["(", *names]
        self.rows.append(row)
        return len(names) == self.parents

    def add_plain_rows(self, text: str) -> bool:
        """Take ``text`` if it is nothing but rows with bare labels."""
        pieces = text.split(";")
        if '"' in text or pieces.pop().strip() or not pieces or ")" not in pieces[0]:
            return False
        heads, _, rows = zip(*[piece.partition(")") for piece in pieces], strict=True)
        labels = " ".join(heads).replace(",", " ").replace("(", " ( ").split()
        stride = self.parents + 1
        if len(labels) != len(rows) * stride or labels[::stride].count("(") != len(rows):
            return False
        if labels.count("(") != len(rows) or ")" in "".join(rows):
            return False
        self.labels += labels
        self.rows += rows
        return True

    def table(self, family: Family) -> Floats:
        """The table, shaped (*parents, child)."""
        if "table" in self.whole:
            if self.rows:
                raise FormatError("it has both a table and labelled rows")
            return child_slowest(self.whole["table"], family)
        rows = [*self.rows, *self.whole.values()]
        # Large tables repeat a few rows many times over, so each distinct row is parsed once.
        distinct = {row: i for i, row in enumerate(dict.fromkeys(rows))}
        places = self._places(family)
        source = np.full(math.prod(family.shape[:-1]), -1)  # which distinct row goes in each place
        source[places] = np.fromiter(map(distinct.__getitem__, self.rows), np.int64, len(self.rows))
        given = np.count_nonzero(source >= 0)
        if given < len(places):
            raise FormatError(f"{_row_name(family, int(np.bincount(places).argmax()))} is given twice")
        if "default" in self.whole:
            source[source < 0] = distinct[self.whole["default"]]
        elif given < len(source):
            problem = f"{_row_name(family, int(source.argmin()))} is missing"
            if self.is_noisy_max:
                problem += "; BIF's noisy-MAX shorthand (property function max) is not read"
            raise FormatError(problem)
        values = _in_bulk(list(distinct), family.shape[-1])
        if values is None:
            place_of = dict(zip(self.rows, places.tolist(), strict=True))
            values = np.array([_one_row(row, family, place_of.get(row)) for row in distinct])
        return values.take(source, axis=0).reshape(family.shape)

    def _places(self, family: Family) -> Ints:
        """For each row, its position in the table."""
        places = np.zeros(len(self.rows), np.int64)
        for axis, parent in enumerate(family.parents):
            states = family.states[axis]
            column = self.labels[axis + 1 :: self.parents + 1]
            position = {state: i for i, state in enumerate(states)}
            for label in sorted(set(column).difference(position)):
                position[label] = state_index(parent, states, label)
            places *= len(states)
            places += np.fromiter(map(position.__getitem__, column), np.int64, len(column))
        return places


def listed(text: str, count: int) -> Sequence[str]:
    """The names in a list. pgmpy leaves spaces and intervals bare, and then only commas separate."""
    names = words(text)
    if len(names) > count and '"' not in text:
        between_commas = [name.strip() for name in _BETWEEN_COMMAS.findall(text)]
        if len(between_commas) == count:
            return between_commas
    return names


def _in_bulk(rows: list[str], width: int) -> Floats | None:
    """All the rows as one array, or None if any has a fault, which ``_one_row`` then names."""
    lines = ";".join(rows).replace(",", " ").replace("\n", " ").split(";")
    try:
        values = np.loadtxt(lines, comments=None, ndmin=2) if lines[0].strip() else None
    except ValueError:
        return None
    return values if values is not None and values.shape == (len(rows), width) else None


def _one_row(row: str, family: Family, place: int | None) -> Floats:
    name = "the default row" if place is None else _row_name(family, place)
    try:
        values = numbers(row)
    except FormatError as error:
        raise FormatError(f"in {name}, {error}") from None
    if len(values) != family.shape[-1]:
        raise FormatError(f"{name} needs {family.shape[-1]} numbers, one per state, not {len(values)}")
    return values


def _row_name(family: Family, place: int) -> str:
    if not family.parents:
        return "the prior row"
    at = [*map(int, np.unravel_index(place, family.shape[:-1]))]
    return "the row for " + ", ".join(f"{p}={family.states[i][at[i]]}" for i, p in enumerate(family.parents))
