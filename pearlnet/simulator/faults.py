"""Bad links at work: every message's fate, and the crashes and partitions of the script.

Acknowledgements are ideal: a sender learns of a loss after a round trip. (A lost acknowledgement would
only cause a duplicate.) A message that meets a partition or a dead node is not tried again until the
repair or restart. So the agenda always runs out.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import OptionError, listing
from ..graphs.graph import Graph
from ..model.labels import Label
from ..node.message import Message
from .links import Crash, Links, Partition
from .recording import Incident

if TYPE_CHECKING:
    from .free_run import FreeRun

_MOST_TRIES = 10_000  # for one message; at a loss of 0.99 they all fail once in 1e43 times
_HELD_BACK = 4  # a reordered message waits up to this many more of its link's longest delay
_COUNTS = {"dropped": "drop", "resent": "resend", "duplicated": "duplicate"}
_WHO_NAMES = "the links name"


class _Link(NamedTuple):
    shortest: int
    longest: int
    loss: float
    duplicate: float
    reorder: float
    resend: bool


class Faults:
    """Carries a run's messages over its ``links``."""

    def __init__(self, run: "FreeRun", usual_delay: tuple[int, int]) -> None:
        def link(links: Links) -> _Link:
            return _Link(*links.delays(usual_delay), links.loss, links.duplicate, links.reorder, links.resend)

        links = run.settings.links
        self._run = run
        self._graph = run.graph
        self._chance = random.Random(int(run.settings.seed)).random
        self._usual = link(links)
        special = {_edge(run.graph, *pair): link(own) for pair, own in links.edges.items()}
        self._special = {(b, a): own for (a, b), own in special.items()} | special
        self.down: Counter[int] = Counter()  #: by vertex: how many crashes are under way
        self._cuts: list[frozenset[int]] = []
        self._blocked: dict[tuple[str, str], None] = {}  # edges that wait for a repair or restart, in order
        self._counts: Counter[str] = Counter()
        for fault in links.script:
            self.script(fault)

    def script(self, fault: Crash | Partition, *, now: bool = False) -> None:
        """Put a fault on the agenda, and its end if it has one."""
        begin: Callable[[], None]
        end: Callable[[], None]
        if isinstance(fault, Crash):
            vertex = self._graph.find(fault.node, _WHO_NAMES)
            begin = partial(self._crash, vertex)
            end = partial(self._end_crash, vertex)
        else:
            side = frozenset(self._graph.find(name, _WHO_NAMES) for name in fault.nodes)
            begin = partial(self._partition, side)
            end = partial(self._repair, side)
        self._run.at(self._run.time if now else int(fault.at), begin)
        if fault.until is not None:
            self._run.at(int(fault.until), end)

    def restart(self, name: Label) -> None:
        """Restart a node, if it is down, before the next tick."""
        self._run.at(self._run.time, partial(self._restart, self._graph.find(name, _WHO_NAMES)))

    def repair(self) -> None:
        """Repair every partition before the next tick."""
        self._run.at(self._run.time, self._repair_all)

    def carry(self, messages: Iterable[Message]) -> None:
        """Take what the nodes have just said."""
        for message in messages:
            self._transmit(message, 1)

    def report(self) -> dict[str, Any]:
        """What the links have done so far."""
        counts = {word: self._counts[kind] for word, kind in _COUNTS.items()}
        down = [self._graph.names[vertex] for vertex in sorted(self.down)]
        return {"ticks": self._run.time, **counts, "down": down}

    def _after(self, ticks: int, action: Callable[..., None], *arguments: object) -> None:
        self._run.at(self._run.time + ticks, partial(action, *arguments))

    def _note(self, kind: str, reason: str, vertex: int = -1, message: Message | None = None) -> None:
        self._counts[kind] += 1
        self._run.record(Incident(self._run.time, kind, vertex, message=message, reason=reason))

    def _link(self, message: Message) -> _Link:
        return self._special.get((message.sender, message.receiver), self._usual)

    def _transmit(self, message: Message, tries: int) -> None:
        if self._is_blocked(message):
            return
        link = self._link(message)
        if self._chance() < link.loss:
            self._note("drop", "loss", message=message)
            if link.resend and link.loss < 1 and tries < _MOST_TRIES:
                self._after(2 * link.longest, self._time_out, message, tries)
            return
        self._after(self._delay(link), self._arrive, message)
        if link.duplicate and self._chance() < link.duplicate:
            self._note("duplicate", "chance", message=message)
            self._after(self._delay(link), self._arrive, message)

    def _delay(self, link: _Link) -> int:
        delay = link.shortest + int(self._chance() * (link.longest - link.shortest + 1))
        if link.reorder and self._chance() < link.reorder:
            delay += link.longest + int(self._chance() * (_HELD_BACK - 1) * link.longest)
        return delay

    def _time_out(self, message: Message, tries: int) -> None:
        if self._latest(message.sender, message.receiver) is message:
            self._note("resend", "timeout", message=message)
            self._transmit(message, tries + 1)

    def _arrive(self, message: Message) -> None:
        if not self._is_blocked(message):
            self._run.deliver([message])

    def _latest(self, sender: str, receiver: str) -> Message | None:
        return self._run.actors[sender].channels[receiver].latest

    def _obstacle(self, sender: str, receiver: str) -> str:
        here, there = self._graph.numbers[sender], self._graph.numbers[receiver]
        if there in self.down:
            return "crash"
        return "partition" if any((here in side) != (there in side) for side in self._cuts) else ""

    def _is_blocked(self, message: Message) -> bool:
        """Drop a message that cannot pass, and say so."""
        obstacle = self._obstacle(message.sender, message.receiver) if self.down or self._cuts else ""
        if obstacle:
            self._note("drop", obstacle, message=message)
            self._blocked[message.sender, message.receiver] = None
        return bool(obstacle)

    def _unblock(self, reason: str) -> None:
        for edge in [edge for edge in self._blocked if not self._obstacle(*edge)]:
            del self._blocked[edge]
            if (message := self._latest(*edge)) and self._link(message).resend:
                self._note("resend", reason, message=message)
                self._transmit(message, 1)

    def _crash(self, vertex: int) -> None:
        self.down[vertex] += 1
        if self.down[vertex] == 1:
            self._run.stop(self._run.actors[self._graph.names[vertex]])
            self._note("crash", "its messages are lost", vertex)

    def _end_crash(self, vertex: int) -> None:
        if self.down[vertex] > 1:
            self.down[vertex] -= 1
        else:
            self._restart(vertex)

    def _restart(self, vertex: int) -> None:
        if not self.down.pop(vertex, 0):
            return
        actor = self._run.restart(vertex)
        self._note("restart", f"epoch {actor.node.epoch}", vertex)
        self._blocked.update({(neighbour, actor.name): None for neighbour in actor.channels})
        self._unblock("restart")

    def _partition(self, side: frozenset[int]) -> None:
        self._cuts.append(side)
        self._note("partition", f"{self._names(side)} cut off")

    def _repair(self, side: frozenset[int]) -> None:
        if side in self._cuts:
            self._cuts.remove(side)
            self._note("repair", f"{self._names(side)} joined again")
            self._unblock("repair")

    def _repair_all(self) -> None:
        for side in list(self._cuts):
            self._repair(side)

    def _names(self, side: frozenset[int]) -> str:
        return listing(self._graph.names[vertex] for vertex in sorted(side))


def _edge(graph: Graph, one: Label, other: Label) -> tuple[str, str]:
    here, there = graph.find(one, _WHO_NAMES), graph.find(other, _WHO_NAMES)
    if there not in graph.neighbours(here):
        neighbours = listing(graph.names[vertex] for vertex in graph.neighbours(here)) or "none"
        raise OptionError(
            f"there is no edge from {one} to {other}; the neighbours of {graph.names[here]} are {neighbours}"
        )
    return graph.names[here], graph.names[there]
