"""Reading a broker's retained payloads, and knowing when they have all come.

MQTT says nothing when a topic has no retained payload, keeps order only within a topic, and lets a broker
drop what it cannot queue. So topics are asked for a few at a time, and two things stand in for an end mark:

- A *sentinel* is a topic that is known to have a retained payload. It is asked for again, last. Its copy
  takes the same way through the broker as the others, and is the first to be dropped from a full queue.
- A *marker* is published, unretained, on each topic whose silence matters. It follows that topic's payload.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

import trio

from ...errors import EvidenceError, MessageError
from .broker import Broker, BrokerError
from .session import Session

log = logging.getLogger("pearlnet")

PAUSE = 2.0  # seconds that an answer may take before it is asked for again, or given up
_STALL = 0.5  # seconds
_WINDOW = 32  # topics at a time, at first
_MARKER = b'{"pearlnet marker": "'


class Follow(NamedTuple):
    """What to do with a topic."""

    handler: Callable[[bytes, bool], None]  #: given each payload, and whether it is a retained copy
    silence_matters: bool = False
    is_always_retained: bool = False  #: so that it can be a sentinel
    is_optional: bool = False  #: whether an access list may deny it


def was_stalled(deadline: float) -> bool:
    """Whether this process overslept, as it does while compiling. The broker's answer may then lie unread."""
    return trio.current_time() > deadline + _STALL


class Changes:
    """Lets tasks wait for a condition."""

    def __init__(self) -> None:
        self._waiting = trio.lowlevel.ParkingLot()

    def notify(self) -> None:
        self._waiting.unpark_all()

    async def wait(self) -> None:
        await self._waiting.park()

    async def until(self, condition: Callable[[], object], seconds: float = float("inf")) -> bool:
        """Wait until the condition holds, or for this long. Returns whether it holds."""
        await trio.lowlevel.checkpoint()
        deadline = trio.current_time() + seconds
        while not condition():
            with trio.move_on_at(deadline):
                await self.wait()
            if was_stalled(deadline):
                deadline = trio.current_time() + seconds
            elif trio.current_time() >= deadline:
                break
        return bool(condition())


class Reader:
    """Calls each topic's handler with its payloads, and never with a retained one that has been overtaken."""

    def __init__(self, broker: Broker, changes: Changes) -> None:
        self.topics: dict[str, Follow] = {}
        self.due: dict[str, None] = {}  #: the topics to fetch, in order
        self.live = 0  #: messages since all was last fetched; after many, some may have been dropped
        self.may_mark = True
        self._broker = broker
        self._changes = changes
        self._window = _WINDOW
        self._has_marked = False  # whether a marker has ever come back
        self._marker = b""
        self._marked: set[str] = set()  # in this session
        self._markers_out: set[str] = set()
        self._sentinels: dict[str, None] = {}
        self._copies: Counter[str] = Counter()  # retained ones, by topic
        self._since_asked: dict[str, tuple[bytes, bool]] = {}  # the latest payload, and whether it was live

    @property
    def is_marking(self) -> bool:
        return bool(self._markers_out)

    def begin_session(self) -> None:
        self._marked.clear()
        self._markers_out.clear()
        self._sentinels.clear()
        self._since_asked.clear()
        self.want_all()

    def want(self, topics: Iterable[str]) -> None:
        """Have these fetched again, and their silence proved again."""
        for topic in topics:
            self.due[topic] = None
            self._marked.discard(topic)

    def want_all(self) -> None:
        self.due = dict.fromkeys(self.topics)
        self.live = 0

    def is_silent(self, topic: str) -> bool:
        """Whether nothing has come on a topic since it was last asked for."""
        return topic not in self._since_asked

    async def fetch(self, session: Session) -> set[str]:
        """Fetch all that is due, which handlers may add to. Returns the topics that have no payload."""
        asked: list[str] = []
        while True:
            topics = list(islice(self.due, self._window))
            for topic in topics:
                del self.due[topic]
                self._since_asked.pop(topic, None)
            if await self._ask(session, topics):
                asked += topics
            else:
                self._window = max(self._window // 2, 1)
                self.due = dict.fromkeys(topics) | self.due
                continue
            if not self.due:
                await self._mark(session, asked)
            if not self.due:
                return set(filter(self.is_silent, asked))

    def receive(self, topic: str, payload: bytes, is_retained: bool) -> None:
        follow = self.topics[topic]
        self.live += not is_retained
        if payload.startswith(_MARKER):
            if payload == self._marker:
                self._markers_out.discard(topic)
                self._has_marked = self.may_mark = True
            return
        self._copies[topic] += is_retained
        if follow.is_always_retained and payload:
            self._sentinels[topic] = None
        else:
            self._sentinels.pop(topic, None)
        last, was_live = self._since_asked.get(topic, (b"", False))
        if is_retained and was_live and payload != last:
            return  # it was overtaken
        self._since_asked[topic] = payload, was_live or not is_retained
        try:
            follow.handler(payload, is_retained)
        except (MessageError, EvidenceError) as error:
            log.warning("ignored %s: %s", topic, error)

    async def _ask(self, session: Session, topics: list[str]) -> bool:
        """Subscribe, and wait for the sentinel. False if that does not come."""
        sentinel = next(iter(self._sentinels), "")
        copies = self._copies[sentinel]
        in_order = [topic for topic in topics if topic != sentinel]
        for topic in await session.subscribe([*in_order, sentinel] if sentinel else in_order):
            if not self.topics[topic].is_optional:
                raise BrokerError(f"{self._broker} does not let this user subscribe to {topic}")
        if not sentinel or await self._changes.until(lambda: self._copies[sentinel] > copies, PAUSE):
            return True
        if sentinel in self._sentinels:  # let another have the next turn
            self._sentinels[sentinel] = self._sentinels.pop(sentinel)
        return False

    async def _mark(self, session: Session, asked: list[str]) -> None:
        """A user who may not publish there has only waited a while, and does not try again."""
        silent = [topic for topic in asked if self.topics[topic].silence_matters and self.is_silent(topic)]
        unproved = [topic for topic in silent if topic not in self._marked]
        while unproved and self.may_mark:
            topics = unproved[: self._window]
            del unproved[: self._window]
            self._marker = _MARKER + os.urandom(6).hex().encode() + b'"}'
            self._marked.update(topics)
            self._markers_out = set(topics)
            await session.publish(dict.fromkeys(topics, self._marker), retain=False)
            await self._changes.until(lambda: not self._markers_out, PAUSE)
            self._markers_out = set()
            self.may_mark = self._has_marked
