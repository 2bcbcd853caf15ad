"""The schedules as the tasks follow them: endless steps, each of which gives some nodes a turn."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np

from ..compiled.inspection import Inspection
from ..errors import OptionError, UnknownName, hint
from ..graphs.graph import NO_PEER, Graph
from ..graphs.schedules import ResidualQueue, Turns, rounds_of
from ..model.labels import spell
from ..node.message import Message
from ..numerics.arrays import Floats
from ..numerics.cells import Cells
from ..numerics.tournament import replay
from ..options import Schedule
from ..rules.damping import QUEUEING
from .dispatch import Actor, Step

_MOST_IDLE_STEPS = 100_000  # in a row, in a user's schedule; an endless one would hang, deaf to Ctrl-C


def steps_of(turns: Turns, actors: Sequence[Actor]) -> list[Step]:
    """One round's turns, tick by tick."""
    steps = []
    rows = zip(turns.step.tolist(), turns.vertex.tolist(), turns.lo.tolist(), turns.hi.tolist(), strict=True)
    for _, together in groupby(rows, itemgetter(0)):
        step = []
        for _, vertex, lo, hi in together:
            own = actors[vertex].node.vertex
            first_port = len(own.variables) or 1  # after its evidence slots
            step.append((actors[vertex], tuple(own.neighbours[lo - first_port : hi - first_port])))
        steps.append(Step.of(step))
    return steps


def planned_steps(graph: Graph, actors: Sequence[Actor], schedule: str, seed: int) -> Iterator[Step]:
    """The sequential, synchronous or random schedule."""
    known = None
    for turns in rounds_of(graph, schedule, seed):
        if turns is not known:
            known = turns
            steps = steps_of(turns, actors)
        yield from steps


def residual_steps(
    graph: Graph,
    actors: Sequence[Actor],
    inboxes: Floats,
    tol: float,
    take_delivered: Callable[[], list[Message]],
) -> Iterator[Step]:
    """Always the one message that is furthest from what the rule gives, by what has been delivered."""
    wiring = graph.wiring
    owner = wiring.owner.data
    peer = wiring.peer.data
    slot_at = wiring.slot_at.data
    cell_at = wiring.cell_at.data
    ports = dict(zip(graph.edge_names(graph.ports), graph.ports.tolist(), strict=True))
    inspection = Inspection(graph, inboxes, tol, emphasis=QUEUEING)
    queue = ResidualQueue.of(graph, inspection.remaining)
    winners = queue.winners.data
    keys: Cells = queue.remaining.data

    def requeue(slot: int, key: float) -> None:
        keys[slot] = key
        replay(winners, keys, len(keys), slot)

    while True:
        asked = winners[1]
        yield Step.of([(actors[owner[asked]], (actors[owner[peer[asked]]].name,))])
        has_moved = False
        for message in take_delivered():
            port = ports[message.sender, message.receiver]
            receiver = owner[peer[port]]
            latest = actors[receiver].heard[message.sender]
            inboxes[cell_at[peer[port]] : cell_at[peer[port] + 1]] = np.frombuffer(latest.data)
            inspection.update(np.array([owner[port], receiver]))
            for slot in (port, *range(slot_at[receiver], slot_at[receiver + 1])):
                if peer[slot] != NO_PEER:
                    requeue(slot, inspection.remaining[slot])
            has_moved |= port == asked and bool(message.change)
        if not has_moved:  # a program that is silent, or repeats itself, must not keep the others waiting
            requeue(asked, 0.0)


def own_steps(schedule: Schedule, actors: Mapping[str, Actor]) -> Iterator[Step]:
    """A user's schedule, in which each node of a set sends to all its neighbours."""
    neighbours = {name: list(actor.channels) for name, actor in actors.items()}
    for names in _repeated(schedule, neighbours):
        speakers = sorted(map(actors.__getitem__, names), key=lambda actor: actor.number)
        yield Step.of([(actor, tuple(actor.channels)) for actor in speakers])


def _repeated(schedule: Schedule, neighbours: Mapping[str, Sequence[str]]) -> Iterator[set[str]]:
    """A user's sets of names, from the beginning again whenever they run out. Each has someone to speak."""
    while True:
        steps = schedule(neighbours) if callable(schedule) else schedule
        if not isinstance(steps, Iterable):
            raise OptionError(f"a schedule must give sets of names, not {steps!r:.60}")
        spoken = False
        idle = 0
        for step in steps:
            several = isinstance(step, Iterable) and not isinstance(step, str)
            names = set(map(spell, step)) if several else {spell(step)}
            if strays := sorted(name for name in names if name not in neighbours):
                raise UnknownName(f"the schedule names no node: {strays[0]!r}; {hint(strays[0], neighbours)}")
            if speakers := {name for name in names if neighbours[name]}:
                spoken = True
                idle = 0
                yield speakers
            elif (idle := idle + 1) > _MOST_IDLE_STEPS + 100 * len(neighbours):
                raise OptionError(f"the schedule gave no turn to a node with a neighbour in {idle:,} steps")
        if not spoken:
            raise OptionError("the schedule ran out, or gives a turn to no node that has a neighbour")
