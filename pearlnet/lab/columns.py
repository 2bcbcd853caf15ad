"""The columns of a sweep's table, and how a value becomes a cell and back."""

import re
from collections.abc import Callable
from typing import Any

from ..errors import printable
from ..formats.spreadsheet import defuse, restore
from ..options import OPTIONS, SWEPT, weight_or_word
from .measures import Errors

#: The last cell of every row. It gives the version, and shows that the row was written to its end.
FORMAT = "pearlnet-sweep-1"

Row = dict[str, Any]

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
}
#: With a seed, these say what is asked,
PROBLEM: _Readers = {"network": restore, "digest": str, "size": _whole, **PARAMETERS, "evidence": str}
#: and these how it is answered.
SETTING: _Readers = {"method": str, "runtime": str, **{name: _reader_for(name) for name in SWEPT}}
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
    "note": restore,
    "pearlnet": str,
}
COLUMNS: _Readers = {"run": str.casefold, **PROBLEM, "seed": _whole, **SETTING, **OUTCOME, "format": str}


def to_cell(value: object) -> str:
    """The text of a value. None, for "does not apply", is blank."""
    if value is None or isinstance(value, bool):
        return {None: "", True: "yes", False: "no"}[value]
    return defuse(printable(value)) if isinstance(value, str) else str(value)


def from_cell(column: str, cell: str) -> Any:
    """The value in a cell. Raises ValueError if the column cannot hold it."""
    return COLUMNS[column](cell.strip()) if cell.strip() else None
