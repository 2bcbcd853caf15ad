"""Where a mode may hide behind one large table or gate.

Such a family has too many entries for the chains to visit or the scouts to sample, and one entry can
outweigh all the others: an AND that is observed to be true has a single one. But its numbers can be read.
A *peak* is a joint state of the family that is heavy under some guess at what the rest of the network
says of its variables, or that its own numbers make hard to leave.
"""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from ...model.variables import Gate
from ...numerics.arrays import Floats, Ints
from ...numerics.packing import logs_of
from .chains import Chains

_FEW_ENTRIES = 16  # the scouts' sample of rare entries covers a table of no more
_FEW_VISITS = 20
_MOST_OUTCOMES = 8  # of a gate's child, rarest first
_TIE_BREAK = 1e-3  # the beliefs' weight in a guess that is otherwise uniform
_LEAST_LOG = -700.0  # a guess rules out no open state

Peak = dict[int, int]  #: a state for each variable of a family
_Guess = list[Floats]  # for each variable of a family, the log of a weight for each state


def peaks(chains: Chains, tally: Floats, beliefs: Floats, states: Ints) -> Iterator[Peak]:
    """The peaks of every large family, largest first. ``states`` is where some chain ended."""
    model = chains.model
    at = model.state_at
    choices = np.bincount(chains.owner, chains.open).astype(int).tolist()
    sizes = [math.prod(choices[v] for v in scope) for scope in model.scopes]
    closed = np.where(chains.open, 0.0, -np.inf)
    believed = np.maximum(logs_of(beliefs), _LEAST_LOG) + closed
    words = _Words(chains, states)
    for f in sorted(range(len(sizes)), key=lambda f: -sizes[f]):
        scope = model.scopes[f]
        free = [v for v in scope if choices[v] > 1]
        if len(free) < 2 or (sizes[f] <= _FEW_ENTRIES and f not in model.gates):
            continue
        as_believed = [believed[at[v] : at[v + 1]] for v in scope]
        as_told = [words.without(f, v) + closed[at[v] : at[v + 1]] for v in scope]
        uniform = [_TIE_BREAK * logs for logs in as_believed]
        if f in model.gates:
            found = _of_gate(model.gates[f], [as_believed, as_told], uniform, chains.rng)
        else:
            visits = tally[len(chains.owner) :][slice(*model.families.table_at[f : f + 2])]
            found = _of_table(_table(chains, f), visits, [as_believed, as_told, uniform])
        for peak in dict.fromkeys(found):
            yield {v: x for v, x in zip(scope, peak, strict=True) if choices[v] > 1}


class _Words:
    """What the evidence and each table say of a variable, while all the others are in these ``states``."""

    def __init__(self, chains: Chains, states: Ints) -> None:
        self._chains = chains
        self._states = states
        self._totals: dict[int, Floats] = {}

    def without(self, family: int, v: int) -> Floats:
        """The log of the product of all but one family's word."""
        model = self._chains.model
        if v not in self._totals:
            evidence = logs_of(self._chains.weights[model.state_at[v] : model.state_at[v + 1]])
            self._totals[v] = sum((self._word(f, v) for f in (v, *model.children[v])), evidence)
        return self._totals[v] - self._word(family, v)

    def _word(self, f: int, v: int) -> Floats:
        model = self._chains.model
        if f in model.gates:
            return np.zeros(model.cards[v])
        line = tuple(slice(None) if other == v else self._states[other] for other in model.scopes[f])
        return np.maximum(logs_of(_table(self._chains, f)[line]), _LEAST_LOG)


def _table(chains: Chains, f: int) -> Floats:
    model = chains.model
    entries = model.families.tables[slice(*model.families.table_at[f : f + 2])]
    return entries.reshape([model.cards[v] for v in model.scopes[f]])


def _of_table(table: Floats, visits: Floats, guesses: list[_Guess]) -> Iterator[tuple[int, ...]]:
    """Of the entries that were seldom visited: the heaviest under each guess, and the hardest to leave."""
    table = table * reduce(np.logical_and.outer, map(np.isfinite, guesses[0]))
    unseen = (visits < _FEW_VISITS).reshape(table.shape) & (table > 0)
    if not unseen.any():
        return

    def best(scores: Floats) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(np.where(unseen, scores, -np.inf).argmax(), table.shape)))

    logs = logs_of(table)
    for guess in guesses:
        yield best(logs + reduce(np.add.outer, guess))
    staying = np.zeros(table.shape)  # the log of the chance that a sweep leaves the entry as it is
    for axis in range(table.ndim):
        line = table.sum(axis, keepdims=True)
        staying += logs - logs_of(np.where(line > 0, line, 1.0))
    yield best(staying)


def _of_gate(
    gate: Gate, guesses: list[_Guess], uniform: _Guess, rng: np.random.Generator
) -> Iterator[tuple[int, ...]]:
    """For each outcome: causes drawn given it under each guess, and the causes that make it likeliest."""
    outcomes = [y for y in np.argsort(uniform[-1]).tolist() if uniform[-1][y] > -np.inf][:_MOST_OUTCOMES]
    for guess in guesses:
        yield from _causes(gate, guess, outcomes, rng)
    yield from _causes(gate, uniform, outcomes, None)


def _causes(
    gate: Gate, guess: _Guess, outcomes: list[int], rng: np.random.Generator | None
) -> Iterator[tuple[int, ...]]:
    """Fold the causes forwards, then go back and draw each one or, with no ``rng``, take the best."""
    add = np.logaddexp if rng else np.maximum

    def choose(logs: Floats) -> int:
        return int((logs + rng.gumbel(size=logs.shape) if rng else logs).argmax())

    weighed = [logs_of(effect) + logs[:, None] for effect, logs in zip(gate.effects, guess, strict=False)]
    effects = [add.reduce(by_cause) for by_cause in weighed]
    folds = [logs_of(gate.start())]
    for i, effect in enumerate(effects):
        fold = np.full(len(effect), -np.inf)
        add.at(fold, gate.joining(i), np.add.outer(folds[-1], effect))
        folds.append(fold)
    for outcome in outcomes:
        if folds[-1][outcome] == -np.inf:
            continue
        backwards = [outcome]
        after = outcome
        for i in reversed(range(len(effects))):
            ways = np.where(gate.joining(i) == after, np.add.outer(folds[i], effects[i]), -np.inf)
            after, effect_state = divmod(choose(ways), len(ways))
            backwards.append(choose(weighed[i][:, effect_state]))
        yield tuple(reversed(backwards))
