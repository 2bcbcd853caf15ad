"""Writing the answers to many cases as CSV, a batch at a time."""

from collections.abc import Iterable

import msgspec
import numpy as np

from ..api.batch import Batch
from .spreadsheet import csv_cells


def heading(batch: Batch, shown: Iterable[int]) -> str:
    """The first line, for the variables with the numbers ``shown``."""
    names = batch.columns
    front = len(batch.columns) - batch.beliefs.shape[1]
    return ",".join(csv_cells(names[:front] + [names[front + i] for i in _states(batch, shown)])) + "\n"


def rows(batch: Batch, shown: Iterable[int]) -> str:
    """A line for each case. Numbers read back to the same bits; one that is not finite is left blank."""
    # A JSON encoder spells doubles several times as fast as ``repr`` does.
    table = msgspec.json.encode(
        np.column_stack([batch.log_evidence, batch.beliefs[:, _states(batch, shown)]]).tolist()
    )
    numbers = table[2:-2].replace(b"null", b"").decode().split("],[")
    lines = zip(*map(csv_cells, batch.carried.values()), batch.status, numbers, strict=True)
    return "\n".join(map(",".join, lines)) + "\n"


def _states(batch: Batch, shown: Iterable[int]) -> list[int]:
    at = batch.model.state_at
    return [state for v in shown for state in range(at[v], at[v + 1])]
