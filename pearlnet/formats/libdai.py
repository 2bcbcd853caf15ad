"""libDAI's factor graphs (.fg): sparse tables over numbered variables, first variable fastest."""

import math
import re

import numpy as np

from ..api.network import Network
from ..errors import FormatError
from .limits import Allowance, check_states
from .tokens import NumberStream
from .uai import add_factors, positions
from .uai_tables import Table

_COMMENT = re.compile(r"#[^\n]*+")


def read(text: str) -> Network:
    """The Markov network in a .fg file. Variables are named by their numbers."""
    stream = NumberStream(_COMMENT.sub("", text))
    allowance = Allowance()
    cards: dict[int, int] = {}
    count = stream.whole("the number of factors")
    tables = [_factor(stream, f"factor {f}", cards, allowance) for f in range(count)]
    if stream.left():
        raise FormatError(f"there are {stream.left()} more numbers after the last factor")
    net = Network()
    for v, card in sorted(cards.items()):
        net.add_variable(v, positions(card))
    add_factors(net, tables)
    return net


def _factor(stream: NumberStream, what: str, cards: dict[int, int], allowance: Allowance) -> Table:
    scope = stream.counted(f"the variables of {what}")
    shape = stream.wholes(len(scope), f"the sizes of {what}")
    if len(set(scope)) < len(scope):
        raise FormatError(f"{what} lists a variable twice")
    for v, card in zip(scope, shape, strict=True):
        check_states(v, card)
        if cards.setdefault(v, card) != card:
            raise FormatError(f"variable {v} has {card} states in {what}, but {cards[v]} before")
    allowance.take(what, shape)
    listed = stream.whole(f"the number of entries of {what}")
    places, weights = stream.take(2 * listed, what).reshape(listed, 2).T
    values = np.zeros(math.prod(shape))
    if not ((places >= 0) & (places < len(values)) & (places == places.round())).all():
        raise FormatError(f"{what}: each entry's index must be a whole number below {len(values)}")
    if len(np.unique(places)) < listed:
        raise FormatError(f"{what} gives an entry twice")
    values[places.astype(np.int64)] = weights
    return Table([*map(str, scope)], values.reshape(shape, order="F"))
