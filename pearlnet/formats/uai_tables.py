"""The tables of a UAI file, and the tools that lay them out against the format.

The format says that the last variable of a scope changes fastest and, under BAYES, is the child.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import FormatError
from ..model.tables import ROW_TOLERANCE, row_sums
from ..numerics.arrays import Floats
from .draft import first_parent_fastest

_COMMENTED_NUMBERS = re.compile(r"^([\d \t]++)#", re.MULTILINE)
_AGRUM_AXES = re.compile(r"^\d++ # \{([\d, ]*+)\}", re.MULTILINE)


class Table(NamedTuple):
    """A table with one axis for each variable of its scope."""

    scope: list[str]
    values: Floats


def _as_agrum(table: Table) -> Table:
    return Table(table.scope, first_parent_fastest(table.values.ravel(), table.values.shape))


def _as_bn_pp(table: Table) -> Table:
    return Table(table.scope[::-1], table.values.T)


def _as_pgmpy(table: Table) -> Table:
    return Table(table.scope, table.values.reshape(table.values.shape[::-1]).T)


#: From a BAYES table as the format reads it to the table that each tool meant.
DIALECTS: dict[str, Callable[[Table], Table]] = {
    "standard": lambda table: table,
    "agrum": _as_agrum,  # the first parent fastest
    "bn-pp": _as_bn_pp,  # the child first
    "pgmpy": _as_pgmpy,  # the first variable fastest
}


def is_conditional(table: Table, tolerance: float) -> bool:
    """Whether the table is a distribution of its last variable given the others."""
    return bool(table.scope) and row_sums(table.values)[1] <= tolerance


def is_one_each(tables: list[Table], tolerance: float) -> bool:
    """Whether each table is the conditional distribution of a different variable."""
    children = {table.scope[-1] for table in tables if table.scope}
    return len(children) == len(tables) and all(is_conditional(table, tolerance) for table in tables)


def standard_bayes(tables: list[Table], text: str, dialect: str | None) -> list[Table]:
    """The tables of a BAYES file as its writer meant them."""
    if dialect is not None:
        return [*map(DIALECTS[dialect], tables)]
    if _may_be_agrum(tables, text):
        raise FormatError(
            "each scope has a comment, as when aGrUM writes the parents in reverse, so the file is "
            'ambiguous; give dialect="agrum" or dialect="standard" (--dialect on the command line)'
        )
    layouts = ([*map(DIALECTS[name], tables)] for name in ("standard", "bn-pp", "pgmpy"))
    return next((layout for layout in layouts if is_one_each(layout, ROW_TOLERANCE)), tables)


def _may_be_agrum(tables: list[Table], text: str) -> bool:
    """Swapped parents leave the row sums intact. The only sign is comments that anyone might have written."""
    commented = {tuple(line.split()[1:]) for line in _COMMENTED_NUMBERS.findall(text, 0, text.rfind("#") + 1)}
    if not all(tuple(table.scope) in commented for table in tables):
        return False
    return not all(np.array_equal(table.values, _as_agrum(table).values, equal_nan=True) for table in tables)


def standard_markov(tables: list[Table], text: str, dialect: str | None) -> list[Table]:
    """The tables of a MARKOV file. aGrUM gives the true axes, fastest first, only in comments."""
    is_agrum = "# nbr Factors" in text if dialect is None else dialect == "agrum"
    if not is_agrum:
        return tables
    orders = [axes.replace(",", " ").split()[::-1] for axes in _AGRUM_AXES.findall(text)]
    if [*map(sorted, orders)] != [sorted(table.scope) for table in tables]:
        raise FormatError("aGrUM wrote this file, but the comments that give each table's axes are missing")
    return [
        Table(order, values.reshape([values.shape[scope.index(v)] for v in order]))
        for order, (scope, values) in zip(orders, tables, strict=True)
    ]
