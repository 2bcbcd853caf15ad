"""When a change makes a loop start afresh, rather than carry on from where its messages are.

A table with no zeros passes no zero on, so in most networks an old message simply fades. Otherwise it
may keep itself alive after its cause has gone, in one of two ways:

- Zeros that contradict each other give a message that is all zero, and so is every message made from it.
- A loop made wholly of tables with zeros can hand a zero round and round. It can also multiply the same
  evidence in on every lap, until a message is so near zero that no new evidence moves it by ``tol``.
"""

from dataclasses import replace
from enum import IntEnum
from weakref import WeakKeyDictionary

import numpy as np

from ..graphs.pearl_graph import PearlGraph
from ..model.frozen import Model
from ..model.variables import Gate
from ..numerics.arrays import Floats

#: An entry below this share of its table's largest counts as a zero, since the default ``tol`` overlooks it.
NEGLIGIBLE = 1e-8

#: A node that is given a table with zeros moves to this generation. That tells every other node, as it
#: forgets its older messages, that the network may now have a loop of such tables.
NEW_ZEROS = 2**32


class Zeros(IntEnum):
    """What a network's tables hold, from the most harmless."""

    NONE = 0
    SOME = 1
    ON_A_LOOP = 2  #: this is safe to assume of any network

    def call_for_a_new_generation(self, *, may_withdraw_a_zero: bool) -> bool:
        """Whether a loop must start afresh after a change."""
        return self == Zeros.ON_A_LOOP or (self == Zeros.SOME and may_withdraw_a_zero)

    def as_of(self, generation: int) -> "Zeros":
        """What a node that was told this at the start must assume in a later generation."""
        return Zeros.ON_A_LOOP if generation >= NEW_ZEROS else self


_KNOWN: WeakKeyDictionary[Model, Zeros] = WeakKeyDictionary()


def suspects_restarts(zeros: Zeros | None, generation: int) -> bool:
    """Whether a neighbour's restart begins a new generation. It may have lost the cause of a zero."""
    return zeros is not None and zeros.as_of(generation).call_for_a_new_generation(may_withdraw_a_zero=True)


def withdraws_a_zero(old: Floats, new: Floats) -> bool:
    """Whether new evidence allows a state that the old ruled out."""
    return bool(new[old == 0].any())


def zeros_in(model: Model) -> Zeros:
    """Look at every table of a network. The answer is kept, since each of its lone nodes asks."""
    if model not in _KNOWN:
        _KNOWN[model] = _look_at(model)
    return _KNOWN[model]


def _look_at(model: Model) -> Zeros:
    variables = {variable.name for variable in model.variables if has_zeros(variable.cpt)}
    factors = [factor for factor in model.factors if has_zeros(factor.table)]
    if not (variables or factors):
        return Zeros.NONE
    without_other_arcs = [
        variable if variable.name in variables else replace(variable, parents=(), cpt=None)
        for variable in model.variables
    ]
    has_a_loop = PearlGraph(Model(model.name, without_other_arcs, factors)).wiring.loops
    return Zeros.ON_A_LOOP if has_a_loop else Zeros.SOME


def has_zeros(table: Floats | Gate | None) -> bool:
    """Whether any entry is negligible. A gate is not written out; its entries are bounded from below."""
    if table is None:
        return False
    if not isinstance(table, Gate):
        return bool(table.item(table.argmin()) <= NEGLIGIBLE * table.item(table.argmax()))
    least = table.start()
    with np.errstate(under="ignore"):
        for cause in range(len(table.effects)):
            least = np.tensordot(least, table.step(cause), axes=1).min(axis=0)
    return bool(least.min() <= NEGLIGIBLE)
