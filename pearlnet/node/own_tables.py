"""A node that replaces a table of its own, with no network at hand."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..errors import ModelError, UnknownName, hint, listing
from ..graphs.graph import Graph, Vertex
from ..graphs.pearl_graph import PearlGraph
from ..model.frozen import Model
from ..model.gates import GateDefinition
from ..model.labels import Label, spell
from ..model.tables import Table
from ..model.variables import Variable
from ..rules.pearl import reserve_scratch
from ..rules.spec import AT, CLIQUE, FIRST_PARENT, RULE, SLOTS
from .events import NewTable
from .tables import Family, Part, chain_of, family_of, table_of
from .zeros import has_zeros


class OwnFamily(NamedTuple):
    """A table that a node can replace."""

    family: Family
    start: int = 0  #: where it is among a cluster's tables


def own_families(graph: Graph, vertex: int) -> list[OwnFamily]:
    """Those of a vertex. A cluster has only a piece of a large gate, which it cannot replace alone."""
    model = graph.model
    if isinstance(graph, PearlGraph):
        return [OwnFamily(family_of(model, vertex))]
    return [
        OwnFamily(family_of(model, number), graph.families.table_at.item(number))
        for number in graph.vertex_families(vertex)
        if number < len(model.scopes) and len(chain_of(model, number)) == 1
    ]


def new_table(
    vertex: Vertex, families: Sequence[OwnFamily], table: Table | GateDefinition, label: Label | None
) -> NewTable:
    """Check a table, and make the vertex that has it."""
    is_cluster = vertex.spec[RULE] == CLIQUE
    if not (families or is_cluster):
        families = [OwnFamily(_unlabelled(vertex, table))]
    family, start = _choose(vertex.name, families, label)
    part = family.checked(table)
    model = _alone(family, part)
    if is_cluster:
        values = model.expanded.tables[model.expanded.table_at[-2] :]
        tables = vertex.table.copy()
        tables[start : start + len(values)] = values
        vertex = vertex._replace(table=tables)
    else:
        vertex = _with_rule_of(PearlGraph(model).vertex(len(family.parents)), vertex)
    return NewTable(part.name, vertex, has_zeros(table_of(part)))


def _choose(node: str, families: Sequence[OwnFamily], label: Label | None) -> OwnFamily:
    by_name = {own.family.name: own for own in families}
    if not by_name:
        raise ModelError(f"{node} holds no table that it can replace by itself")
    if label is None and len(by_name) > 1:
        raise ModelError(f"{node} holds the tables of {listing(by_name)}; say which one with variable=")
    if label is not None and spell(label) not in by_name:
        raise UnknownName(
            f"{node} does not hold the table of {spell(label)!r}; {hint(spell(label), by_name)}"
        )
    return families[0] if label is None else by_name[spell(label)]


def _unlabelled(vertex: Vertex, table: Table | GateDefinition) -> Family:
    """The family of a node that knows how many states its parents have, but not their labels."""
    spec = vertex.spec
    sizes = np.diff(spec[AT + spec[FIRST_PARENT] : AT + spec[SLOTS] + 1]).tolist()
    if sizes and not isinstance(table, Sequence | np.ndarray):
        raise ModelError(f"{vertex.name} does not know its parents' labels, so give its table as an array")
    names = vertex.neighbours[spec[FIRST_PARENT] - 1 :]
    parents = [
        Variable(name, tuple(map(str, range(size))), (), None)
        for name, size in zip(names, sizes, strict=True)
    ]
    return Family(vertex.name, parents, vertex.variables[0] if vertex.variables else None)


def _alone(family: Family, part: Part) -> Model:
    """A network of just the parents and, last, the variable or factor."""
    if isinstance(part, Variable):
        return Model("", [*family.parents, part], [])
    return Model("", family.parents, [part])


def _with_rule_of(childless: Vertex, vertex: Vertex) -> Vertex:
    """The vertex with the other's table and rule, since a gate may replace a table, or a table a gate."""
    slots = vertex.spec[: AT + vertex.spec[SLOTS] + 1]
    tail = childless.spec[AT + childless.spec[SLOTS] + 1 :]
    spec = np.concatenate([slots, tail])
    spec[RULE] = childless.spec[RULE]
    reserve_scratch(spec)
    return vertex._replace(spec=spec, table=childless.table)
