"""Two families of networks that are built from a few tables: naive Bayes and hidden Markov models.

A table given by labels names its own states. Given as an array, its states are 0, 1, 2 and so on.
"""

from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

from ..api.network import Network
from ..errors import ModelError
from ..model.labels import Label, spell
from ..model.tables import Table


def naive_bayes(name: Label, prior: Table, features: Mapping[Any, Table]) -> Network:
    """A class variable ``name`` with one child for each of ``features``, which gives P(feature | class).

    >>> naive_bayes("Mail", {"spam": 0.4, "ham": 0.6},
    ...             {"Offer": {"spam": {"yes": 0.7, "no": 0.3}, "ham": {"yes": 0.1, "no": 0.9}}})
    <Network 'naive Bayes': 2 variables, 1 arcs>
    """
    if not isinstance(features, Mapping):
        raise ModelError(f"features must map each feature's name to its table, not be {features!r:.60}")
    net = Network("naive Bayes")
    net.add(name, _states(name, [prior]), cpt=prior)
    for feature, table in features.items():
        net.add(feature, _states(feature, table), [name], table)
    return net


def hidden_markov_model(
    steps: int, initial: Table, transition: Table, emission: Table, *, hidden: str = "X", observed: str = "Y"
) -> Network:
    """The chain X0 → X1 → ... of ``steps`` hidden variables, each Xt with an observable child Yt.

    ``initial`` is P(X0), ``transition`` is P(Xt | Xt-1) and ``emission`` is P(Yt | Xt).
    """
    if not isinstance(steps, Integral) or isinstance(steps, bool) or steps < 1:
        raise ModelError(f"steps must be a whole number from 1, not {steps!r}")
    later = list(transition) if isinstance(transition, Mapping) else []  # a state may be impossible at first
    states = list(dict.fromkeys([*_states("initial", [initial]), *map(spell, later)]))
    symbols = _states("emission", emission)

    checked = Network()  # each table once, and under the name by which the user knows it
    checked.add("initial", states, cpt=initial)
    checked.add("transition", states, ["initial"], transition)
    checked.add("emission", symbols, ["initial"], emission)
    initial, transition, emission = (variable.table() for variable in checked.variables.values())

    net = Network("hidden Markov model")
    for t in range(steps):
        net.add(f"{hidden}{t}", states, [f"{hidden}{t - 1}"] if t else [], transition if t else initial)
        net.add(f"{observed}{t}", symbols, [f"{hidden}{t}"], emission)
    return net


def _states(name: Label, rows: Any) -> list[str]:
    """The states that the rows of a table range over."""
    listed = (
        list(rows.values() if isinstance(rows, Mapping) else rows) if isinstance(rows, Collection) else []
    )
    if not listed or not all(isinstance(row, Collection) and not isinstance(row, str) for row in listed):
        raise ModelError(f"{name}: expected distributions, by label or as lists, not {rows!r:.60}")
    labelled = [spell(label) for row in listed if isinstance(row, Mapping) for label in row]
    return list(dict.fromkeys(labelled)) or [str(i) for i in range(len(listed[0]))]
