"""Placing boxes in layers. fast-sugiyama ranks, orders and aligns them; this makes room for their sizes.

Positions are worked out *along* the arcs and *across* them, and then turned to run down or to the right.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from fast_sugiyama import from_edges

Point = tuple[float, float]
Arc = tuple[int, int]

_SCREEN = (1300.0, 560.0)  # the shape to fit
_DOWNWARD_BONUS = 1.15  # parents above their children is the custom, so it wins unless it is much smaller
_ROOMY = (84.0, 44.0)  # between layers, and between neighbours in a layer
_TIGHT = (42.0, 9.0)
_SLOPE = 0.05  # broad layers stand further apart, or their arcs would lie flat
_WIDEST_GAP = 320.0
_FEW_BOXES = 16
_MANY_ARCS = 1000
_BEND = 0.15  # the share of a box's room that an arc takes in passing through a layer
_PORT = 20.0  # between the ends of arcs at one box, if there is room


class Layout(NamedTuple):
    size: Point
    centres: list[Point]
    routes: list[list[Point]]  #: by arc: where it leaves one layer and where it enters the next, in turn
    downward: bool


class _Component(NamedTuple):
    places: dict[int, Point]  # (layer, place across), for the boxes and then the bends of long arcs
    paths: dict[Arc, list[int]]


def lay_out(sizes: Sequence[Point], arcs: Sequence[Arc]) -> Layout:
    """Lay out boxes of these (width, height), downward or rightward, whichever shows them larger."""
    components = _components(len(sizes), arcs)
    down, right = (_arranged(components, sizes, arcs, downward) for downward in (True, False))
    return down if _DOWNWARD_BONUS * _scale(down) >= _scale(right) else right


def _scale(layout: Layout) -> float:
    return min(1.0, *(room / (1 + size) for room, size in zip(_SCREEN, layout.size, strict=True)))


def _components(boxes: int, arcs: Sequence[Arc]) -> list[_Component]:
    linked = sorted({box for arc in arcs for box in arc})
    dense = {box: i for i, box in enumerate(linked)}  # the library numbers its bends after the boxes it sees
    quick = len(arcs) > _MANY_ARCS
    found = (
        from_edges(
            [(dense[a], dense[b]) for a, b in arcs],
            vertex_spacing=1,
            dummy_vertices=True,
            dummy_size=_BEND,
            ranking_type="original" if quick else "minimize",
            transpose=not quick,
            check_layout=False,
        )
        if arcs
        else []
    )

    def own(number: int | str) -> int:
        return linked[int(number)] if int(number) < len(linked) else boxes + int(number)

    components = [_Component({box: (0, 0)}, {}) for box in range(boxes) if box not in dense]
    for positions, _, _, pieces in found:
        places = _in_reading_order({own(n): (-y, x) for n, (x, y) in positions}, boxes)
        paths = _paths([(own(a), own(b)) for a, b in pieces or ()], boxes)
        components.append(_Component(places | _twins_in_order(places, paths), paths))
    return sorted(components, key=lambda component: (-len(component.places), min(component.places)))


def _in_reading_order(places: dict[int, Point], boxes: int) -> dict[int, Point]:
    """The places counted from 0, and mirrored if that puts more neighbours in the order they were given."""
    in_layers = sorted((*place, box) for box, place in places.items() if box < boxes)
    agreement = sum(1 if a[2] < b[2] else -1 for a, b in pairwise(in_layers) if a[0] == b[0])
    sign = 1 if agreement >= 0 else -1
    first = min(sign * across for _, across in places.values())
    return {n: (layer, round(sign * across - first, 6)) for n, (layer, across) in places.items()}


def _twins_in_order(places: dict[int, Point], paths: dict[Arc, list[int]]) -> dict[int, Point]:
    """Boxes with the same neighbours can trade places for nothing, so they go in the order given."""
    around: dict[int, set[int]] = defaultdict(set)
    for path in paths.values():
        around[path[0]].add(path[1])
        around[path[-1]].add(path[-2])
    twins: dict[tuple[float, frozenset[int]], list[int]] = defaultdict(list)
    for box in sorted(around):
        twins[places[box][0], frozenset(around[box])].append(box)
    return {
        box: place
        for boxes in twins.values()
        for box, place in zip(boxes, sorted(places[box] for box in boxes), strict=True)
    }


def _paths(pieces: list[Arc], boxes: int) -> dict[Arc, list[int]]:
    onward = dict(pieces)
    paths = {}
    for piece in pieces:
        if piece[0] < boxes:
            path = list(piece)
            while path[-1] >= boxes:
                path.append(onward[path[-1]])
            paths[path[0], path[-1]] = path
    return paths


def _arranged(
    components: list[_Component], sizes: Sequence[Point], arcs: Sequence[Arc], downward: bool
) -> Layout:
    gaps = _ROOMY if len(sizes) <= _FEW_BOXES else _TIGHT
    extents = [(height, width) if downward else (width, height) for width, height in sizes]
    parts = [_placed(component, extents, gaps) for component in components]
    area = sum((part.size[0] + gaps[1]) * (part.size[1] + gaps[1]) for part in parts)
    shelf = math.sqrt(area * (_SCREEN[0] / _SCREEN[1]) ** (1 if downward else -1)) * 1.4
    centres = dict[int, Point]()
    routes = dict[Arc, list[Point]]()
    along = across = length = breadth = 0.0
    for part in parts:  # side by side, on as many shelves as suit the screen
        if across and across + part.size[1] > max(shelf, breadth, _SCREEN[not downward] / 2):
            along = length + gaps[0] / 2
            across = 0.0
        step = -1 if downward else 1
        centres |= {box: _moved(point, along, across, step) for box, point in part.centres.items()}
        routes |= {
            arc: [_moved(point, along, across, step) for point in route] for arc, route in part.routes.items()
        }
        length = max(length, along + part.size[0])
        breadth = max(breadth, across + part.size[1])
        across += part.size[1] + 2 * gaps[1]
    size = (breadth, length) if downward else (length, breadth)
    return Layout(size, [centres[box] for box in range(len(sizes))], [routes[arc] for arc in arcs], downward)


def _moved(point: Point, along: float, across: float, step: int) -> Point:
    x, y = (point[0] + along, point[1] + across)[::step]
    return x, y


class _Placed(NamedTuple):
    size: Point
    centres: dict[int, Point]
    routes: dict[Arc, list[Point]]


def _placed(component: _Component, extents: list[Point], gaps: Point) -> _Placed:
    places = component.places
    extent = {n: extents[n] if n < len(extents) else (0.0, 0.0) for n in places}
    depths: dict[float, float] = defaultdict(float)
    for n, (layer, _) in places.items():
        depths[layer] = max(depths[layer], extent[n][0])
    across = _spread(places, {n: size for n, (_, size) in extent.items()}, gaps[1])
    breadth = max(across[n] + extent[n][1] / 2 for n in places)
    gap = min(max(gaps[0], _SLOPE * breadth), _WIDEST_GAP)
    middles = {}
    length = -gap
    for layer in sorted(depths):
        middles[layer] = length + gap + depths[layer] / 2
        length += gap + depths[layer]
    ports = _ports(component.paths, across, extent)

    def route(path: list[int]) -> list[Point]:
        points = []
        for a, b in pairwise(path):
            for n, other, side in ((a, b, 1), (b, a, -1)):
                layer = places[n][0]
                reach = (extent[n][0] or depths[layer]) / 2
                points.append((middles[layer] + side * reach, across[n] + ports.get((n, other), 0.0)))
        return points

    return _Placed(
        (length, breadth),
        {n: (middles[layer], across[n]) for n, (layer, _) in places.items() if n < len(extents)},
        {arc: route(path) for arc, path in component.paths.items()},
    )


def _spread(places: dict[int, Point], breadths: dict[int, float], gap: float) -> dict[int, float]:
    """Stretch the places across just enough for the boxes, keeping what is aligned in line."""
    unit = min(size for size in breadths.values() if size) + gap
    across: dict[int, float] = {}
    taken: dict[float, float] = {}  # by layer
    before = position = 0.0
    for place, group in groupby(sorted(places, key=lambda n: (places[n][1], n)), lambda n: places[n][1]):
        aligned = list(group)
        needed = max(taken.get(places[n][0], 0.0) + breadths[n] / 2 for n in aligned)
        position = max(position + unit * (place - before), needed)
        before = place
        for n in aligned:
            across[n] = position
            taken[places[n][0]] = position + breadths[n] / 2 + gap
    return across


def _ports(
    paths: dict[Arc, list[int]], across: dict[int, float], extent: dict[int, Point]
) -> dict[Arc, float]:
    """By (box, next point on the arc): how far from the middle of the box's side the arc ends."""
    sides: dict[tuple[int, bool], list[int]] = defaultdict(list)
    for path in paths.values():
        sides[path[0], True].append(path[1])
        sides[path[-1], False].append(path[-2])
    ports = {}
    for (box, _), others in sides.items():
        apart = min(max(_PORT, extent[box][1] / (len(others) + 2)), 0.9 * extent[box][1] / len(others))
        for i, other in enumerate(sorted(others, key=across.__getitem__)):
            ports[box, other] = apart * (i - (len(others) - 1) / 2)
    return ports
