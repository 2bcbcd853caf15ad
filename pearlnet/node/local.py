"""A node's table, π(x), λ(x) and beliefs, read out as plain arrays. Nothing here changes the node."""

import math
from collections.abc import Sequence

import numpy as np

from ..errors import OptionError, PearlnetError, UnknownName, hint, listing
from ..graphs.graph import Vertex
from ..model.labels import Label, spell
from ..model.variables import Gate, Variable
from ..numerics.arrays import Floats, Ints
from ..numerics.packing import unpack
from ..rules.choice import SUM_PRODUCT, TREE_REWEIGHTED, under
from ..rules.firing import work_cells
from ..rules.pearl import reserve_scratch
from ..rules.reweighted import weights_in
from ..rules.spec import AT, CLIQUE, FIRST_CHILD, FIRST_PARENT, GATE, RULE, SLOTS, VARIABLE, write_header
from .kernel import EXACTLY, work_out


def scratch_for(spec: Ints) -> Floats:
    """Room for the kernel to work on one vertex."""
    return np.empty(1 + spec[AT + spec[SLOTS]] + work_cells(spec))


def cells_of(spec: Ints, slot: int) -> slice:
    """Where a slot is in a vertex's inbox."""
    return slice(spec[AT + slot], spec[AT + slot + 1])


def parents_of(vertex: Vertex) -> dict[str, int]:
    """The number of states of each parent, by name and in order."""
    spec = vertex.spec
    names = vertex.neighbours[spec[FIRST_PARENT] - spec[FIRST_CHILD] :]
    starts = spec[AT + spec[FIRST_PARENT] : AT + spec[SLOTS] + 1]
    return dict(zip(names, np.diff(starts).tolist(), strict=True))


def choose(
    node: str, what: str, names: Sequence[str], label: Label | None, error: type[PearlnetError]
) -> int:
    """The position of ``variable=`` among a node's ``names``. It may be left out if there is only one."""
    if label is None:
        if len(names) > 1:
            raise error(f"{node} holds the {what} of each of {listing(names)}; say which one with variable=")
        return 0
    if (name := spell(label)) not in names:
        raise UnknownName(f"{node} does not hold the {what} of {name!r}; {hint(name, names)}")
    return names.index(name)


def refuse_a_cluster(vertex: Vertex, attribute: str) -> None:
    """Raise if the vertex is a cluster, which lacks this attribute of Pearl's nodes."""
    if vertex.spec[RULE] == CLIQUE:
        raise OptionError(
            f"the node {vertex.name} is a cluster of variables, which has `variables` and `beliefs` but no "
            f'`{attribute}`; the methods "pearl" and "loopy" have a node for each variable'
        )


def beliefs(spec: Ints, table: Floats, inbox: Floats, rule: str = SUM_PRODUCT) -> Floats:
    """BEL for each of a vertex's variables, end to end. All are zero if no state is possible."""
    cells = np.concatenate([inbox, np.zeros(len(inbox) + spec[SLOTS])])
    kernel = under(rule, work_out)
    kernel.run(spec, table, cells, scratch_for(spec), EXACTLY, 0, int(spec[FIRST_CHILD]), 0.0, 0.0)
    return unpack(cells[len(inbox) :][: spec[AT + spec[FIRST_CHILD]]])


def pi(vertex: Vertex, inbox: Floats) -> Floats:
    """π(x) is the belief that the node would have with no evidence and no word from its children."""
    refuse_a_cluster(vertex, "pi")
    from_parents = inbox.copy()
    from_parents[: vertex.spec[AT + vertex.spec[FIRST_PARENT]]] = 1.0
    return beliefs(vertex.spec, vertex.table, from_parents, vertex.rule)


def lambda_(vertex: Vertex, inbox: Floats) -> Floats:
    """λ(x) is the belief that the node would have with no parents and a uniform prior."""
    refuse_a_cluster(vertex, "lambda_")
    slots = vertex.spec[FIRST_PARENT]
    states = vertex.spec[AT + 1]
    root = np.zeros(AT + slots + 1, np.int64)
    write_header(root, VARIABLE, 1, 0, np.full(slots, states))
    reserve_scratch(root)
    if vertex.rule == TREE_REWEIGHTED:
        uniform = np.concatenate([np.ones(2 * states), weights_in(vertex.spec, vertex.table)[:slots]])
        return beliefs(root, uniform, inbox[: slots * states], vertex.rule)
    return beliefs(root, np.ones(states), inbox[: slots * states])


def cpt(vertex: Vertex) -> Floats:
    """P(x | parents), shaped (*parents, x). A gate is written out, unless that is too large."""
    refuse_a_cluster(vertex, "cpt")
    states = vertex.variables[0].states if vertex.variables else ()
    return Variable(vertex.name, states, tuple(parents_of(vertex)), distribution(vertex)).table()


def distribution(vertex: Vertex) -> Floats | Gate:
    """``cpt``, but a gate stays a gate."""
    spec = vertex.spec
    tail = AT + spec[SLOTS] + 1
    states = int(spec[AT + 1])
    parent_states = list(parents_of(vertex).values())
    if spec[RULE] != GATE:
        return unpack(vertex.table[: math.prod(parent_states) * states]).reshape(*parent_states, states)
    rows = unpack(vertex.table[: (1 + sum(parent_states)) * states]).reshape(-1, states)
    start, *effects, _ = np.split(rows, np.cumsum([1, *parent_states]))
    first_outcomes, outcomes = spec[tail:].reshape(2, states, states)
    return Gate(tuple(effects), outcomes, start[0] if np.array_equal(first_outcomes, outcomes) else None)
