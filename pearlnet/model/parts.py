"""The parts of a network, which are its variables and factors: finding one, and making its replacement."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..errors import ModelError, UnknownName, hint
from .frozen import Model
from .labelled import as_mapping
from .labels import Label, is_blank, spell
from .tables import Table, conditional_table, potential_table
from .variables import Gate, GateDefinition, Potential, Variable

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
        return Variable(self.name, states, names, cpt, tuple(parent.states for parent in self.parents))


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


def forced(model: Model, states: Mapping[Any, Label]) -> list[Variable]:
    """These variables with no parents, and each certain of its given state."""
    states = as_mapping(states)
    if not isinstance(states, Mapping):
        raise ModelError(f"do takes a mapping from variables to their forced states, not {states!r:.60}")
    in_factors = {name: factor.name for factor in model.factors for name in factor.variables}
    parts = {}
    for name, label in states.items():
        variable = model.variables[model.number(name)]
        if is_blank(label):
            raise ModelError(f"{variable.name} needs a state to be forced to, not the blank {label!r}")
        if variable.name in parts:
            raise ModelError(f"{variable.name} is forced twice")
        if variable.name in in_factors:
            raise ModelError(
                f"{variable.name} cannot be forced, since its factor {in_factors[variable.name]} "
                "does not tell cause from effect; give it as evidence instead"
            )
        certain = np.zeros(len(variable.states))
        certain[variable.index(label)] = 1.0
        parts[variable.name] = Variable(variable.name, variable.states, (), certain)
    return list(parts.values())
