"""Breadth-first search, for laying out grids and for listing paths."""

from collections import deque
from collections.abc import Callable, Iterable


def distances_from(starts: Iterable[int], neighbours: Callable[[int], Iterable[int]]) -> dict[int, int]:
    """By node, if it can be reached: how many steps it is from the nearest of ``starts``."""
    distances = dict.fromkeys(starts, 0)
    waiting = deque(distances)
    while waiting:
        node = waiting.popleft()
        for other in neighbours(node):
            if other not in distances:
                distances[other] = distances[node] + 1
                waiting.append(other)
    return distances
