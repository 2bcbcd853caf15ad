"""Text in columns, for a terminal."""

import unicodedata
from collections.abc import Iterable, Sequence

from ..errors import printable


def width(text: str) -> int:
    """How many columns of a terminal some printable text takes."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def columns(rows: Iterable[Sequence[str]]) -> list[str]:
    """Rows as lines of printable text, in columns. The last cell of a row does not widen its column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in cells:
        for i, cell in enumerate(row[:-1]):
            widths[i] = max(widths.get(i, 0), width(cell))
    return [
        "  ".join(cell + " " * (widths.get(i, 0) - width(cell)) for i, cell in enumerate(row)).rstrip()
        for row in cells
    ]
