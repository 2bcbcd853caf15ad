"""The last message to and from each neighbour, and the rule for which of two messages counts.

A message is state, not an event. On each edge the latest ``(epoch, sequence)`` wins, so duplicates and
late arrivals do no harm. On a loop, a zero can keep itself alive after its cause has gone. A node
then begins a new *generation*, and every node that hears of it forgets all older messages.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import MessageError
from ..graphs.graph import Vertex
from ..numerics.arrays import Floats
from ..numerics.cells import Cells
from ..rules.spec import AT, FIRST_CHILD, FIRST_PARENT, SLOTS
from .message import LAMBDA, PI, Message

DOUBLE = 8  # bytes
UNKNOWN = -1  # as a neighbour's epoch


class Port:
    """This node's end of one edge."""

    __slots__ = ("epoch", "heard", "kind", "neighbour", "said", "slot", "span")

    def __init__(self, neighbour: str, kind: str, slot: int, span: slice) -> None:
        self.neighbour = neighbour
        self.kind = kind  #: of what is sent: π to a child, λ to a parent
        self.slot = slot
        self.span = span  #: its bytes within ``Mailbox.inbox``, and within ``Mailbox.sent``
        self.heard: Message | None = None
        self.said: Message | None = None
        self.epoch = UNKNOWN  #: the highest that the neighbour has been seen to have


class Mailbox:
    """A node's messages, both as objects and as the one array of ``cells`` that the kernel works on.

    The array holds the ``inbox`` (evidence and what was heard), then what was ``sent``, then the latest
    ``changes`` of each slot, and then the memory of adaptive damping, if there is any.
    """

    __slots__ = (
        "cells",
        "changes",
        "epoch",
        "generation",
        "has_news",
        "in_order",
        "inbox",
        "name",
        "ports",
        "revision",
        "sent",
        "sequence",
        "spoken",
        "suspects_restarts",
        "unheard",
    )

    def __init__(self, vertex: Vertex, *, adaptive: bool, suspects_restarts: bool) -> None:
        spec = vertex.spec.data
        slots = spec[SLOTS]
        first_parent = spec[FIRST_PARENT]
        size = spec[AT + slots]
        damping_memory = 2 * size if adaptive else 0
        self.name = vertex.name
        self.cells = np.zeros(2 * size + slots + damping_memory)
        doubles = self.cells.data
        raw = doubles.cast("B")
        self.inbox = raw[: DOUBLE * size]
        self.sent = raw[DOUBLE * size : 2 * DOUBLE * size]
        self.changes: Cells = doubles[2 * size : 2 * size + slots]

        self.ports: dict[str, Port] = {}
        for slot, neighbour in enumerate(vertex.neighbours, spec[FIRST_CHILD]):
            span = slice(DOUBLE * spec[AT + slot], DOUBLE * spec[AT + slot + 1])
            self.ports[neighbour] = Port(neighbour, PI if slot < first_parent else LAMBDA, slot, span)
        self.in_order = list(self.ports.values())

        #: Whether a neighbour's restart begins a new generation. It may have lost the cause of a zero.
        self.suspects_restarts = suspects_restarts
        self.unheard = len(self.in_order)
        self.has_news = True  #: whether the node may have something to say
        self.spoken = 0  #: messages sent in this generation and revision
        self.epoch = self.sequence = self.generation = self.revision = 0

    @property
    def damping_memory(self) -> Floats:
        """What adaptive damping has learnt."""
        return self.cells[2 * len(self.inbox) // DOUBLE + len(self.changes) :]

    def store(self, messages: Iterable[Message]) -> None:
        """Keep each message that is later than the last from its sender."""
        for message in messages:
            port = self.ports[message.sender]
            last = port.heard
            if (
                last is None
                or message.epoch != last.epoch
                or message.generation != last.generation
                or message.revision != last.revision
            ):
                if not self._catch_up_with(message, port):
                    continue
            elif message.sequence <= last.sequence:
                continue
            self.inbox[port.span] = message.data
            port.heard = message
            self.has_news = True

    def post(self, ports: Sequence[Port]) -> list[Message]:
        """A new version of the message on each of these ports, from what the kernel left in ``sent``."""
        self.sequence += 1
        messages = []
        for port in ports:
            port.said = message = Message(
                self.name,
                port.neighbour,
                port.kind,
                self.sent[port.span].tobytes(),
                self.epoch,
                self.sequence,
                self.generation,
                self.revision,
                self.changes[port.slot],
            )
            messages.append(message)
        return messages

    def recall(self, message: Message) -> None:
        """Go on as if this were the last thing said to its receiver."""
        port = self.ports[message.receiver]
        port.said = message
        self.sent[port.span] = message.data

    def forget(self, generation: int) -> None:
        """Drop every message, keep the evidence, and go on in this generation."""
        self.cells[len(self.inbox) // DOUBLE :] = 0.0
        for port in self.in_order:
            states = len(self.inbox[port.span]) // DOUBLE
            self.inbox[port.span] = self.sent[port.span] = np.full(states, 1.0 / states).tobytes()
            port.heard = port.said = None
        self.generation = generation
        self.unheard = len(self.in_order)
        self.has_news = True
        self.spoken = 0

    def revise(self, revision: int) -> None:
        """Note that evidence has changed somewhere, which gives the node all its rounds again."""
        self.revision = revision
        self.spoken = 0

    def check(self, message: Message, *, outgoing: Port | None = None) -> None:
        """Raise ``MessageError`` unless a message fits an edge into this node, or this port out of it."""
        if not isinstance(message, Message):
            advice = "Message.from_values" if outgoing else "Message.from_bytes"
            raise MessageError(f"{self.name} takes a Message, not {message!r:.60}; see {advice}")
        message.check()
        own = message.sender if outgoing else message.receiver
        port = self.ports.get(message.receiver if outgoing else message.sender)
        if own != self.name:
            problem = f"it is {'from' if outgoing else 'for'} another node"
        elif port is None:
            problem = "they are not neighbours"
        elif outgoing and port is not outgoing:
            problem = f"this is the channel to {outgoing.neighbour!r:.60}"
        elif (message.kind == port.kind) != bool(outgoing):
            problem = f"{message.kind} goes the other way on that edge"
        elif len(message.data) != (size := len(self.inbox[port.span])):
            problem = f"it has {len(message.data) // DOUBLE} values, not {size // DOUBLE}"
        else:
            return
        refuses = "cannot send" if outgoing else "rejects"
        what = f"the message from {message.sender!r:.60} to {message.receiver!r:.60}"
        raise MessageError(f"{self.name} {refuses} {what}: {problem}")

    def _catch_up_with(self, message: Message, port: Port) -> bool:
        """Take on a message's epoch, generation and revision, and say whether it is to be kept."""
        if message.epoch < port.epoch:
            return False
        has_restarted = message.epoch > port.epoch != UNKNOWN
        port.epoch = message.epoch
        if has_restarted and self.suspects_restarts:
            self.forget(max(self.generation, message.generation) + 1)
        elif message.generation > self.generation:
            self.forget(message.generation)
        if message.generation < self.generation or (port.heard and message.version <= port.heard.version):
            return False
        if message.revision > self.revision:
            self.revise(message.revision)
        self.unheard -= port.heard is None
        return True
