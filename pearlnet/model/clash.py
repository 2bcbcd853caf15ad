"""Saying why evidence is impossible: a smallest set of observations that cannot all hold.

Only the zeros of the tables matter, so one search serves every method. It starts from all the observations,
and each stage leaves a set that is known to clash, so it can stop whenever its steps run out.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import ImpossibleEvidence, listing, printable
from .evidence import Findings, weights_of
from .frozen import Model
from .separation import relevant
from .support import GaveUp, NoState, Support, bits

_STEPS = 6e6  # a second or two
_MOST_NAMED = 40


def impossible(model: Model, findings: Findings) -> ImpossibleEvidence:
    """The error for these findings. The search waits until it is read, so catching it costs nothing."""
    return ImpossibleEvidence(_Reason(model, dict(findings)))


class _Reason:
    """Prints and pickles as its sentence."""

    def __init__(self, model: Model, findings: Findings) -> None:
        self._model = model
        self._findings = findings

    def __str__(self) -> str:
        return self._sentence

    def __repr__(self) -> str:
        return repr(self._sentence)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self._sentence,)

    @cached_property
    def _sentence(self) -> str:
        clash = _Search(self._model, self._findings).run()
        if clash is None:
            return "the evidence seems impossible, but only to nodes whose messages were lost or wrong"
        named = [self._spelt(v) for v in sorted(clash)]
        if not named:
            reason = "the network's factors leave no possible state, whatever is observed"
        elif len(named) == 1:
            reason = f"{named[0]} has probability zero"
        elif len(named) == 2:
            reason = f"{' and '.join(named)} cannot both hold"
        else:
            last = named[-1] if len(named) <= _MOST_NAMED else f"{len(named) - _MOST_NAMED + 1:,} more"
            reason = f"{', '.join(named[:-1][: _MOST_NAMED - 1])} and {last} cannot all hold"
        return printable(f"the evidence is impossible: {reason}")

    def _spelt(self, v: int) -> str:
        variable = self._model.variables[v]
        allowed = np.flatnonzero(weights_of(self._findings[v], len(variable.states)))
        states = listing(variable.states[x] for x in allowed)
        return f"{variable.name}={states}" if len(allowed) == 1 else f"{variable.name} in {{{states}}}"


class _Search:
    def __init__(self, model: Model, findings: Findings) -> None:
        self._model = model
        allowed = {v: weights_of(findings[v], model.cards[v]) > 0 for v in sorted(findings)}
        self._wishes = {v: bits(states) for v, states in allowed.items() if not states.all()}
        self._clash = list(self._wishes)
        #: Sets of observations without which the rest can hold. Every clash has one from each.
        self._remedies: list[set[int]] = []

    def run(self) -> list[int] | None:
        """The variables of the smallest clash that is found; None if the evidence is possible after all."""
        model = self._model
        with suppress(GaveUp):
            try:
                families = relevant(model, self._wishes)
                self._support = Support(model, np.ones(model.state_at[-1]), families, _STEPS)
                self._clash = [v for v in self._wishes if self._support.is_constrained(v)]
                self._pare_down(plainly=True)
                if not self._pare_down(plainly=False):
                    return None
                self._seek_smaller()
            except NoState:
                return []
        return self._clash

    def _refused(self, order: Iterable[int], *, plainly: bool = False) -> list[int]:
        return self._support.refused({v: self._wishes[v] for v in order}, plainly=plainly)

    def _pare_down(self, *, plainly: bool) -> bool:
        """Leave only observations that the clash needs. Returns whether there is a clash.

        The first to be refused is needed, and those after it are not. It goes to the front, and so on.
        """
        needed = 0
        while refused := self._refused(self._clash, plainly=plainly):
            place = self._clash.index(refused[0])
            self._clash = [refused[0], *self._clash[:place]]
            needed += 1
            if needed >= len(self._clash):
                return True
        return False

    def _seek_smaller(self) -> None:
        """Try every way to take one observation from each remedy, fewest first, until one clashes."""
        level = [frozenset[int]()]
        for _ in range(len(self._clash)):
            larger = dict[frozenset[int], None]()
            for chosen in level:
                remedy = self._remedy_without(chosen)
                if remedy is None:
                    self._clash = list(chosen)
                    return
                self._support.spend(len(self._remedies) + len(remedy) * (1 + len(chosen)))
                larger |= dict.fromkeys(chosen | {v} for v in sorted(remedy))
            level = list(larger)

    def _remedy_without(self, chosen: frozenset[int]) -> set[int] | None:
        """None if there is none, because the chosen observations clash."""
        if known := [remedy for remedy in self._remedies if remedy.isdisjoint(chosen)]:
            return min(known, key=len)
        remedy = set(self._refused([*chosen, *self._wishes]))
        self._remedies.append(remedy)
        return remedy if remedy.isdisjoint(chosen) else None
