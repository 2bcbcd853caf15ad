"""What is measured after every round, if ``track`` or ``reference`` asks for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import OptionError
from ..model.evidence import Findings
from ..model.frozen import Model
from ..model.labelled import in_order, labels_of
from ..model.tables import ROW_TOLERANCE
from ..numerics.arrays import Floats
from ..numerics.packing import unpack
from ..options import Settings
from .snapshot import Snapshot


def hellinger(model: Model, beliefs: Floats, others: Floats) -> Floats:
    """By variable: the Hellinger distance, from 0 to 1, between two numbers for each state of the model."""
    squares = (np.sqrt(beliefs) - np.sqrt(others)) ** 2
    distances: Floats = np.sqrt(np.add.reduceat(squares, np.array(model.state_at[:-1], np.int64)) / 2)
    return distances


def flat_beliefs(model: Model, reference: Mapping[Any, Any]) -> Floats:
    """A number for each state of the model, from beliefs by name; NaN for a variable that is left out."""
    flat = np.full(model.state_at[-1], np.nan)
    for name, belief in reference.items():
        v = model.number(name)
        variable = model.variables[v]
        if labels_of(belief) is not None:
            belief = in_order("reference", [variable], belief, missing=0.0)
        elif isinstance(belief, Mapping):
            by_position = {variable.index(state): chance for state, chance in belief.items()}
            belief = [by_position.get(i, 0.0) for i in range(model.cards[v])]
        try:
            chances = np.array(belief, np.float64)
        except (TypeError, ValueError):
            chances = np.empty(0)
        fits = chances.shape == (model.cards[v],) and chances.min() >= 0
        if not (fits and abs(chances.sum() - 1) <= ROW_TOLERANCE):
            raise OptionError(
                f"reference: {variable.name} needs {model.cards[v]} probabilities that sum to 1, "
                f"not {belief!r}"
            )
        flat[model.state_at[v] : model.state_at[v + 1]] = chances / chances.sum()
    return flat


class Score:
    """The mean Hellinger distance from a reference, over its variables whose state was not observed."""

    def __init__(self, model: Model, reference: Mapping[Any, Any], findings: Findings) -> None:
        self._model = model
        self._reference = flat_beliefs(model, reference)
        self._scored = ~np.isnan(self._reference[model.state_at[:-1]])
        self._scored[[v for v, finding in findings.items() if isinstance(finding, int)]] = False

    def of(self, beliefs: Floats) -> float:
        distances = hellinger(self._model, beliefs, self._reference)[self._scored]
        return float(distances.mean()) if len(distances) else 0.0


class Tracker:
    """The Bethe free energy of each round and, given a reference, its error."""

    def __init__(self, model: Model, settings: Settings, findings: Findings) -> None:
        self.free_energies: list[float] = []
        self.errors: list[float] = []
        self._findings = findings
        self._track = settings.track
        self._score = None if settings.reference is None else Score(model, settings.reference, findings)

    def note(self, snapshot: Snapshot) -> None:
        """Measure the inboxes at the end of a round."""
        if self._track:
            self.free_energies.append(-snapshot.log_evidence(self._findings))
        if self._score:
            self.errors.append(self._score.of(unpack(snapshot.beliefs)))
