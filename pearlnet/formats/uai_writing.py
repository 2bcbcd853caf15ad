"""Writing UAI models and marginals. Variables and states are known by position alone."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain

import numpy as np

from ..api.network import Network
from .tokens import spell_rows
from .uai import positions


def write(net: Network) -> Iterator[str]:
    """The lines of a .uai file. Gates are written out as tables."""
    number = {name: v for v, name in enumerate(_in_order(net.variables))}
    order = {name: _state_order(net[name].states) for name in number}
    variables = [net[name] for name in number if net[name].cpt is not None]
    scopes = [(*variable.parents, variable.name) for variable in variables]
    scopes += [factor.variables for factor in net.factors.values()]
    yield "BAYES" if net.freeze().is_bayesian else "MARKOV"
    yield str(len(number))
    yield " ".join(str(len(states)) for states in order.values())
    yield str(len(scopes))
    for scope in scopes:
        yield " ".join(map(str, [len(scope), *(number[name] for name in scope)]))
    tables = chain((variable.table() for variable in variables), (f.table for f in net.factors.values()))
    for scope, table in zip(scopes, tables, strict=True):
        yield f"\n{table.size}"
        yield from spell_rows(np.atleast_1d(table[np.ix_(*(order[name] for name in scope))]))


def write_marginals(beliefs: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    """The lines of a .MAR file."""
    fields = [str(len(beliefs))]
    for name in _in_order(beliefs):
        belief = beliefs[name]
        fields += [str(len(belief)), *(repr(float(belief[state])) for state in _in_order(belief))]
    yield "MAR"
    yield " ".join(fields)


def _in_order(names: Collection[str]) -> Collection[str]:
    """Names that are positions already keep those positions; any others keep their order."""
    numbered = positions(len(names))
    return numbered if set(numbered) == set(names) else names


def _state_order(states: Collection[str]) -> list[int]:
    position = {state: i for i, state in enumerate(states)}
    return [position[state] for state in _in_order(states)]
