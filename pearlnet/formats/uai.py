"""Reading the UAI competitions' model format: a stream of numbers, with no names."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from ..api.network import Network
from ..errors import FormatError
from ..model.tables import ROW_TOLERANCE, SMALL_TABLE, checked_together
from .draft import parents_first
from .limits import Allowance, check_states
from .tokens import NumberStream
from .uai_tables import Table, is_conditional, is_one_each, standard_bayes, standard_markov

_COMMENT = re.compile(r"#[^\n]*+")
_COMMENT_LINE = re.compile(r"^c\b[^\n]*+", re.MULTILINE)
_EXACT = 1e-12  # a MARKOV table may not be rescaled, so to count as conditional its rows must be this near 1


def read(text: str, dialect: str | None = None) -> Network:
    """The network in a .uai file."""
    kind, *rest = _without_comments(text).split(maxsplit=1) or [""]
    if kind.upper() not in ("BAYES", "MARKOV"):
        raise FormatError(f"a UAI file starts with BAYES or MARKOV, not {kind[:40]!r}")
    cards, tables = _parse(NumberStream("".join(rest)))
    with np.errstate(all="ignore"):  # a factor's rows may sum past the largest double
        if kind.upper() == "BAYES":
            return _build(cards, standard_bayes(tables, text, dialect), ROW_TOLERANCE)
        tables = standard_markov(tables, text, dialect)
        return _build(cards, tables, _EXACT if _is_bayesian(cards, tables) else None)


def _without_comments(text: str) -> str:
    text = _COMMENT.sub("", text) if "#" in text else text
    return _COMMENT_LINE.sub("", text) if "c" in text else text


def _parse(stream: NumberStream) -> tuple[list[int], list[Table]]:
    cards = stream.counted("the variables' sizes")
    allowance = Allowance()
    for v, card in enumerate(cards):
        check_states(v, card)
        allowance.take(f"variable {v}", [card])
    scopes = [stream.counted(f"the scope of table {t}") for t in range(stream.whole("the preamble"))]
    tables = []
    for t, scope in enumerate(scopes):
        if scope and max(scope) >= len(cards):
            raise FormatError(f"table {t} is over variable {max(scope)}, but there are only {len(cards)}")
        if len(set(scope)) < len(scope):
            raise FormatError(f"table {t} lists a variable twice")
        shape = [cards[v] for v in scope]
        allowance.take(f"table {t}", shape)
        size = stream.whole(f"the size of table {t}")
        if size != math.prod(shape):
            raise FormatError(f"table {t} needs {math.prod(shape)} numbers, but declares {size}")
        tables.append(Table([*map(str, scope)], stream.take(size, f"table {t}").reshape(shape)))
    if stream.left():
        raise FormatError(f"there are {stream.left()} more numbers after the last table")
    return cards, tables


def _is_bayesian(cards: list[int], tables: list[Table]) -> bool:
    if len(tables) != len(cards) or not is_one_each(tables, _EXACT):
        return False
    try:
        list(parents_first({scope[-1]: scope[:-1] for scope, _ in tables}))
    except FormatError:  # a cycle, which factors are free to form
        return False
    return True


def _build(cards: list[int], tables: list[Table], tolerance: float | None) -> Network:
    """Tables that are conditional to within ``tolerance`` go to their variables; the rest are factors."""
    own: dict[str, Table] = {}
    factors = []
    for table in tables:
        if tolerance and is_conditional(table, tolerance) and table.scope[-1] not in own:
            own[table.scope[-1]] = table
        else:
            factors.append(table)
    ready = checked_together({v: values for v, (_, values) in own.items() if values.size <= SMALL_TABLE})
    net = Network()
    states = cache(positions)
    for name in parents_first({v: own[v].scope[:-1] if v in own else () for v in positions(len(cards))}):
        if name in own:
            net.add(name, states(cards[int(name)]), own[name].scope[:-1], ready.get(name, own[name].values))
        else:
            net.add_variable(name, states(cards[int(name)]))
    add_factors(net, factors)
    return net


def add_factors(net: Network, tables: Iterable[Table]) -> None:
    """Add each table as a factor."""
    for scope, values in tables:
        if scope:
            net.add_factor(scope, values)
        elif len(net):  # a constant, which still counts towards the partition function
            first = net["0" if "0" in net else next(iter(net))]
            net.add_factor([first.name], np.full(len(first.states), values))


def positions(count: int) -> Sequence[str]:
    """The names that UAI gives to variables and states."""
    return [*map(str, range(count))]


def read_evidence(text: str) -> dict[str, str]:
    """The observations in an .evid file."""
    stream = NumberStream(_without_comments(text))
    values = stream.wholes(stream.left(), "the evidence")
    if len(values) % 2 == 0 and values[:1] == [1]:  # before 2014 the number of samples came first
        del values[0]
    if not values or len(values) != 1 + 2 * values[0]:
        raise FormatError(
            "expected one sample: a count, and then that many pairs of a variable and its state"
        )
    evidence: dict[str, str] = {}
    for variable, state in zip(map(str, values[1::2]), map(str, values[2::2]), strict=True):
        if evidence.setdefault(variable, state) != state:
            raise FormatError(f"variable {variable} is observed in two states")
    return evidence
