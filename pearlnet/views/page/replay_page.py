"""The replay page: the files in ``page/``, a picture and a transcript, joined into one file."""

import json
from collections import deque
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

from ...errors import printable
from ...rules.choice import SUM_PRODUCT
from ...system.files import FilePath, replacing
from ..log.entry import Entry
from ..picture.svg import Box, Gauge, Link, draw
from ..record.outline import Vertex
from ..record.timeline import Timeline
from ..record.transcript import Sent
from ..text import count

_SCRIPTS = ("run", "arithmetic", "words", "viewport", "stage", "inspector", "journal", "chart", "player")
_MOST_NODES = 1500  # that are drawn
_MOST_EDGES = 3000  # that are drawn
_MOST_VALUES = 3_000_000  # in the page's messages: some 60 MB
_MOST_PRODUCTS = 200_000  # for one step of a node's arithmetic, which a browser must redo at every move


def save_page(path: FilePath, timeline: Timeline) -> None:
    folder = files(__package__)

    def read(name: str) -> str:
        return (folder / name).read_text("utf-8")

    drawn = _to_draw(timeline)
    page = Template(read("replay.html")).substitute(
        title=escape(printable(timeline.header.name or "Belief propagation")),
        style=read("replay.css"),
        picture=_picture(timeline, drawn),
        data=json.dumps(_data(timeline, len(drawn)), separators=(",", ":")).replace("<", "\\u003c"),
        script="\n".join(read(f"{name}.js") for name in _SCRIPTS),
    )
    with replacing(path) as file:
        file.write(page.encode())


def _to_draw(timeline: Timeline) -> list[int]:
    """Every vertex or, of a huge graph, those nearest to the first observation."""
    first = next((record for record in timeline.records if record.kind == "observe"), None)
    home = timeline.homes.get(timeline.variables[first.variable], 0) if first else 0  # type: ignore[union-attr]
    seeds = iter([home, *range(len(timeline.names))] if timeline.names else [])
    chosen = set[int]()
    edges = 0
    queue = deque[int]()
    while (
        len(chosen) < _MOST_NODES and (vertex := queue.popleft() if queue else next(seeds, None)) is not None
    ):
        if vertex not in chosen:
            neighbours = [timeline.hops[hop].sender for hop in timeline.inward[vertex]]
            if (edges := edges + len(chosen.intersection(neighbours))) > _MOST_EDGES:
                break
            chosen.add(vertex)
            queue += neighbours
    return sorted(chosen)


def _picture(timeline: Timeline, drawn: list[int]) -> str:
    variables, vertices, edges = msgspec.structs.astuple(timeline.outline)
    boxes = []
    for number in drawn:
        vertex = vertices[number]
        gauges = [Gauge(v, variables[v].name, variables[v].states) for v in vertex.holds]
        boxes.append(Box(number, vertex.name, vertex.role, gauges))
    links = [
        Link(e, edge.parent, edge.child, ", ".join(variables[v].name for v in edge.scope))
        for e, edge in enumerate(edges)
    ]
    return draw(boxes, links)


def _data(timeline: Timeline, drawn: int) -> dict[str, Any]:
    """The header, less the tables that the page cannot use; the records; and what to own up to."""
    header = timeline.header
    records = _records(timeline)
    data: dict[str, Any] = msgspec.to_builtins(header)
    heavy = [v for v, vertex in enumerate(header.outline.vertices) if _is_heavy(timeline, v, vertex)]
    for v in heavy if header.rule == SUM_PRODUCT else range(len(timeline.names)):
        data["outline"]["vertices"][v]["tables"] = None
    shown = sum(isinstance(record, Sent) for record in timeline.records[: len(records)])
    complete = header.complete and len(records) == len(timeline.records)
    notices = []
    if not complete:
        total = count(len(timeline.messages) + header.omitted, "message")
        notices.append(
            f"This page shows only the start of the run: {shown:,} of {total}, and then the final beliefs."
        )
    if drawn < len(timeline.names):
        notices.append(f"Only {drawn:,} of {len(timeline.names):,} nodes are drawn.")
    if header.rule != SUM_PRODUCT:
        notices.append(
            f"The rule is {header.rule}, which this page cannot work out: beliefs show at the end."
        )
    elif heavy:
        notices.append(f"Too large to work out here, so blank until the end: {count(len(heavy), 'node')}.")
    return data | {"records": records, "complete": complete, "notices": notices + timeline.remarks}


def _records(timeline: Timeline) -> list[list[object]]:
    """A message is [kind, time, hop, cause, values].

    An event is [kind, time, message, words, node, variable, weights].
    """
    rows: list[list[object]] = []
    room = _MOST_VALUES
    for position, record in enumerate(timeline.records):
        if isinstance(record, Sent):
            if (room := room - len(record.values)) < 0:
                break
            cause = Entry(timeline, position).cause
            rows.append([record.kind, record.time, timeline.hop(record), cause, record.values])
        elif record.kind == "receive":
            rows.append([record.kind, record.time, record.message])
        else:
            words = timeline.describe(record) if record.kind == "observe" else record.reason
            where = [timeline.numbers.get(record.node), timeline.variables.get(record.variable)]
            rows.append([record.kind, record.time, record.message, words, *where, record.weights])
    return rows


def _is_heavy(timeline: Timeline, number: int, vertex: Vertex) -> bool:
    outline = timeline.outline
    scopes = [table.scope for table in vertex.tables]
    if vertex.role == "cluster":
        held = set(vertex.holds).union(
            *scopes, *(timeline.hops[hop].scope for hop in timeline.inward[number])
        )
        scopes.append(tuple(v for v in held if outline.variables[v].fixed is None))
    return any(outline.size(scope) > _MOST_PRODUCTS for scope in scopes)
