"""Pearl's own graph: a vertex for each variable and factor, and an edge for each arc."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..model.frozen import Model
from ..model.variables import Variable
from ..numerics import jit
from ..numerics.arrays import Floats, Ints
from ..rules.choice import SUM_PRODUCT
from ..rules.pearl import reserve_scratch
from ..rules.spec import AT, FACTOR, GATE, write_header
from .graph import NO_PEER, Graph, Wiring, wire
from .rule_tables import families_for


class PearlGraph(Graph):
    """The network itself. Vertex v is the model's variable or factor v."""

    def __init__(self, model: Model, rule: str = SUM_PRODUCT) -> None:
        self.rule = rule
        families = families_for(model, rule)
        gates = model.gates if rule == SUM_PRODUCT else {}
        rules = np.zeros(len(model.scopes), np.int64)
        if model.factors:
            rules[len(model.variables) :] = FACTOR
        if gates:
            rules[list(gates)] = GATE
        jit.expect(_STEPS_PER_ARC * len(families.scope), _build)
        wiring = _build.run(families.cards, families.scope_at, families.scope, rules)
        for v, gate in gates.items():
            outcomes = np.concatenate([gate.joining(0), gate.joining(1)], axis=None)
            wiring.spec[wiring.spec_at[v + 1] - len(outcomes) : wiring.spec_at[v + 1]] = outcomes
        super().__init__(model, families, wiring, families.table_starts())
        self._entries = families.entries()

    @property
    def names(self) -> Sequence[str]:
        return self.model.names

    @cached_property
    def table_sizes(self) -> Ints:
        return self.families.table_sizes()

    @property
    def steps(self) -> float:
        return 3.0 * self._entries + 10.0 * self.cells

    @property
    def interpreted_steps(self) -> float:
        return 19.0 * len(self.wiring.peer) + 3.5 * self.cells + 0.8 * self._entries

    def slot_variables(self, slot: int) -> Sequence[int]:
        wiring = self.wiring
        other = slot if wiring.peer[slot] == NO_PEER else wiring.peer[slot]
        parent = min(wiring.owner.item(slot), wiring.owner.item(other))
        return [parent] if parent < len(self.model.variables) else []

    def vertex_families(self, vertex: int) -> Sequence[int]:
        return [vertex]

    def _own_table(self, vertex: int) -> Floats:
        start = self.table_at.data[vertex]
        return self.families.tables[start : start + self.table_sizes.data[vertex]]

    def held_variables(self, vertex: int) -> Sequence[Variable]:
        return self.model.variables[vertex : vertex + 1]


_STEPS_PER_ARC = 10


@jit.Kernel
def _build(cards: Ints, scope_at: Ints, scope: Ints, rules: Ints) -> Wiring:
    vertices = len(rules)
    parents = np.zeros(vertices, np.int64)
    children = np.zeros(vertices, np.int64)
    for v in range(vertices):
        parents[v] = scope_at[v + 1] - scope_at[v] - (0 if rules[v] == FACTOR else 1)
        for i in range(parents[v]):
            children[scope[scope_at[v] + i]] += 1
    slot_at = np.zeros(vertices + 1, np.int64)
    spec_at = np.zeros(vertices + 1, np.int64)
    for v in range(vertices):
        slots = 1 + children[v] + parents[v]
        slot_at[v + 1] = slot_at[v] + slots
        spec_at[v + 1] = spec_at[v] + AT + slots + 1 + (2 * cards[v] * cards[v] if rules[v] == GATE else 0)

    peer = np.zeros(slot_at[vertices], np.int64)
    sizes = np.zeros(slot_at[vertices], np.int64)
    spec = np.zeros(spec_at[vertices], np.int64)
    for v in range(vertices - 1, -1, -1):  # children first, so that v's slots are all known by its turn
        peer[slot_at[v]] = NO_PEER
        sizes[slot_at[v]] = 1 if rules[v] == FACTOR else cards[v]
        for i in range(parents[v]):
            parent = scope[scope_at[v] + i]
            here = slot_at[v + 1] - parents[v] + i
            there = slot_at[parent] + children[parent]
            children[parent] -= 1
            peer[here] = there
            peer[there] = here
            sizes[here] = sizes[there] = cards[parent]
        write_header(spec[spec_at[v] :], rules[v], 1, parents[v], sizes[slot_at[v] : slot_at[v + 1]])
        reserve_scratch(spec[spec_at[v] :])
    return wire(spec, spec_at, slot_at, peer, slot_at[: len(cards)], cards)
