"""Replacing a table while a run goes on. The nodes and edges stay as they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..errors import ModelError, OptionError, UnknownName, hint
from ..graphs.clusters import ClusterGraph
from ..graphs.graph import Graph
from ..graphs.pearl_graph import PearlGraph
from ..model.frozen import Model
from ..model.gates import GateDefinition
from ..model.labels import Label, spell
from ..model.tables import Table, conditional_table, potential_table
from ..model.variables import Gate, Potential, Variable
from ..numerics.arrays import Floats
from ..rules.choice import SUM_PRODUCT

#: A variable or a factor, with its table.
Definition = Variable | Potential


class Family(NamedTuple):
    """The variables of one table, of which only the names and states are needed."""

    name: str
    parents: Sequence[Variable]  #: a factor's are all its variables
    child: Variable | None  #: None for a factor

    def checked(self, table: Table | GateDefinition) -> Definition:
        """The variable or factor with a new table, which is given as ``add`` or ``add_factor`` takes it."""
        names = tuple(parent.name for parent in self.parents)
        if self.child is None:
            return Potential(self.name, names, potential_table(self.name, self.parents, table))  # type: ignore[arg-type]
        states = self.child.states
        bound = table.bind(self.name, states, self.parents) if isinstance(table, GateDefinition) else table
        cpt = bound if isinstance(bound, Gate) else conditional_table(self.name, states, self.parents, bound)
        return Variable(self.name, states, names, cpt)


def table_of(definition: Definition) -> Floats | Gate | None:
    return definition.cpt if isinstance(definition, Variable) else definition.table


def number_of(model: Model, label: Label) -> int:
    """The number of a variable or a factor."""
    name = spell(label)
    if name in model.numbers:
        return model.numbers[name]
    if name not in model.names:
        raise UnknownName(f"there is no variable or factor {name!r}; {hint(name, model.names)}")
    return model.names.index(name)


def family_of(model: Model, number: int) -> Family:
    """The family of a variable or a factor. It holds none of the model's tables."""
    scope = [replace(model.variables[v], parents=(), cpt=None) for v in model.scopes[number]]
    if number < len(model.variables):
        return Family(model.names[number], scope[:-1], scope[-1])
    return Family(model.names[number], scope, None)


def chain_of(model: Model, number: int) -> list[int]:
    """The families of ``model.chained`` that hold a table: a large gate's links, and then its own."""
    links = enumerate(model.links, len(model.scopes))
    return [*(family for family, (gate, _) in links if gate == number), number]


def is_split(graph: Graph, number: int) -> bool:
    """Whether this is a large gate that the graph holds as a chain of small tables."""
    model = graph.model
    return isinstance(graph, ClusterGraph) and number in model.gates and len(chain_of(model, number)) > 1


def redefined(model: Model, definition: Definition) -> Model:
    """Another model, in which this replaces the variable or factor of its name."""
    variables = [*model.variables]
    factors = [*model.factors]
    number = number_of(model, definition.name)
    if isinstance(definition, Variable):
        variables[number] = definition
    else:
        factors[number - len(variables)] = definition
    changed = Model(model.name, tuple(variables), tuple(factors))
    changed.positions = model.positions
    return changed


def without_new_links(model: Model, definition: Definition) -> Definition:
    """A gate is written out if the model has no chain of links for it."""
    is_chained = len(chain_of(model, number_of(model, definition.name))) > 1
    if isinstance(definition, Variable) and isinstance(definition.cpt, Gate) and not is_chained:
        return replace(definition, cpt=definition.table())
    return definition


def checked_for(graph: Graph, label: Label, table: Table | GateDefinition) -> Definition:
    """A variable or factor with a new table, in a form that fits where the graph holds the old one."""
    if graph.rule != SUM_PRODUCT:
        raise OptionError(f'a table can be replaced only under the rule "sum-product", not "{graph.rule}"')
    model = graph.model
    number = number_of(model, label)
    definition = family_of(model, number).checked(table)
    if not isinstance(graph, ClusterGraph):
        return definition
    if is_split(graph, number) and not isinstance(table_of(definition), Gate):
        raise ModelError(
            f"{definition.name}: the clusters were laid out for a gate, so its new table must be a gate too"
        )
    return without_new_links(model, definition)


def graph_with(graph: Graph, definition: Definition) -> Graph:
    """The same graph, with a variable or factor that ``checked_for`` gave."""
    model = redefined(graph.model, definition)
    if isinstance(graph, ClusterGraph):
        return ClusterGraph(model, model.chained, graph.clusters, graph.entries)
    return PearlGraph(model)


def holders_of(graph: Graph, name: str) -> list[int]:
    """The vertices that hold a table. Only a large gate can be spread over several."""
    number = number_of(graph.model, name)
    if isinstance(graph, ClusterGraph):
        return sorted(set(graph.clusters.home[chain_of(graph.model, number)].tolist()))
    return [number]
