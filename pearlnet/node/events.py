"""What a node's task is woken by."""

from typing import NamedTuple

import msgspec
import numpy as np

from ..graphs.graph import Vertex
from ..numerics.arrays import Floats
from ..numerics.packing import unpack
from . import local
from .message import Message

START = "start"  #: always the first event, also after a restart
MAIL = "mail"  #: messages have arrived
TURN = "turn"  #: a schedule asks the node to send to its ``receivers``
TIMER = "timer"  #: the program asked to be woken, or the node is pending
EVIDENCE = "evidence"  #: the ``evidence`` of some of the node's variables has changed
TABLE = "table"  #: a ``table`` of the node has been replaced
FORGET = "forget"  #: the ``neighbour`` is taken for dead, and the node is to carry on without it
RESET = "reset"  #: a schedule asks the node to forget its messages, and to begin a new ``generation``


class NewTable(NamedTuple):
    """A table that has been replaced."""

    name: str  #: of its variable or factor
    vertex: Vertex  #: the node's, with that table in it
    has_zeros: bool

    @property
    def cpt(self) -> Floats:
        """What ``node.cpt`` becomes."""
        return local.cpt(self.vertex)


class Event(msgspec.Struct, frozen=True, gc=False):
    """Something that has happened to a node. It is only data; ``Node.handle`` acts on it."""

    kind: str
    time: int  #: in ticks
    messages: tuple[Message, ...] = ()  #: the mail that has arrived since the last event, of whatever kind
    receivers: tuple[str, ...] = ()
    packed_evidence: tuple[tuple[str, bytes], ...] = ()  #: each variable, with its weights as they are stored
    generation: int = 0
    table: NewTable | None = None
    neighbour: str | None = None

    @property
    def evidence(self) -> dict[str, Floats]:
        """The new weight of each state, by the name of the variable. A retraction gives weights of 1."""
        return {name: unpack(np.frombuffer(weights)) for name, weights in self.packed_evidence}
