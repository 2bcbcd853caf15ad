"""A node of Pearl's scheme: messages come in, and messages come out.

A node holds its table P(x | parents), its evidence e(x), and the last message from each neighbour. From
these follow π(x), λ(x), its belief, and a message for each neighbour (see ``state``). It has no I/O,
clock or chance, and sees no other node. What is decided here is *when* it speaks:

- ``BY_PEARLS_RULE``, on a tree: to a neighbour, as soon as all the others have been heard.
- ``ASYNCHRONOUSLY``, on a loop: mail is stored at once, and answered at most once a tick. A message is
  sent only if it would change by ``tol``.
- ``BY_TURNS``, on a loop: when a schedule says so.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal, Self

import msgspec
import numpy as np

from ..errors import OptionError
from ..graphs.graph import Vertex
from ..model.evidence import Observation, check_observation, weights_of
from ..model.labels import Label
from ..model.tables import Table
from ..model.variables import GateDefinition
from ..numerics.arrays import Floats
from ..rules.choice import under
from ..rules.damping import ADAPTIVE
from . import local
from .events import EVIDENCE, FORGET, MAIL, RESET, START, TABLE, TIMER, TURN, Event, NewTable
from .kernel import EXACTLY, IF_UNSETTLED, IN_TURN, work_out
from .mailbox import Mailbox, Port, are_side_by_side
from .message import Message, is_counter, plain_int
from .own_tables import new_table
from .state import NodeState
from .zeros import Zeros

BY_PEARLS_RULE, ASYNCHRONOUSLY, BY_TURNS = range(3)
RESEND = "resend"


class NodeSettings(msgspec.Struct, frozen=True):
    """When a node speaks and, on a loop, how."""

    timing: int = BY_PEARLS_RULE
    damping: float = 0.0  #: as the rules take it
    tol: float = 0.0
    max_rounds: int | None = None  #: messages on each edge before it gives up; None if the runtime counts
    interval: int = 1  #: the least number of ticks between two answers to mail
    zeros: Zeros = Zeros.ON_A_LOOP  #: those in the network's tables, which say when a change resets a loop


class Node(NodeState):
    """The node of a variable, a factor or a cluster. ``Network.node`` makes one, and programs are given one.

    Each method that changes it returns the messages to send. What is rejected changes nothing.
    """

    __slots__ = (
        "__weakref__",
        "_kernel",
        "_next_answer",
        "_turns",
        "_unsent",
        "listener",
        "settings",
    )

    def __init__(
        self,
        vertex: Vertex,
        settings: NodeSettings,
        heard: memoryview | None = None,
        said: memoryview | None = None,
        scratch: Floats | None = None,
        epoch: int = 0,
        generation: int = 0,
    ) -> None:
        """``heard`` and ``said`` are the bytes that its slots start from; by default, nothing is known.

        Nodes on one thread may share their ``scratch``.
        """
        zeros = settings.zeros if settings.timing == ASYNCHRONOUSLY else None
        super().__init__(
            vertex,
            Mailbox(
                vertex,
                repeats=settings.timing != BY_PEARLS_RULE,
                adaptive=settings.damping == ADAPTIVE,
                zeros=zeros,
            ),
            scratch,
        )
        self.settings = settings
        self.mailbox.epoch = epoch
        self.mailbox.generation = generation
        #: While the node is served, this is told of each call on it: its kind, and any name given.
        self.listener: Callable[[str, str | None], object] | None = None
        self._kernel = under(vertex.rule, work_out)
        self._turns: dict[tuple[str, ...], list[Port]] = {}  # by receivers, since a schedule repeats itself
        self._next_answer = 0  # the first tick at which it may answer mail
        self._unsent: Collection[str] = ()  # neighbours whose latest message ``handle`` has yet to return
        if heard is None or said is None:
            self._inbox[:] = 1.0
            self.mailbox.forget(generation)
        else:
            self.mailbox.inbox[:] = heard
            self.mailbox.sent[:] = said

    def __repr__(self) -> str:
        notes = [f"{len(self.neighbours)} neighbours", f"{len(self.unheard)} unheard"]
        if self.pending or self.gave_up:
            notes.append("pending" if self.pending else "gave up")
        return f"<Node {self.name!r} ({self.method}): {', '.join(notes)}>"

    # Where it stands in a run

    @property
    def method(self) -> Literal["pearl", "loopy"]:
        """Whether it follows Pearl's rule, which is exact on a tree, or repeats its messages."""
        return "pearl" if self.settings.timing == BY_PEARLS_RULE else "loopy"

    @property
    def neighbours(self) -> tuple[str, ...]:
        """Its children, and then its parents."""
        return tuple(self.mailbox.ports)

    @property
    def epoch(self) -> int:
        """This rises each time that it is restarted."""
        return self.mailbox.epoch

    @property
    def heard(self) -> dict[str, Message]:
        """The latest message from each neighbour that has been heard."""
        return {port.neighbour: port.heard for port in self.mailbox.in_order if port.heard}

    @property
    def said(self) -> dict[str, Message]:
        """The latest message for each neighbour that it has spoken to."""
        return {port.neighbour: port.said for port in self.mailbox.in_order if port.said}

    @property
    def unheard(self) -> list[str]:
        """The neighbours whose messages ``belief`` lacks, and counts as uniform."""
        return [port.neighbour for port in self.mailbox.in_order if not port.heard]

    @property
    def pending(self) -> bool:
        """Whether it has mail to answer or damping to go on with, so that it should be ticked."""
        mailbox = self.mailbox
        if not mailbox.has_news or self.settings.timing != ASYNCHRONOUSLY:
            return False
        has_begun = mailbox.sequence > 0 or mailbox.unheard < len(mailbox.ports)
        return has_begun and not self.gave_up

    @property
    def gave_up(self) -> bool:
        """Whether it has used its ``max_rounds``, in which case the run has not converged."""
        rounds = self.settings.max_rounds
        if rounds is None or not self.mailbox.ports:
            return False
        return self.mailbox.spoken >= rounds * len(self.mailbox.ports)

    # In a program

    def handle(self, event: Event) -> list[Message]:
        """Take an event from the inbox, with its mail, and return the messages to send."""
        kind = event.kind
        if kind == TURN:
            self.mailbox.store(event.messages)
            return self._take_turn(event.receivers)
        if kind == FORGET:  # before the mail, which may show that the neighbour is alive after all
            self._forget(event.neighbour)
        self.mailbox.store(event.messages)
        if kind == START:
            self._unsent = self.neighbours if self.mailbox.sequence else ()  # it spoke before it had a task
            self._next_answer = 0
        elif kind == RESET:
            self.mailbox.forget(event.generation)
        elif event.table:
            self._set_table(event.table)
        for variable, weights in event.packed_evidence:
            self._set_evidence(self._slot_of(variable), np.frombuffer(weights))

        is_resting = event.time < self._next_answer and kind in (MAIL, TIMER)
        messages = [] if is_resting else self._speak()
        if messages and self.settings.timing == ASYNCHRONOUSLY:
            self._next_answer = event.time + self.settings.interval
        return self._with_unsent(messages) if self._unsent else messages

    def current_evidence(self, time: int) -> Event:
        """For runtimes: an event that tells a program of all the evidence that the node holds."""
        weights = (
            self._inbox[local.cells_of(self._spec, slot)].tobytes() for slot in range(len(self.variables))
        )
        return Event(EVIDENCE, time, packed_evidence=tuple(zip(self.variables, weights, strict=True)))

    def event_for(self, kind: str, about: str | None, time: int) -> Event:
        """For runtimes: the event that tells a program of a call that the ``listener`` was told of."""
        if kind == EVIDENCE:
            return self.current_evidence(time)
        if kind == TABLE:
            return Event(TABLE, time, table=NewTable(about or self.name, self.vertex, has_zeros=False))
        return Event(kind, time, neighbour=about)

    # In a loop of your own

    def start(self) -> list[Message]:
        """Say what needs no mail. A restored copy also repeats what the original had said."""
        return self._with_unsent(self._speak())

    def receive(self, messages: Message | Iterable[Message]) -> list[Message]:
        """Take one message or several. On a loop they are only stored, and the next ``tick`` answers them."""
        is_several = isinstance(messages, Iterable) and not isinstance(messages, bytes | str)
        mail: list[Message] = list(messages) if is_several else [messages]  # type: ignore[arg-type, list-item]
        for message in mail:
            self.mailbox.check(message)
        self.mailbox.store(mail)
        return self._speak() if self.settings.timing == BY_PEARLS_RULE else []

    def tick(self) -> list[Message]:
        """On a loop: answer the mail that has come since the last tick, and take one step of damping."""
        return self._speak()

    def observe(self, observation: Observation, *, variable: Label | None = None) -> list[Message]:
        """Take a label, a set of labels or a ``Likelihood``, in place of any earlier evidence.

        A cluster that holds several variables needs to be told the ``variable``.
        """
        slot = self._slot_of(variable)
        observed = self.vertex.variables[slot]
        self._set_evidence(slot, weights_of(check_observation(observed, observation), len(observed.states)))
        return self._tell(EVIDENCE, self._speak())

    def retract(self, *, variable: Label | None = None) -> list[Message]:
        """Take back its evidence, if any."""
        if not self.vertex.variables:
            return []
        slot = self._slot_of(variable)
        self._set_evidence(slot, weights_of(None, len(self.vertex.variables[slot].states)))
        return self._tell(EVIDENCE, self._speak())

    def set_table(self, cpt: Table | GateDefinition, *, variable: Label | None = None) -> list[Message]:
        """Take a new table, given as ``add`` or ``add_factor`` takes it.

        A cluster that holds several tables needs to be told the ``variable``, or the factor's name.
        """
        table = new_table(self.vertex, self.families, cpt, variable)
        self._set_table(table)
        return self._tell(TABLE, self._speak(), table.name)

    def forget(self, neighbour: Label) -> list[Message]:
        """Carry on without a neighbour. It counts as heard and uniform until it speaks again."""
        self._forget(neighbour)
        return self._tell(FORGET, self._speak(), self._port_of(neighbour).neighbour)

    def resend(self, neighbour: str | None = None) -> list[Message]:
        """Its latest message for one neighbour, or for each, after a loss or the neighbour's restart."""
        if neighbour is not None:
            neighbour = self._port_of(neighbour).neighbour
        if self.listener:
            self.listener(RESEND, neighbour)
        return [message for name, message in self.said.items() if neighbour in (None, name)]

    def restart(self, epoch: int) -> list[Message]:
        """Forget every message and start again, in an epoch above any that this node has ever had."""
        epoch = plain_int(epoch)
        if not (is_counter(epoch) and epoch > self.epoch):
            raise OptionError(
                f"{self.name}: the epoch must be a whole number above {self.epoch}, not {epoch!r}"
            )
        self.mailbox.epoch = epoch
        self.mailbox.sequence = 0
        self.mailbox.forget(self.mailbox.generation)
        return self._tell(START, self._speak())

    def to_bytes(self) -> bytes:
        """Its table, options, evidence and messages."""
        from .saving import save

        return save(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Undo ``to_bytes``. If the node went on after it was saved, ``restart`` the copy."""
        from .saving import restore

        node = restore(data, cls)
        node._unsent = tuple(node.said)
        return node

    def __reduce__(self) -> tuple[Callable[[bytes], Self], tuple[bytes]]:
        return self.from_bytes, (self.to_bytes(),)  # for copy and multiprocessing

    # When it speaks

    def _speak(self) -> list[Message]:
        """What the node has to say of its own accord, given all that it has stored."""
        timing = self.settings.timing
        if timing == BY_TURNS or not (self.mailbox.has_news and self.mailbox.ports):
            return []
        return self._speak_on_a_tree() if timing == BY_PEARLS_RULE else self._speak_on_a_loop()

    def _speak_on_a_tree(self) -> list[Message]:
        """Pearl's rule: speak to a neighbour once all the others have been heard, if there is news."""
        mailbox = self.mailbox
        mailbox.has_news = False
        if mailbox.unheard > 1:
            return []
        ready = [port for port in mailbox.in_order if port.heard is None] or mailbox.in_order
        self._work_out(EXACTLY, ready)
        sent = mailbox.sent
        changed = [port for port in ready if port.said is None or port.said.data != sent[port.span].tobytes()]
        return mailbox.post(changed)

    def _speak_on_a_loop(self) -> list[Message]:
        """Speak to every neighbour that has not been spoken to, or whose message has changed by ``tol``."""
        if self.settings.max_rounds and self.gave_up:
            return []
        mailbox = self.mailbox
        mailbox.has_news = self._work_out(IF_UNSETTLED, mailbox.in_order)
        changes = mailbox.changes
        ready = [port for port in mailbox.in_order if changes[port.slot] or port.said is None]
        mailbox.spoken += len(ready)
        return mailbox.post(ready)

    def _take_turn(self, receivers: tuple[str, ...]) -> list[Message]:
        """Send to these neighbours, whether or not anything has changed."""
        ports = self._turns.get(receivers)
        if ports is None:
            ports = [self.mailbox.ports[receiver] for receiver in receivers]
            if not are_side_by_side(ports):
                return [message for receiver in receivers for message in self._take_turn((receiver,))]
            self._turns[receivers] = ports
        self._work_out(IN_TURN, ports)
        return self.mailbox.post(ports)

    def _work_out(self, mode: int, ports: Sequence[Port]) -> bool:
        """Run the rule for these ports, and for any between them."""
        return self._kernel.run(
            self._spec,
            self._table,
            self.mailbox.cells,
            self._scratch,
            mode,
            ports[0].slot,
            ports[-1].slot + 1,
            self.settings.damping,
            self.settings.tol,
        )

    def _tell(self, kind: str, messages: list[Message], about: str | None = None) -> list[Message]:
        """Return the messages of a call. If the node is served, also wake its program to send them."""
        if self.listener:
            self._unsent = {message.receiver for message in messages}.union(self._unsent)
            self.listener(kind, about)
        return messages

    def _with_unsent(self, messages: list[Message]) -> list[Message]:
        """These messages, after the latest one for each other neighbour that is still owed it."""
        unsent = set(self._unsent).difference(message.receiver for message in messages)
        self._unsent = ()
        return [message for name, message in self.said.items() if name in unsent] + messages
