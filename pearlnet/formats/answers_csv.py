"""Writing the answers to many cases as CSV, a batch at a time."""

from collections.abc import Iterable

import msgspec
import numpy as np

from ..api.batch import Batch
from .spreadsheet import csv_cells


def heading(batch: Batch, shown: Iterable[int]) -> str:
    """The first line, for the variables with the numbers ``shown``."""
    first_belief = len(batch.columns) - batch.beliefs.shape[1]
    beliefs = batch.columns[first_belief:]
    names = batch.columns[:first_belief] + [beliefs[state] for state in _states(batch, shown)]
    return ",".join(csv_cells(names)) + "\n"


def rows(batch: Batch, shown: Iterable[int]) -> str:
    """A line for each case. Numbers read back to the same bits; one that is not finite is left blank."""
    table = np.column_stack([batch.log_evidence, batch.beliefs[:, _states(batch, shown)]])
    # A JSON encoder spells doubles several times as fast as ``repr`` does. It gives [[1,2],[3,null]].
    numbers = msgspec.json.encode(table.tolist())[2:-2].replace(b"null", b"").decode().split("],[")
    lines = zip(*map(csv_cells, batch.carried.values()), batch.status, numbers, strict=True)
    return "\n".join(map(",".join, lines)) + "\n"


def _states(batch: Batch, shown: Iterable[int]) -> list[int]:
    at = batch.model.state_at
    return [state for v in shown for state in range(at[v], at[v + 1])]
