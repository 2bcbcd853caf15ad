"""Finding joint states that have some probability, from which a Gibbs chain can start.

The zeros in the tables are constraints. The search backtracks, keeps them arc-consistent, and
restarts with the variables of the most troublesome tables first. Sets are the bits of an int.
"""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from ...answer import impossible_at
from ...model.frozen import Model
from ...numerics.arrays import Floats, Ints

_PATIENCE = [int(20 * 1.5**restart) for restart in range(14)]  # dead ends in each attempt

Flags = NDArray[np.bool_]
_Rows = list[list[int]]  # by variable of a table and then state: the non-zero entries that have it


class Support:
    """The possible joint states, given the evidence's ``weights``. Raises on finding that there is none."""

    def __init__(self, model: Model, weights: Floats) -> None:
        self._model = model
        families = model.chained
        at = model.state_at
        cards = families.cards.tolist()
        self._domains = [_bits(weights[at[v] : at[v + 1]] > 0) for v in range(len(model.variables))]
        self._domains += [(1 << card) - 1 for card in cards[len(model.variables) :]]
        self._constraints: dict[int, tuple[list[int], _Rows]] = {}
        self._watching: list[list[int]] = [[] for _ in cards]
        with_zeros = np.minimum.reduceat(families.tables, families.table_at[:-1]) == 0 if cards else []
        for f in np.flatnonzero(with_zeros).tolist():
            scope = families.scope[families.scope_at[f] : families.scope_at[f + 1]].tolist()
            table = families.tables[families.table_at[f] : families.table_at[f + 1]]
            self._constraints[f] = scope, _rows(table.reshape([cards[v] for v in scope] or [1]))
            for v in scope:
                self._watching[v].append(f)
        self._trouble = [0] * len(cards)
        self._culprit = 0
        self._trail: list[tuple[int, int]] = []  # (variable, its domain before)
        if not self._propagate(self._constraints):
            raise impossible_at(model.family_name(self._culprit))
        self._trail.clear()

    def open_states(self) -> Flags:
        """For each state of the model, whether it is not plainly impossible."""
        cards = enumerate(self._model.cards)
        return np.array([self._domains[v] >> x & 1 for v, card in cards for x in range(card)], bool)

    def find(self, rng: np.random.Generator, wishes: Mapping[int, int]) -> Ints | None:
        """A possible state, drawn with no regard to its probability; None if the search gives up.

        Each wished-for state is taken unless it is impossible along with the wishes granted before it.
        """
        for patience in _PATIENCE:
            by_trouble = sorted(range(len(self._domains)), key=lambda v: -self._trouble[v])
            found = self._descend([*wishes, *by_trouble], wishes, rng, patience)
            states = [domain.bit_length() - 1 for domain in self._domains[: len(self._model.variables)]]
            self._undo(0)
            if found:
                return np.array(states, np.int64)
        return None

    def _descend(
        self, order: list[int], wishes: Mapping[int, int], rng: np.random.Generator, patience: int
    ) -> bool:
        domains = self._domains
        position = 0
        decisions: list[
            tuple[int, int, int]
        ] = []  # (position in the order, the state's bit, length of the trail)
        while position < len(order):
            v = order[position]
            if domains[v].bit_count() == 1:
                position += 1
                continue
            states = [x for x in range(domains[v].bit_length()) if domains[v] >> x & 1]
            bit = 1 << (wishes[v] if wishes.get(v) in states else states[int(rng.random() * len(states))])
            decisions.append((position, bit, len(self._trail)))
            while not self._narrow(order[position], bit):
                if not decisions:
                    raise impossible_at(self._model.family_name(self._culprit))
                if (patience := patience - 1) < 0:
                    return False
                position, bit, length = decisions.pop()
                self._undo(length)
                bit = ~bit
        return True

    def _narrow(self, v: int, allowed: int) -> bool:
        self._trail.append((v, self._domains[v]))
        self._domains[v] &= allowed
        return self._propagate(self._watching[v])

    def _undo(self, length: int) -> None:
        while len(self._trail) > length:
            v, self._domains[v] = self._trail.pop()

    def _propagate(self, changed: Iterable[int]) -> bool:
        """Drop the states that no entry of some table supports. False if a table is left with none."""
        domains = self._domains
        waiting = dict.fromkeys(changed)
        while waiting:
            f, _ = waiting.popitem()
            scope, rows = self._constraints[f]
            alive = -1 if scope else 0
            for v, by_state in zip(scope, rows, strict=False):
                alive &= sum(entries for x, entries in enumerate(by_state) if domains[v] >> x & 1)
            if not alive:
                self._culprit = f
                for v in scope:
                    self._trouble[v] += 1
                return False
            for v, by_state in zip(scope, rows, strict=True):
                supported = sum(1 << x for x, entries in enumerate(by_state) if entries & alive)
                if supported != domains[v]:
                    self._trail.append((v, domains[v]))
                    domains[v] = supported
                    waiting |= {other: None for other in self._watching[v] if other != f}
        return True


def _rows(table: Floats) -> _Rows:
    states = np.nonzero(table)
    return [
        [_bits(column == x) for x in range(card)] for column, card in zip(states, table.shape, strict=True)
    ]


def _bits(members: Flags) -> int:
    return int.from_bytes(np.packbits(members, bitorder="little").tobytes(), "little")
