"""A network as SVG, for notebooks and for the replay page.

It is styled by attributes, which notebooks leave alone. The classes are for the replay page.
"""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from ...errors import printable
from ..text import width
from .layers import Arc
from .placement import Layout, Point, lay_out

_INK = "#1c2433"
_FAINT = "#5b6678"
_LINE = "#8b95a7"
_BAR = "#c5d3e8"
_OBSERVED = "#0f7b5a"
_TRACK = "#f2f4f8"
_TITLE = 18
_ROW = 15
_PAD = 5
_MARGIN = 14
_LEAST_WIDTH = 104
_MOST_WIDTH = 220
_VALUE_WIDTH = 42
_MOST_BARS = 6
_MOST_GAUGES = 4
_MOST_LINES = 3


class Gauge(NamedTuple):
    """The bars of one variable."""

    variable: int
    name: str
    states: Sequence[str]
    values: Sequence[float] = ()


class Box(NamedTuple):
    number: int
    name: str
    role: str  #: "variable", "factor" or "cluster"
    gauges: Sequence[Gauge] = ()
    observed: bool = False


class Link(NamedTuple):
    number: int
    parent: int
    child: int
    carries: str = ""


def draw(boxes: Sequence[Box], links: Sequence[Link]) -> str:
    """The boxes, and those links that join two of them."""
    places = {box.number: i for i, box in enumerate(boxes)}
    links = [link for link in links if link.parent in places and link.child in places]
    arcs: list[Arc] = [(places[link.parent], places[link.child]) for link in links]
    drawn = [_contents(box) for box in boxes]
    layout = lay_out([size for size, _ in drawn], arcs)
    across, down = (round(size + 2 * _MARGIN) for size in layout.size)
    pointed = [boxes[child].role == "variable" for _, child in arcs]
    frame = f'width="{across}" height="{down}"'
    return "".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{-_MARGIN} {-_MARGIN} {across} {down}" '
            f'{frame} font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{_INK}">',
            f'<rect class="paper" x="{-_MARGIN}" y="{-_MARGIN}" {frame} rx="8" fill="#fff"/>',
            *(_link(*parts, layout) for parts in zip(links, layout.routes, pointed, strict=True)),
            *(_box(box, at, *parts) for box, at, parts in zip(boxes, layout.centres, drawn, strict=True)),
            "</svg>",
        ]
    )


def _link(link: Link, route: list[Point], pointed: bool, layout: Layout) -> str:
    path = ""
    for (x0, y0), (x1, y1) in zip(route[::2], route[1::2], strict=True):
        x, y = (x0 + x1) / 2, (y0 + y1) / 2
        pull = (x0, y, x1, y) if layout.downward else (x, y0, x, y1)
        path += f"{'L' if path else 'M'}{x0:.1f} {y0:.1f}C{' '.join(f'{n:.1f}' for n in (*pull, x1, y1))}"
    tip = "l-4.5 -9h9z" if layout.downward else "l-9 -4.5v9z"
    head = f'<path class="head" d="M{route[-1][0]:.1f} {route[-1][1]:.1f}{tip}" fill="{_LINE}"/>' * pointed
    return (
        f'<g class="edge" data-edge="{link.number}"><title>{_text(link.carries)}</title>'
        f'<path class="line" d="{path}" fill="none" stroke="{_LINE}" stroke-width="1.4"/>{head}</g>'
    )


def _box(box: Box, centre: Point, size: Point, contents: str) -> str:
    stroke = f'stroke="{_OBSERVED}" stroke-width="3"' if box.observed else f'stroke="{_LINE}"'
    corner, fill = (0, "#eef1f6") if box.role == "factor" else (7, "#fff")
    return (
        f'<g class="node" data-node="{box.number}" '
        f'transform="translate({centre[0] - size[0] / 2:.1f} {centre[1] - size[1] / 2:.1f})">'
        f"<title>{_text(box.name)}{' (observed)' * box.observed}</title>"
        f'<rect class="frame" width="{size[0]}" height="{size[1]}" rx="{corner}" fill="{fill}" {stroke}/>'
        f"{contents}</g>"
    )


