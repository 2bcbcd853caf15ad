"""The outline of a network, pieced together from its lone nodes.

A neighbour that is in no record gets a stand-in with a level table, so that its messages have a sender.
"""

import heapq
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np

from ...errors import FormatError
from ...graphs.pearl_graph import PearlGraph
from ...model.frozen import Model
from ...model.variables import Potential, Variable
from ...node import local
from ...node.lone_cluster import Cluster, Member, Scope
from ...node.mailbox import DOUBLE, Port
from ...node.node import Node
from ..record import outline
from ..record.outline import Edge, Outline, Table, Vertex, outline_of


def piece_together(nodes: Mapping[str, Node]) -> Outline:
    parents = _parents_in_order(nodes)
    clusters = {name: node.cluster for name, node in nodes.items() if node.cluster}
    if not clusters:
        return outline_of(PearlGraph(_model(nodes, parents)))
    if len(clusters) < len(nodes):
        raise FormatError("the records mix clusters with other nodes")
    return _outline_of_clusters(nodes, clusters, parents)


def _parents_in_order(nodes: Mapping[str, Node]) -> dict[str, list[str]]:
    """The parents of every node, stand-ins too. Parents come first, and otherwise the order is the network's."""
    parents = {name: list(node.parents) for name, node in nodes.items()}
    for name, node in nodes.items():
        for other, port in node.mailbox.ports.items():
            if other in nodes:
                back = nodes[other].mailbox.ports.get(name)
                if not back or back.kind == port.kind or _size(back) != _size(port):
                    raise FormatError(f"the records of {name} and {other} are not of the same network")
            else:
                parents.setdefault(other, [])
        for child in set(node.children) - nodes.keys():
            parents[child].append(name)

    numbers = {name: node.part.number for name, node in nodes.items() if node.part}
    sorter = TopologicalSorter(parents)
    try:
        sorter.prepare()
    except CycleError:
        raise FormatError("the records are not of one network: their arcs form a cycle") from None
    ready: list[tuple[int, str]] = []
    in_order = {}
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (numbers.get(name, -1), name))
        _, name = heapq.heappop(ready)
        in_order[name] = parents[name]
        sorter.done(name)
    return in_order


def _size(port: Port) -> int:
    return (port.span.stop - port.span.start) // DOUBLE


def _model(nodes: Mapping[str, Node], parents: Mapping[str, list[str]]) -> Model:
    sizes = {parent: _size(node.mailbox.ports[parent]) for node in nodes.values() for parent in node.parents}
    variables: dict[str, Variable] = {}
    factors = []
    for name, causes in parents.items():
        node = nodes.get(name)
        shape = [len(variables[cause].states) for cause in causes]
        if node and node.variables:
            cpt = local.distribution(node.vertex)
            is_markov = not causes and (node.cpt == 1).all() and node.cpt.size > 1
            states = node.vertex.variables[0].states
            variables[name] = Variable(name, states, tuple(causes), None if is_markov else cpt)
        elif node:
            factors.append(Potential(name, tuple(causes), node.cpt.reshape(shape)))
        elif name in sizes:
            states = tuple(f"state {number}" for number in range(1, sizes[name] + 1))
            variables[name] = Variable(
                name, states, tuple(causes), np.full([*shape, sizes[name]], 1 / sizes[name])
            )
        else:
            factors.append(Potential(name, tuple(causes), np.ones(shape)))
    return Model("", list(variables.values()), factors)


def _outline_of_clusters(
    nodes: Mapping[str, Node], clusters: Mapping[str, Cluster], parents: Mapping[str, list[str]]
) -> Outline:
    in_order = [clusters[name] for name in parents if name in clusters]
    held = [cluster.variables[v] for cluster in in_order for v in cluster.holds]
    members = dict.fromkeys([*held, *(member for cluster in in_order for member in cluster.variables)])
    if len(set(held)) < len(held) or len({member.name for member in members}) < len(members):
        raise FormatError("the records are not of one network: their clusters disagree about a variable")
    numbers: dict[Member, int] = {member: v for v, member in enumerate(members)}
    places = {name: place for place, name in enumerate(parents)}

    def scope_in(cluster: Cluster, scope: Scope) -> Scope:
        return tuple(numbers[cluster.variables[v]] for v in scope)

    tables: dict[str, list[Table]] = {name: [] for name in parents}
    edges: dict[tuple[int, int], Scope] = {}  # by child and parent
    for name, cluster in clusters.items():
        values = iter(nodes[name].vertex.table.tolist())
        for own in cluster.tables:
            entries = tuple(next(values) for _ in range(cluster.size(own.scope)))
            tables[name].append(Table(own.name, scope_in(cluster, own.scope), entries, own.conditional))
        for separator in (*cluster.children, *cluster.parents):
            scope = scope_in(cluster, separator.scope)
            parent, child = sorted([places[name], places[separator.neighbour]])
            edges[child, parent] = scope
            if separator.neighbour not in clusters:
                level = (1.0,) * cluster.size(separator.scope)
                tables[separator.neighbour].append(Table("a node with no record", scope, level, False))

    holds = {name: scope_in(cluster, cluster.holds) for name, cluster in clusters.items()}
    return Outline(
        tuple(outline.Variable(member.name, member.states) for member in members),
        tuple(Vertex(name, "cluster", holds.get(name, ()), tuple(tables[name])) for name in parents),
        tuple(Edge(parent, child, scope) for (child, parent), scope in sorted(edges.items())),
    )
