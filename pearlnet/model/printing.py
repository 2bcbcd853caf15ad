"""A variable's table as text, with every row and column labelled."""

import math
from collections.abc import Callable, Sequence
from itertools import islice, product

from ..numerics.arrays import Floats
from ..system.columns import columns

_MOST_ROWS = 32
_MOST_STATES = 12


def labelled_table(
    title: str,
    states: Sequence[str],
    parents: dict[str, Sequence[str]],
    row_of: Callable[[tuple[int, ...]], Floats],
) -> str:
    """A row for each joint state of the parents, last fastest. Only the rows shown are asked for."""
    hidden = len(states) - _MOST_STATES
    rows = [
        [title],
        [*parents, "|", *states[:_MOST_STATES], *([f"and {hidden:,} more"] if hidden > 0 else [])],
    ]
    for case in islice(product(*(range(len(labels)) for labels in parents.values())), _MOST_ROWS):
        given = [labels[state] for labels, state in zip(parents.values(), case, strict=True)]
        rows.append([*given, "|", *(f"{chance:.10g}" for chance in row_of(case)[:_MOST_STATES])])
    if math.prod(map(len, parents.values())) > _MOST_ROWS:
        rows.append([f"... the first {_MOST_ROWS} rows; table() has them all"])
    return "\n".join(columns(rows))
