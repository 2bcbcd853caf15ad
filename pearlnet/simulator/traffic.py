"""The messages and bytes that each node has sent."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import UnknownName, hint
from ..graphs.graph import Graph
from ..model.labels import Label, spell
from ..node.message import Message
from .dispatch import Actor


class ByNode(Mapping[Label, int]):
    """A count for each node, by name."""

    def __init__(self, numbers: Mapping[str, int], counts: Sequence[int]) -> None:
        self._numbers = numbers
        self._counts = counts

    def __getitem__(self, node: Label) -> int:
        if (name := spell(node)) not in self._numbers:
            raise UnknownName(f"there is no node {name!r}; {hint(name, self._numbers)}")
        return self._counts[self._numbers[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return repr(dict(self))


class Traffic:
    """Channels keep their own counts. These are collected when asked for, from the nodes that have spoken."""

    def __init__(self, graph: Graph) -> None:
        self.speakers: set[Actor] = set()  #: those whose channels may have counted something since
        self._numbers = graph.numbers
        self._messages = array("q", [0]) * graph.size
        self._bytes = array("q", [0]) * graph.size
        self._total = 0

    @property
    def bytes(self) -> int:
        """In all, as on the wire."""
        self._collect()
        return self._total

    def count_resend(self, message: Message) -> None:
        self._add_bytes(self._numbers[message.sender], message.wire_size)

    def report(self) -> dict[str, Any]:
        """The counts so far, as a result's ``details``."""
        self._collect()
        return {
            "bytes": self._total,
            "bytes_by_node": ByNode(self._numbers, self._bytes[:]),
            "messages_by_node": ByNode(self._numbers, self._messages[:]),
        }

    def _collect(self) -> None:
        while self.speakers:
            actor = self.speakers.pop()
            for channel in actor.channels.values():
                messages, size = channel.take_counts()
                self._messages[actor.number] += messages
                self._add_bytes(actor.number, size)

    def _add_bytes(self, node: int, size: int) -> None:
        self._bytes[node] += size
        self._total += size
