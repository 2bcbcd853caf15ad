"""What the tasks did, kept as cheaply as possible. ``views.log`` makes it readable."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from ..graphs.graph import Graph
from ..model.evidence import Finding, Findings
from ..model.parts import Definition
from ..node.events import Event
from ..node.mailbox import DOUBLE
from ..node.message import Message
from ..node.node import ASYNCHRONOUSLY, NodeSettings
from ..node.zeros import Zeros
from ..numerics.arrays import Floats
from .dispatch import Actor

DEFAULT_LIMIT = 100_000  # messages, and as many incidents
_BYTES_PER_MESSAGE = 640  # on average, so that the default holds at most 64 MB of values
_NAME = attrgetter("name")
_KIND = attrgetter("kind")


class Tick(NamedTuple):
    """Some nodes were woken, and sent these messages."""

    time: int
    senders: Sequence[str]
    occasions: Sequence[str]  #: the kind of event that woke each of them
    messages: Sequence[Message]
    delivered: bool  #: whether they arrived at once, as they do under a schedule


class Arrival(NamedTuple):
    """These messages were delivered."""

    time: int
    messages: Sequence[Message]


class Incident(NamedTuple):
    """Something other than a message being sent or delivered.

    ``"observe"`` and ``"retract"`` concern a ``variable`` held by ``vertex``. At a ``"reset"`` the
    ``vertex`` is told to begin a new ``generation``, and at a ``"table"`` it takes that of a ``definition``.
    Faults concern a ``vertex`` or a ``message``, and ``others``: a partition's side, or who is forgotten.
    """

    time: int
    kind: str
    vertex: int = -1
    variable: int = -1
    finding: int | Finding | None = None
    message: Message | None = None
    reason: str = ""
    generation: int = 0
    definition: Definition | None = None
    others: Sequence[int] = ()


class Recording(NamedTuple):
    """The first ``length`` of ``entries``, which is a list that a live run may still be adding to."""

    graph: Graph
    start: Floats  #: the graph's inboxes before the first entry
    entries: Sequence[Tick | Arrival | Incident]
    length: int = 0
    omitted: int = 0  #: messages sent after the limit was reached
    complete: bool = True  #: whether nothing at all was left out
    damping: float = 0.0  #: as the rules take it
    zeros: Zeros | None = None  #: see ``Mailbox``
    findings: Findings | None = None  #: those in ``start``, which holds their weights but not their scale


class Recorder:
    """Keeps the beginning of a run, up to a limit, and counts the rest."""

    def __init__(
        self, graph: Graph, start: Floats, limit: int, nodes: NodeSettings, findings: Findings
    ) -> None:
        self._entries: list[Tick | Arrival | Incident] = []
        zeros = nodes.zeros if nodes.timing == ASYNCHRONOUSLY else None
        self._blank = Recording(
            graph, start, self._entries, damping=nodes.damping, zeros=zeros, findings=dict(findings)
        )
        self._room = limit
        self._room_in_bytes = max(limit, DEFAULT_LIMIT) * _BYTES_PER_MESSAGE
        self._room_for_incidents = max(limit, DEFAULT_LIMIT)
        self._omitted = 0
        self._may_be_large = DOUBLE * graph.wiring.widest > _BYTES_PER_MESSAGE
        self._is_full = False  # once anything is left out so is all that follows, so a log has no holes

    def tick(
        self,
        time: int,
        actors: Sequence[Actor],
        events: Sequence[Event],
        sent: list[Message],
        *,
        delivered: bool = False,
    ) -> None:
        """Record what these actors sent in answer to these events, or as much of it as fits."""
        if self._is_full:
            self._omitted += len(sent)
            return
        if len(sent) <= self._room and not self._may_be_large:
            self._room -= len(sent)
            kept = sent
        else:
            kept = self._what_fits(sent)
            self._omitted += len(sent) - len(kept)
        self._entries.append(Tick(time, [*map(_NAME, actors)], [*map(_KIND, events)], kept, delivered))

    def arrival(self, time: int, messages: Sequence[Message]) -> None:
        if not self._is_full:
            self._entries.append(Arrival(time, messages))

    def incident(self, incident: Incident) -> None:
        self._room_for_incidents -= 1
        self._is_full |= self._room_for_incidents < 0
        if not self._is_full:
            self._entries.append(incident)

    def so_far(self) -> Recording:
        return self._blank._replace(
            length=len(self._entries), omitted=self._omitted, complete=not self._is_full
        )

    def _what_fits(self, messages: list[Message]) -> list[Message]:
        for count, message in enumerate(messages):
            self._room -= 1
            self._room_in_bytes -= len(message.data)
            if self._room < 0 or self._room_in_bytes < 0:
                self._is_full = True
                return messages[:count]
        return messages
