"""Which observations a message brings, found by following it back through the messages it was made from."""

import heapq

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
    unmet: dict[int, list[int]] = {}  # by vertex: the hops into it that are not yet on the trail
    trail: list[tuple[int, int]] = []  # a heap, latest first

    def meet(other: int, when: int) -> bool:
        """Put a hop on the trail, unless it had brought nothing by then."""
        values, order = timeline.heard(other, when)
        role = timeline.outline.vertices[timeline.hops[other].sender].role
        is_lambda = timeline.hops[other].kind == "lambda"
        if not (order or settled) or (is_lambda and role != "cluster" and values.min() == values.max()):
            return False
        sent_at = timeline.messages[order - 1] if order else when
        heapq.heappush(trail, (-sent_at, other))
        return True

    meet(hop, moment)
    while trail:
        negated, followed = heapq.heappop(trail)
        sent_at = -negated
        sender = timeline.hops[followed].sender
        own = _observed_at(timeline, sender, sent_at)
        found.update(dict.fromkeys(own))
        kinds = _kinds_passed_on(timeline, followed, own)
        left = []
        for other in unmet.get(sender, timeline.inward[sender]):
            counts = (
                other not in (hop, timeline.hops[followed].reverse) and timeline.hops[other].kind in kinds
            )
            if not (counts and meet(other, sent_at)):
                left.append(other)
        unmet[sender] = left
    in_order = sorted(found, key=lambda event: timeline.variables[event.variable])
    return tuple(dict.fromkeys(_in_words(timeline, event, moment) for event in in_order))


def cut_into(timeline: Timeline, table: Table, moment: int) -> list[Happened]:
    """The observations that chose which part of a table a cluster uses."""
    fixed = [v for v in table.scope if timeline.outline.variables[v].fixed is not None]
    return [event for v in fixed if (event := timeline.evidence(v, moment))]


def _observed_at(timeline: Timeline, number: int, moment: int) -> list[Happened]:
    vertex = timeline.outline.vertices[number]
    own = [event for v in vertex.holds if (event := timeline.evidence(v, moment))]
    if vertex.role == "cluster":
        own += [event for table in vertex.tables for event in cut_into(timeline, table, moment)]
    return own


def _kinds_passed_on(timeline: Timeline, hop: int, own: list[Happened]) -> tuple[str, ...]:
    """Of the messages into a hop's sender. An observed variable passes on only π, and only to a parent."""
    is_cluster = timeline.outline.vertices[timeline.hops[hop].sender].role == "cluster"
    if is_cluster or not own or sum(map(bool, own[0].weights)) > 1:
        return ("pi", "lambda")
    return ("pi",) if timeline.hops[hop].kind == "lambda" else ()


def _in_words(timeline: Timeline, event: Happened, moment: int) -> str:
    now = timeline.evidence(timeline.variables[event.variable], moment)
    return timeline.describe(event) + ("" if now and now.weights == event.weights else " (since withdrawn)")
