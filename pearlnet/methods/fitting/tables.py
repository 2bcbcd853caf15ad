"""The tables that a fit may change, laid end to end in one array."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...model.frozen import Model
from ...model.variables import Variable
from ...numerics.arrays import Floats, starts


class Tables:
    """The variables with a plain table. That of ``fitted[i]`` has the cells ``at[i]:at[i + 1]``."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.fitted = [
            v for v, variable in enumerate(model.variables) if isinstance(variable.cpt, np.ndarray)
        ]
        tables = [model.variables[v].table() for v in self.fitted]
        self.given: Floats = np.concatenate(tables, axis=None)  #: the network's own
        self.sizes = np.array([table.size for table in tables], np.int64)
        self.at = starts(self.sizes)
        cards = np.array([table.shape[-1] for table in tables], np.int64)
        self._widths = np.repeat(cards, self.sizes // cards)
        self._row_at = starts(self._widths)[:-1]

    def row_totals(self, cells: Floats) -> Floats:
        """For each cell, the sum of its row."""
        return np.repeat(np.add.reduceat(cells, self._row_at), self._widths)

    def normalised(self, counts: Floats, otherwise: Floats) -> Floats:
        """Each row of the counts as a distribution. An empty row is taken from ``otherwise``."""
        totals = self.row_totals(counts)
        return np.divide(counts, totals, out=otherwise.copy(), where=totals > 0)

    def split(self, cells: NDArray[Any]) -> Iterator[tuple[Variable, NDArray[Any]]]:
        """Each variable with its cells, shaped (*parents, child)."""
        for i, v in enumerate(self.fitted):
            variable = self.model.variables[v]
            yield variable, cells[self.at[i] : self.at[i + 1]].reshape(variable.table().shape)
