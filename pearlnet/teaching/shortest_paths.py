"""The paths between two sets of variables, shortest first, by Yen's algorithm.

Every path but the first leaves an earlier one at some step. Each such *branch* is queued under a lower
bound on its length, and is searched only when it comes to the front. So the work goes with the paths
that are asked for, however many more there are.
"""

import heapq
from collections import deque
from collections.abc import Collection, Iterator
from itertools import count
from typing import NamedTuple

from ..model.separation import Question


class _Branch(NamedTuple):
    """The paths that begin with the first ``shared`` nodes of ``path``, and then avoid those ``tried``."""

    length: int  #: of the shortest of them; until that is found, a lower bound
    is_unsearched: bool  #: if not, ``path`` is the shortest
    number: int  #: to break ties
    path: list[int]
    shared: int
    tried: frozenset[int]


def shortest_first(question: Question) -> Iterator[list[int]]:
    """The paths that touch the sources only at their start, and the targets only at their end."""
    model = question.model
    neighbours = [[*model.parents(v), *model.children[v]] for v in range(len(model.scopes))]
    steps_left = _steps_to(question.targets, neighbours)
    numbers = count()
    waiting = [_Branch(1, True, next(numbers), [source], 1, frozenset()) for source in question.sources]
    while waiting:
        branch = heapq.heappop(waiting)
        path = branch.path
        if branch.is_unsearched:
            if found := _shortest_ending(path[: branch.shared], branch.tried, neighbours, question):
                heapq.heappush(waiting, branch._replace(length=len(found), is_unsearched=False, path=found))
            continue
        yield path
        for shared in range(branch.shared, len(path)):
            tried = frozenset([path[shared], *(branch.tried if shared == branch.shared else ())])
            came_from = path[shared - 2] if shared > 1 else None
            onwards = [v for v in neighbours[path[shared - 1]] if v not in tried and v != came_from]
            if onwards:
                at_least = shared + 1 + min(steps_left[v] for v in onwards)
                heapq.heappush(waiting, _Branch(at_least, True, next(numbers), path, shared, tried))


def _steps_to(targets: Collection[int], neighbours: list[list[int]]) -> dict[int, int]:
    """By node, if it is connected to any target: how far the nearest is."""
    steps = dict.fromkeys(targets, 0)
    waiting = deque(targets)
    while waiting:
        v = waiting.popleft()
        for other in neighbours[v]:
            if other not in steps:
                steps[other] = steps[v] + 1
                waiting.append(other)
    return steps


def _shortest_ending(
    start: list[int], tried: Collection[int], neighbours: list[list[int]], question: Question
) -> list[int] | None:
    """The shortest path that begins with ``start``, and does not go next to any of ``tried``."""
    before = dict.fromkeys([*question.sources, *start], -1)
    waiting = deque(start[-1:])
    while waiting:
        v = waiting.popleft()
        if v in question.targets:
            ending = []
            while v != start[-1]:
                ending.append(v)
                v = before[v]
            return start + ending[::-1]
        for other in neighbours[v]:
            if other not in before and not (v == start[-1] and other in tried):
                before[other] = v
                waiting.append(other)
    return None
