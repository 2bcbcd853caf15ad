"""Listeners: leaves that hold no table, hung on a tree of clusters to overhear the beliefs of families.

A listener has a family's variables and hangs from a cluster that has them too. It says nothing
that matters, so the one message that it hears is P(family | e).
"""

import math
from collections.abc import Sequence

import numpy as np

from ..model.frozen import Families
from ..numerics.arrays import Ints, starts_of
from .clique_blocks import FREE
from .clusters import ClusterGraph


def with_listeners(graph: ClusterGraph, wanted: Sequence[int], families: Families) -> ClusterGraph:
    """The same clusters over the tables in ``families``, and then a listener for each wanted family."""
    tree = graph.clusters
    fixed = tree.fixed.tolist()
    scopes = [[v for v in graph.model.scopes[f] if fixed[v] == FREE] for f in wanted]
    heard = np.array([v for scope in scopes for v in scope], np.int64)
    ends = starts_of(map(len, scopes))[1:]
    home = tree.home.copy()
    home[list(wanted)] = _smallest_holders(graph, wanted, scopes)
    clusters = tree._replace(
        home=home,
        scope_at=np.append(tree.scope_at, len(tree.scope) + ends),
        scope=np.append(tree.scope, heard),
        parent=np.append(tree.parent, home[list(wanted)]),
        child=np.append(tree.child, graph.size + np.arange(len(scopes))),
        shared_at=np.append(tree.shared_at, len(tree.shared) + ends),
        shared=np.append(tree.shared, heard),
    )
    return ClusterGraph(graph.model, families, clusters, graph.entries)


def _smallest_holders(graph: ClusterGraph, wanted: Sequence[int], scopes: list[list[int]]) -> list[int]:
    """For each family, the smallest cluster that has all its variables. There it costs the least."""
    tree = graph.clusters
    cards = graph.families.cards.tolist()
    clusters = [scope.tolist() for scope in np.split(tree.scope, tree.scope_at[1:-1])]
    sizes = [math.prod(cards[v] for v in scope) for scope in clusters]
    holders: list[set[int]] = [set() for _ in cards]
    for c, scope in enumerate(clusters):
        for v in scope:
            holders[v].add(c)
    found = []
    for f, scope in zip(wanted, scopes, strict=True):
        fitting = set.intersection(*sorted((holders[v] for v in scope), key=len)) if scope else {tree.home[f]}
        found.append(min(fitting, key=lambda c: (sizes[c], c)))
    return found


def heard_cells(graph: ClusterGraph, wanted: Sequence[int]) -> tuple[Ints, Ints]:
    """Where each family's table starts if they are laid end to end, and which cells the listeners hear.

    The others go against a known state.
    """
    model = graph.model
    shapes = [[model.cards[v] for v in model.scopes[f]] for f in wanted]
    at = starts_of(map(math.prod, shapes))
    known = [slice(None) if state == FREE else state for state in graph.clusters.fixed.tolist()]
    cells = [
        np.arange(at[i], at[i + 1]).reshape(shapes[i])[tuple(known[v] for v in model.scopes[f])]
        for i, f in enumerate(wanted)
    ]
    return at, np.concatenate(cells, axis=None)


def listening_ports(graph: ClusterGraph, listeners: int) -> Ints:
    """The port of each listener, which is its last slot."""
    return graph.wiring.slot_at[graph.size - listeners + 1 :] - 1
