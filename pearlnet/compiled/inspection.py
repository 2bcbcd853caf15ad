"""Firing vertices on a graph's inboxes without sending anything, to see where a run stands."""

import math

import numpy as np

from ..graphs.graph import Graph, Wiring
from ..numerics import jit
from ..numerics.arrays import Floats, Ints
from ..numerics.cells import ints, plain, reals
from ..rules.bethe import edge_term, vertex_term
from ..rules.damping import relative_error, remaining_change
from ..rules.firing import fire
from ..rules.floor import apply_floor
from ..rules.spec import AT, FIRST_CHILD, FIRST_PARENT, SLOTS
from .delivery import deliver, read_back
from .shapes import kernel_for

#: How the message on each port is compared with what the rule gives: not at all; by the largest
#: ``relative_error`` of an entry, as on a tree; or by its ``remaining_change``, as on a loop.
UNCHECKED, AS_EXACT, AS_LOOPY = range(3)


@jit.Kernel
def inspect_vertices(
    wiring: Wiring,
    table_at: Ints,
    tables: Floats,
    inboxes: Floats,
    vertices: Ints,
    check: int,
    tol: float,
    emphasis: float,
    scratch: Floats,
    logs: Floats,
    remaining: Floats,
) -> None:
    """For these vertices, write the beliefs into ``inboxes``, and fill in ``logs`` and ``remaining``.

    ``logs`` has each vertex's share of ln Z. ``remaining`` has the outcome of ``check`` for each slot.
    ``scratch`` needs one cell, twice the widest vertex's cells, and its work.
    """
    total = plain(scratch)
    fresh = total[1:]
    said = fresh[wiring.widest :]
    work = said[wiring.widest :]
    cells = plain(inboxes)
    for v in vertices:
        spec = ints(wiring.spec)[wiring.spec_at[v] :]
        table = plain(tables)[table_at[v] :]
        first_slot = wiring.slot_at[v]
        target = ints(wiring.target)[first_slot:]
        inbox = cells[wiring.cell_at[first_slot] :]
        at = spec[AT:]
        first_port = spec[FIRST_CHILD]
        slots = spec[SLOTS]

        fire(spec, table, inbox, fresh, total, work, 0, first_port if check == UNCHECKED else slots, 0.0)
        logs[v] = vertex_term(spec, total, fresh)
        deliver(spec, target, fresh, cells, 0, first_port)
        for slot in range(spec[FIRST_PARENT], slots):
            edge = edge_term(spec, table, inbox[at[slot] :], cells[target[slot] :], at[slot + 1] - at[slot])
            logs[v] = logs[v] - edge if edge > -math.inf else -math.inf

        if check == UNCHECKED or first_port == slots:
            continue
        if check == AS_LOOPY:
            read_back(spec, target, cells, said, first_port, slots)
            apply_floor(spec, fresh, said, inbox, first_port, slots)
        for slot in range(first_port, slots):
            due = fresh[at[slot] :]
            sent = cells[target[slot] :]
            size = at[slot + 1] - at[slot]
            if check == AS_LOOPY:
                change = remaining_change(due, sent, inbox[at[slot] :], size, tol, emphasis)
            else:
                change = relative_error(reals(due), reals(sent), size)
            remaining[first_slot + slot] = change


class Inspection:
    """What ``inspect_vertices`` finds for one graph's ``inboxes``. It can be brought up to date in part.

    With a ``tol`` the messages are checked as loopy ones, and with ``exact`` as those of a tree.
    """

    def __init__(
        self,
        graph: Graph,
        inboxes: Floats,
        tol: float | None = None,
        *,
        exact: bool = False,
        emphasis: float = 1.0,
    ) -> None:
        self.graph = graph
        self.inboxes = inboxes
        self.logs = np.empty(graph.size)  #: by vertex: its share of ln Z
        self.remaining = np.zeros(len(graph.wiring.peer))  #: by slot: how far its message is from the rule's
        self._check = AS_EXACT if exact else UNCHECKED if tol is None else AS_LOOPY
        self._tol = float(tol or 0.0)
        self._emphasis = emphasis
        jit.expect(graph.interpreted_steps, kernel_for(graph, inspect_vertices))
        self.update(np.arange(graph.size))

    def update(self, vertices: Ints) -> None:
        """Look again at these vertices, after what they have heard or said has changed in ``inboxes``."""
        graph = self.graph
        kernel_for(graph, inspect_vertices).run(
            graph.wiring,
            graph.table_at,
            graph.families.tables,
            self.inboxes,
            vertices,
            self._check,
            self._tol,
            self._emphasis,
            np.empty(1 + 2 * graph.wiring.widest + graph.wiring.work),
            self.logs,
            self.remaining,
        )