def _contents(box: Box) -> tuple[Point, str]:
    """The size of a box, and what is in it."""
    gauges = box.gauges[:_MOST_GAUGES]
    lines = _title_lines(box)
    wanted = [_measure(line) * 1.04 for line in lines]
    wanted += [_measure(state) + _VALUE_WIDTH for gauge in gauges for state in gauge.states[:_MOST_BARS]]
    across = round(min(max(max(wanted) + 2 * _PAD, _LEAST_WIDTH if gauges else 44), _MOST_WIDTH))
    room = across - 2 * _PAD
    y = 0
    parts = []
    for line in lines:
        y += _TITLE if not y else _ROW
        style = f'class="name" x="{across / 2}" y="{y - 3}" text-anchor="middle" font-weight="bold"'
        parts.append(f"<text {style}>{_text(line, room / 1.04 + 1)}</text>")
    y += 2
    for gauge in gauges:
        if box.role == "cluster":
            parts.append(_remark(gauge.name, y, room))
            y += _ROW
        shown = len(gauge.states) if len(gauge.states) <= _MOST_BARS else _MOST_BARS - 1
        bars = "".join(_bar(gauge, i, y + i * _ROW, room) for i in range(shown))
        parts.append(f'<g class="gauge" data-variable="{gauge.variable}">{bars}</g>')
        y += shown * _ROW
        if more := len(gauge.states) - shown:
            parts.append(_remark(f"+ {more} more states", y, room))
            y += _ROW
    if more := len(box.gauges) - len(gauges):
        parts.append(_remark(f"+ {more} more", y, room))
        y += _ROW
    return (across, y + 3), "".join(parts)


def _title_lines(box: Box) -> list[str]:
    """A cluster's name is a list, which is broken after its commas."""
    lines = [""]
    for word in box.name.replace(",", ",\0").split("\0") if box.role == "cluster" else [box.name]:
        if lines[-1] and len(lines) < _MOST_LINES and _measure(lines[-1] + word) > 0.8 * _MOST_WIDTH:
            lines.append("")
        lines[-1] += word
    return lines


def _bar(gauge: Gauge, state: int, y: int, room: int) -> str:
    """Placed without transforms, of which a browser cannot repaint thousands smoothly."""
    value = gauge.values[state] if len(gauge.values) else 0.0
    shape = f'x="{_PAD}" y="{y}" height="14" rx="2"'
    return (
        f'<rect class="track" {shape} width="{room}" fill="{_TRACK}"/>'
        f'<rect class="bar" {shape} width="{value * room:.1f}" fill="{_BAR}"/>'
        f'<text x="{_PAD + 2}" y="{y + 11}">{_text(gauge.states[state], room - _VALUE_WIDTH + 1)}</text>'
        f'<text class="value" x="{_PAD + room - 2}" y="{y + 11}" text-anchor="end">'
        f"{_text(_short(value))}</text>"
    )


def _short(value: float) -> str:
    """Three decimals, but only what is certain or impossible looks it."""
    if value in (0, 1):
        return f"{value:g}"
    return "<.001" if value < 0.0005 else ">.999" if value >= 0.9995 else f"{value:.3f}"


def _remark(words: str, y: int, room: int) -> str:
    return (
        f'<text x="{_PAD + 2}" y="{y + 11}" fill="{_FAINT}" font-style="italic">{_text(words, room)}</text>'
    )


def _measure(words: str) -> float:
    """Roughly how wide some text is, with no font to ask."""
    return sum(
        4.0 if c in "iljtfrI ,.()1" else 8.6 if c.isupper() or c in "mw" else 6.9 * width(c) for c in words
    )


def _text(words: str, room: float = float("inf")) -> str:
    words = printable(words)
    if _measure(words) > room:
        words = words[: int(room / 4)]
        while words and _measure(words) + 10 > room:
            words = words[:-1]
        words += "…"
    return escape(words)
