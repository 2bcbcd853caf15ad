"""The columns of a sweep's table, and how a value becomes a cell and back."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from ..errors import printable
from ..formats.spreadsheet import defuse, restore
from ..options import OPTIONS, SWEPT, weight_or_word
from .measures import Errors

#: The last cell of every row. It gives the version, and shows that the row was written to its end.
FORMAT = "pearlnet-sweep-2"
FIRST_FORMAT = "pearlnet-sweep-1"
FORMATS = (FIRST_FORMAT, FORMAT)  #: those that are read

Row = dict[str, Any]

ANSWERED = "answered"  #: the status of a user's method that gave bare probabilities
METRIC_FAILED = "failed metric"  #: in a note, before the metric's name

_METRIC = re.compile(r"\s*(.+?)@(d[0-9a-f]{10})", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def _number(cell: str) -> float:
    return float(cell.replace(",", "."))


def _whole(cell: str) -> int:
    if cell.isdecimal():
        return int(cell)
    if _GROUPED.fullmatch(cell) or not _number(cell).is_integer():  # 1.000 may be one, or a thousand
        raise ValueError(cell)
    return int(_number(cell))


def _flag(cell: str) -> bool:
    return bool(["no", "yes"].index(cell.casefold()))  # a spreadsheet would translate true and false


def _damping(cell: str) -> float | str:
    return "adaptive" if cell.casefold() == "adaptive" else _number(cell)


def _reader_for(option: str) -> Callable[[str], Any]:
    readers: dict[Any, Callable[[str], Any]] = {
        int: _whole,
        float: _number,
        bool: _flag,
        weight_or_word: _damping,
    }
    return readers.get(OPTIONS[option].values.parse, restore)


_Readers = dict[str, Callable[[str], Any]]

#: The generators' own arguments.
PARAMETERS: _Readers = {
    "states": _whole,
    "max_parents": _whole,
    "window": _whole,
    "columns": _whole,
    "coupling": _number,
    "findings": _whole,
    "causes": _number,
    "prior": _number,
    "leak": _number,
    "noise": _number,
}
#: With a seed, these say what is asked,
PROBLEM: _Readers = {"network": restore, "digest": str, "size": _whole, **PARAMETERS, "evidence": str}
#: and these how it is answered.
SETTING: _Readers = {
    "method": restore,
    "runtime": str,
    **{name: _reader_for(name) for name in SWEPT},
    "code": str.casefold,
}
OUTCOME: _Readers = {
    "variables": _whole,
    "observed": _whole,
    "status": str.casefold,
    "period": _whole,
    "rounds": _whole,
    "messages": _whole,
    "seconds": _number,
    "residual": _number,
    **dict.fromkeys(Errors._fields, _number),
    "metrics": restore,
    "note": restore,
    "pearlnet": str,
}
COLUMNS: _Readers = {"run": str.casefold, **PROBLEM, "seed": _whole, **SETTING, **OUTCOME, "format": str}

#: The columns that every file has. One in the first format has no others.
FIRST_COLUMNS = (
    *("run", "network", "digest", "size", "states", "max_parents", "window", "columns", "coupling"),
    *("findings", "causes", "prior", "leak", "evidence", "seed", "method", "runtime", "schedule", "damping"),
    *("accelerate", "max_table", "links", "start", "tol", "max_rounds", "samples", "variables", "observed"),
    *("status", "period", "rounds", "messages", "seconds", "residual", *Errors._fields),
    *("note", "pearlnet", "format"),
)
#: The options that came later, with their defaults. A run that leaves one so is the run that it was before.
LATER_OPTIONS = {name: OPTIONS[name].default for name in SWEPT if name not in FIRST_COLUMNS}


def metrics_of(row: Row) -> dict[str, str]:
    """By the name of its column, the digest of each metric that a row was measured with."""
    return {name: digest.casefold() for name, digest in _METRIC.findall(row["metrics"] or "")}


def metrics_cell(digests: dict[str, str]) -> str | None:
    """Undo ``metrics_of``."""
    return " ".join(f"{name}@{digest}" for name, digest in digests.items()) or None


def metric_columns(rows: Iterable[Row]) -> list[str]:
    """The columns that these rows have for the user's own metrics."""
    return list(dict.fromkeys(name for row in rows for name in row if name not in COLUMNS))


def to_cell(value: object) -> str:
    """The text of a value. None, for "does not apply", is blank."""
    if value is None or isinstance(value, bool):
        return {None: "", True: "yes", False: "no"}[value]
    return defuse(printable(value)) if isinstance(value, str) else str(value)


def from_cell(column: str, cell: str) -> Any:
    """The value in a cell. Raises ValueError if the column cannot hold it. A metric's holds numbers."""
    return COLUMNS.get(column, _number)(cell.strip()) if cell.strip() else None
