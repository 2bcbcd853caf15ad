"""Which observations a message brings, found by following it back through the messages it was made from."""

import heapq
from collections.abc import Iterable

from ..record.outline import Table
from ..record.timeline import Timeline
from ..record.transcript import Happened


def observations_on(timeline: Timeline, hop: int, moment: int, *, settled: bool) -> tuple[str, ...]:
    """The observations behind what a hop's receiver held at a moment.

    In Pearl's graph the trail ends where the arithmetic does: at an observed variable, for all that lies
    beyond it, and at a λ that is uniform. If ``settled``, the starting messages are those of a finished
    run. Only the latest message met on each hop is followed, since it has heard all that earlier ones had.
    """
    found: dict[Happened, None] = {}
    followed: set[int] = set()
    trail: list[tuple[int, int]] = []

    def meet(hops: Iterable[int], when: int) -> None:
        for other in hops:
            if other in followed:
                continue
            values, order = timeline.heard(other, when)
            role = timeline.outline.vertices[timeline.hops[other].sender].role
            is_lambda = timeline.hops[other].kind == "lambda"
            silent = is_lambda and role != "cluster" and values.min() == values.max()
            if (order or settled) and not silent:
                heapq.heappush(trail, (-(timeline.messages[order - 1] if order else when), other))

    meet([hop], moment)
    while trail:
        when, hop = heapq.heappop(trail)
        if hop not in followed:
            followed.add(hop)
            own, inputs = _sources(timeline, hop, -when)
            found.update(dict.fromkeys(own))
            meet(inputs, -when)
    in_order = sorted(found, key=lambda event: timeline.variables[event.variable])
    return tuple(dict.fromkeys(_in_words(timeline, event, moment) for event in in_order))


def cut_into(timeline: Timeline, table: Table, moment: int) -> list[Happened]:
    """The observations that chose which part of a table a cluster uses."""
    fixed = [v for v in table.scope if timeline.outline.variables[v].fixed is not None]
    return [event for v in fixed if (event := timeline.evidence(v, moment))]


def _sources(timeline: Timeline, hop: int, moment: int) -> tuple[list[Happened], list[int]]:
    """The observations at a hop's sender, and the hops into it that count."""
    sender = timeline.hops[hop].sender
    vertex = timeline.outline.vertices[sender]
    inputs = timeline.inputs(hop)
    own = [event for v in vertex.holds if (event := timeline.evidence(v, moment))]
    if vertex.role == "cluster":
        own += [event for table in vertex.tables for event in cut_into(timeline, table, moment)]
    elif own and sum(map(bool, own[0].weights)) == 1:
        # An observed variable passes on only its other causes, and only to a cause.
        to_a_cause = timeline.hops[hop].kind == "lambda"
        inputs = [i for i in inputs if to_a_cause and timeline.hops[i].kind == "pi"]
    return own, inputs


def _in_words(timeline: Timeline, event: Happened, moment: int) -> str:
    now = timeline.evidence(timeline.variables[event.variable], moment)
    return timeline.describe(event) + ("" if now and now.weights == event.weights else " (since withdrawn)")
