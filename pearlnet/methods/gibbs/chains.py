"""What all the Gibbs chains of one query share."""

from collections.abc import Sequence

import numpy as np

from ...model.evidence import Findings, all_weights
from ...model.frozen import Model
from ...model.support import Support
from ...numerics.arrays import Floats, Ints
from .sweeps import Sweeper


class Chains:
    """The evidence, the states that it leaves open, and one stream of random numbers."""

    def __init__(self, model: Model, sweeper: Sweeper, findings: Findings, seed: int) -> None:
        self.model = model
        self._sweeper = sweeper
        self.rng = np.random.default_rng(seed)
        self.weights = all_weights(model, findings)[0]
        self.support = Support(model, self.weights)
        self.owner = np.repeat(np.arange(len(model.variables)), model.cards)  #: by state: its variable
        self.open = self.support.open_states()
        undecided = np.bincount(self.owner, self.open) > 1
        self.free = np.flatnonzero(undecided)
        self.varies = self.open & undecided[self.owner]  #: by state

    def sweep(self, states: Ints, sweeps: int, *, held: Sequence[int] = ()) -> Floats:
        """Move one chain on, except for the ``held`` variables, and return the tally of ``Sweeper.run``."""
        free = np.setdiff1d(self.free, held) if held else self.free
        tally = np.zeros(len(self.owner) + len(self.model.families.tables))
        self._sweeper.run(states, free, self.weights, sweeps, self.rng, tally)
        return tally
