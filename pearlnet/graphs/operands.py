"""What a vertex multiplies together: its tables, and all that it has heard."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..numerics.arrays import Floats
from .clique_blocks import FREE
from .clusters import ClusterGraph
from .graph import Graph


class Operand(NamedTuple):
    """Packed values with an axis for each of some variables."""

    variables: Sequence[int]
    values: Floats


def heard_by(graph: Graph, inboxes: Floats, vertex: int) -> Iterator[Operand]:
    """The evidence and the message in each of a vertex's slots."""
    wiring = graph.wiring
    for slot in range(wiring.slot_at[vertex], wiring.slot_at[vertex + 1]):
        heard = in_slot(graph, slot, inboxes[wiring.cell_at[slot] :])
        if heard.variables:
            yield heard


def in_slot(graph: Graph, slot: int, cells: Floats) -> Operand:
    """A view of the first of these cells as the contents of a slot."""
    return _shaped(graph, graph.slot_variables(slot), cells)


def tables_of(graph: ClusterGraph, cluster: int) -> Iterator[Operand]:
    """A cluster's tables."""
    families = graph.families
    for f in graph.vertex_families(cluster):
        table = _shaped(graph, scope_of(graph, f), families.tables[families.table_at[f] :])
        yield _at_known_states(graph, table)


def _at_known_states(graph: ClusterGraph, whole: Operand) -> Operand:
    """The same without the axes of the variables that are cut out of the graph."""
    fixed = {v: graph.clusters.fixed.item(v) for v in whole.variables}
    at = [slice(None) if state == FREE else state for state in fixed.values()]
    return Operand([v for v, state in fixed.items() if state == FREE], whole.values[(*at, ...)])


def scope_of(graph: Graph, family: int) -> list[int]:
    """The variables of one of a graph's families, which may be a link in a gate's chain."""
    families = graph.families
    scope: list[int] = families.scope[families.scope_at[family] : families.scope_at[family + 1]].tolist()
    return scope


def _shaped(graph: Graph, variables: Sequence[int], values: Floats) -> Operand:
    shape = graph.families.cards[list(variables)].tolist()
    return Operand(variables, values[: math.prod(shape)].reshape(shape))
