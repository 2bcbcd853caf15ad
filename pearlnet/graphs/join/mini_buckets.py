"""Bucket elimination on scopes alone, cutting variables out of any bucket that grows too large.

Every table is a cluster, and so is every bucket. Uncut, a cluster passes all of its variables but
the one it eliminates to one later bucket, and the result is a junction tree. A variable that is cut
has to travel by another edge, which closes a loop.

A *link* is one variable of one table, and has a strength. Cuts split a variable's links into pieces
that hear of each other only round a loop. The strength of all but its strongest piece counts as lost.
"""

import math
from typing import NamedTuple

import numpy as np

from ...numerics import jit
from ...numerics.arrays import Floats, Ints

NOWHERE = -1


class Buckets(NamedTuple):
    """The clusters: first the tables, then a bucket for each step of ``order``.

    Cluster c passes on ``passed[passed_at[c]:passed_at[c + 1]]``. Those not marked ``cut`` go to
    the cluster ``receiver[c]``, which is NOWHERE only if there are none.
    """

    order: Ints
    passed_at: Ints
    passed: Ints
    cut: Ints
    receiver: Ints
    loss: float
    entries: float  #: the total size of the buckets


@jit.Kernel
def cut_buckets(
    cards: Ints, scope_at: Ints, scope: Ints, strengths: Floats, order: Ints, max_table: float, room: int
) -> Buckets:
    """Eliminate in ``order``, which holds every variable of the scopes. ``room`` bounds ``len(passed)``.

    A bucket is cut down until it has ``max_table`` entries, or is no larger than one of its members.
    """
    tables = len(scope_at) - 1
    clusters = tables + len(order)
    passed_at = np.zeros(clusters + 1, np.int64)
    receiver = np.full(clusters, NOWHERE)
    passed = np.empty(room, np.int64)
    cut = np.zeros(room, np.int64)
    carried = np.empty(room)
    step_of = np.zeros(len(cards), np.int64)
    place = np.zeros(len(cards), np.int64)
    first = np.full(len(order), NOWHERE)  # each bucket's first member
    following = np.full(clusters, NOWHERE)  # the next member of the same bucket
    uncut = np.zeros(len(cards))  # the strength not yet cut
    cut_off = np.zeros(len(cards))  # the strongest piece that was cut
    largest = np.zeros(len(cards))  # the strongest piece in this bucket
    for step in range(len(order)):
        step_of[order[step]] = step
    for i in range(len(scope)):
        passed[i] = scope[i]
        carried[i] = strengths[i]
        uncut[scope[i]] += strengths[i]
    loss = entries = 0.0
    for c in range(clusters):
        start = passed_at[c]
        end = scope_at[c + 1] if c < tables else start
        if c >= tables:
            step = c - tables
            size = float(cards[order[step]])
            widest = 0
            member = first[step]
            while member != NOWHERE:
                widest = max(widest, passed_at[member + 1] - passed_at[member] - 1)
                for i in range(passed_at[member], passed_at[member + 1]):
                    v = passed[i]
                    if v != order[step]:
                        if not (start <= place[v] < end and passed[place[v]] == v):
                            place[v] = end
                            passed[end] = v
                            carried[end] = 0.0
                            largest[v] = 0.0
                            size *= cards[v]
                            end += 1
                        carried[place[v]] += carried[i]
                        largest[v] = max(largest[v], carried[i])
                member = following[member]
            while size > max_table and end - start > widest:
                weakest = start
                least = math.inf
                lost = 0.0
                for i in range(start, end):
                    v = passed[i]
                    cost = max(cut_off[v], uncut[v]) - max(cut_off[v], largest[v], uncut[v] - carried[i])
                    # As in a cache, what is not needed for long makes room in more buckets.
                    relief = math.log(cards[v]) * math.sqrt(step_of[v] - step)
                    if cost < least * relief:
                        weakest = i
                        least = cost / relief
                        lost = cost
                v = passed[weakest]
                end -= 1
                loss += lost
                uncut[v] -= carried[weakest]
                cut_off[v] = max(cut_off[v], largest[v])
                passed[weakest] = passed[end]
                carried[weakest] = carried[end]
                widest = _cut_out(v, first[step], following, passed_at, passed, cut) - 1
                size = float(cards[order[step]])
                for i in range(start, end):
                    size *= cards[passed[i]]
            entries += size
        passed_at[c + 1] = end
        soonest = len(order)
        for i in range(start, end):
            soonest = min(soonest, step_of[passed[i]])
        if start < end:
            receiver[c] = tables + soonest
            following[c] = first[soonest]
            first[soonest] = c
    end = passed_at[clusters]
    return Buckets(order, passed_at, passed[:end], cut[:end], receiver, loss, entries)


def _cut_out(v: int, member: int, following: Ints, passed_at: Ints, passed: Ints, cut: Ints) -> int:
    """Cut a variable from each of a bucket's members, and return the most that one has left."""
    widest = 0
    while member != NOWHERE:
        left = 0
        for i in range(passed_at[member], passed_at[member + 1]):
            cut[i] |= passed[i] == v
            left += 1 - cut[i]
        widest = max(widest, left)
        member = following[member]
    return widest
