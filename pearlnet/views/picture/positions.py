"""Boxes that have places of their own: those that a file gave them, or their places in a grid."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...numerics.arrays import Floats
from ..distances import distances_from
from .layers import Arc
from .placement import Layout, Point, scale_of

_GAP = 13.0  # between boxes
_ARROW_GAP = 28.0  # between boxes, if there are arrows to fit in
_STRETCHES = (1.0, 0.8, 1.25, 0.6, 1.6)  # of x against y
_USUAL = 80  # the percentile of how far the boxes need spreading
_MOST_SPREAD = 1.4  # times that; a box that needs more is moved out of the way instead
_ASIDE = 0.5  # of the usual arc: how far from its one neighbour a box with no place goes
_LEAST_SIDE = 3  # of a grid; smaller ones look better in layers


def lay_out_at(
    sizes: Sequence[Point], arcs: Sequence[Arc], positions: Mapping[int, Point], *, arrows: bool
) -> Layout | None:
    """The boxes at these positions, spread just enough for their sizes. None if those say too little."""
    points = _filled_in(len(sizes), arcs, positions)
    if points is None or 2 * len(np.unique(points, axis=0)) <= max(len(sizes), 2):
        return None
    halves = np.array(sizes, float) / 2
    padded = halves + (_ARROW_GAP if arrows else _GAP) / 2
    spreads = [_spread(points * (stretch, 1), padded) for stretch in _STRETCHES]
    centres = _parted(max(spreads, key=lambda spread: scale_of(np.ptp(spread, axis=0).tolist())), padded)
    centres -= (centres - halves).min(axis=0)
    routes = [[_exit(centres, halves, a, b), _exit(centres, halves, b, a)] for a, b in arcs]
    across, down = (centres + halves).max(axis=0).tolist()
    return Layout((across, down), [(x, y) for x, y in centres.tolist()], routes, downward=True, straight=True)


def grid_places(boxes: int, arcs: Sequence[Arc], factors: Collection[int]) -> dict[int, Point]:
    """The column and row of each box, if the graph is a grid; otherwise nothing.

    Leaves that hang from the grid, and factors that join two of its points, are given no place.
    """
    around = _neighbours(boxes, arcs)
    for box in [box for box in around if len(around[box]) == 1]:
        for other in around.pop(box):
            around[other].discard(box)
    for box in [box for box in factors if len(around.get(box, ())) == 2]:
        ends = around.pop(box)
        for end in ends:
            around[end] = (around[end] | ends) - {box, end}
    corners = [box for box in around if len(around[box]) == 2]
    if len(corners) != 4:
        return {}
    from_left = distances_from([corners[0]], around.__getitem__)
    if len(from_left) < len(around):
        return {}
    right = min(sorted(corners[1:], key=from_left.__getitem__)[:2])
    from_right = distances_from([right], around.__getitem__)
    last = from_left[right]
    places = {
        box: ((steps - from_right[box] + last) / 2, (steps + from_right[box] - last) / 2)
        for box, steps in from_left.items()
    }
    is_grid = (
        len(set(places.values())) == len(places)
        and np.ptp(list(places.values()), axis=0).min() >= _LEAST_SIDE - 1
        and all(x.is_integer() for x, _ in places.values())
    )
    return places if is_grid else {}


def _neighbours(boxes: int, arcs: Sequence[Arc]) -> dict[int, set[int]]:
    around: dict[int, set[int]] = {box: set() for box in range(boxes)}
    for a, b in arcs:
        around[a].add(b)
        around[b].add(a)
    return around


def _filled_in(boxes: int, arcs: Sequence[Arc], positions: Mapping[int, Point]) -> Floats | None:
    """A box with no position goes among its neighbours. None if some box has no neighbour with one."""
    if not positions:
        return None
    around = _neighbours(boxes, arcs)
    lengths = [math.dist(positions[a], positions[b]) for a, b in arcs if a in positions and b in positions]
    step = float(np.median(lengths or [1.0]))
    points = np.empty((boxes, 2))
    for box in range(boxes):
        known = [positions[other] for other in around[box] if other in positions]
        if box in positions:
            points[box] = positions[box]
        elif known:
            points[box] = np.mean(known, axis=0) + (_ASIDE * step if len(known) == 1 else 0)
        else:
            return None
    return points if np.isfinite(points).all() else None


def _spread(points: Floats, halves: Floats) -> Floats:
    """The points, scaled so that nearly every box is clear of its nearest neighbour."""
    with np.errstate(divide="ignore"):
        scales = ((halves[:, None] + halves) / abs(points[:, None] - points)).min(axis=2)
    needs = np.where(np.isinf(scales), 0, scales).max(axis=1)
    return points * min(float(needs.max()), _MOST_SPREAD * float(np.percentile(needs, _USUAL)))


def _parted(centres: Floats, halves: Floats) -> Floats:
    """From the top, each box that overlaps an earlier one moves down until it is clear."""
    order = np.lexsort(centres.T)
    for done, box in enumerate(order):
        earlier = order[:done]
        reach = halves[earlier] + halves[box]
        while (hit := (abs(centres[earlier] - centres[box]) < reach - 1e-6).all(axis=1)).any():
            centres[box, 1] = (centres[earlier, 1] + reach[:, 1])[hit].max()
    return centres


def _exit(centres: Floats, halves: Floats, box: int, towards: int) -> Point:
    """Where the line from the middle of one box to that of another leaves the first."""
    line = centres[towards] - centres[box]
    x, y = (centres[box] + line / (abs(line) / halves[box]).max()).tolist()
    return x, y
