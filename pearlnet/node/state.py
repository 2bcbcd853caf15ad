"""What a node holds, what follows from it, and how it is changed. ``node`` decides when it speaks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..answer import Belief, impossible_at
from ..errors import EvidenceError, UnknownName, hint
from ..graphs.graph import Vertex
from ..model.labels import Label, spell
from ..numerics.arrays import Floats
from ..numerics.packing import unpack
from ..rules.spec import CLIQUE, RULE
from . import local
from .events import NewTable
from .mailbox import DOUBLE, Mailbox, Port
from .message import LAMBDA, PI
from .own_tables import OwnFamily
from .zeros import withdraws_a_zero

if TYPE_CHECKING:
    from .lone_cluster import Cluster
    from .place import Place


class NodeState:
    """What Pearl's book gives a node: a table, evidence, and the last message from each neighbour."""

    __slots__ = ("_scratch", "_spec", "_table", "cluster", "families", "mailbox", "name", "place", "vertex")

    def __init__(self, vertex: Vertex, mailbox: Mailbox, scratch: Floats | None) -> None:
        self.vertex = vertex
        self.mailbox = mailbox
        self.name = vertex.name
        self.families: Sequence[OwnFamily] = ()  #: the labels of a lone node's tables, for ``set_table``
        self.place: Place | None = None  #: of a lone node, in its network
        self.cluster: Cluster | None = None  #: the shape of a lone cluster
        self._spec = vertex.spec
        self._table = vertex.table
        self._scratch = local.scratch_for(vertex.spec) if scratch is None else scratch

    @property
    def parents(self) -> tuple[str, ...]:
        """Those who send it π, in the order of its table's axes. A factor's parents are its variables."""
        return tuple(port.neighbour for port in self.mailbox.in_order if port.kind == LAMBDA)

    @property
    def children(self) -> tuple[str, ...]:
        """Those who send it λ."""
        return tuple(port.neighbour for port in self.mailbox.in_order if port.kind == PI)

    @property
    def cpt(self) -> Floats:
        """P(x | parents), shaped (*parents, x). A factor is a child with a single state."""
        table = local.cpt(self.vertex)
        table.setflags(write=False)
        return table

    @property
    def evidence(self) -> Floats:
        """e(x): a weight for each state, the largest being 1. With no evidence, all are 1."""
        local.refuse_a_cluster(self.vertex, "evidence")
        return unpack(self._inbox[local.cells_of(self._spec, 0)].copy())

    @property
    def pi(self) -> Floats:
        """π(x), the support from its causes: the table, summed over the parents' π messages."""
        return local.pi(self.vertex, self._inbox)

    @property
    def lambda_(self) -> Floats:
        """λ(x), the support from its effects: the evidence times the children's λ messages, normalised."""
        return local.lambda_(self.vertex, self._inbox)

    @property
    def belief(self) -> Belief | None:
        """BEL(x) ∝ π(x) λ(x), from what it has heard so far; None for a factor."""
        local.refuse_a_cluster(self.vertex, "belief")
        return self.beliefs.get(self.name)

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables whose evidence it takes: its own, none for a factor, any number for a cluster."""
        return tuple(variable.name for variable in self.vertex.variables)

    @property
    def beliefs(self) -> dict[str, Belief]:
        """The belief in each of its ``variables``. Raises ``ImpossibleEvidence`` if no state is left."""
        values = local.beliefs(self._spec, self._table, self._inbox, self.vertex.rule)
        if self.vertex.variables and not values.any():
            raise impossible_at(self.name)
        return {
            variable.name: Belief(variable.name, variable.states, values[local.cells_of(self._spec, slot)])
            for slot, variable in enumerate(self.vertex.variables)
        }

    def _set_evidence(self, slot: int, weights: Floats) -> None:
        held = self._inbox[local.cells_of(self._spec, slot)]
        if not np.array_equal(held, weights):
            self.mailbox.note_change(may_withdraw_a_zero=withdraws_a_zero(held, weights))
            held[:] = weights

    def _set_table(self, table: NewTable) -> None:
        if table.vertex is self.vertex:  # a served node's program is told of a table that it has already
            return
        self.vertex = table.vertex
        self._spec = table.vertex.spec
        self._table = table.vertex.table
        self._scratch = local.scratch_for(self._spec)
        self.mailbox.note_change(may_withdraw_a_zero=True, adds_zeros=table.has_zeros)

    def _forget(self, neighbour: Label | None) -> None:
        port = self._port_of(neighbour)
        if not port.is_forgotten:
            self.mailbox.stand_in_for(port)
            self.mailbox.note_change(may_withdraw_a_zero=True)

    @property
    def _inbox(self) -> Floats:
        return self.mailbox.cells[: len(self.mailbox.inbox) // DOUBLE]

    def _port_of(self, neighbour: Label | None) -> Port:
        ports = self.mailbox.ports
        if (name := spell(neighbour)) not in ports:
            raise UnknownName(f"{self.name} has no neighbour {name!r}; {hint(name, ports)}")
        return ports[name]

    def _slot_of(self, variable: Label | None) -> int:
        if not self.variables:
            role = "a cluster with no variable of its own" if self._spec[RULE] == CLIQUE else "a factor"
            raise EvidenceError(f"{self.name} is {role}, which takes no evidence")
        return local.choose(self.name, "evidence", self.variables, variable, EvidenceError)
