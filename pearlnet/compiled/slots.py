"""Firing a few slots of one vertex, for kernels that visit a graph in an order of their own."""

from typing import NamedTuple

import numpy as np

from ..graphs.graph import Graph
from ..numerics.arrays import Floats, Ints
from ..numerics.cells import Cells, ints, plain
from ..rules.firing import fire
from ..rules.floor import DEEPEST


class Site(NamedTuple):
    """A graph and its inboxes, as ``fire_slots`` takes them."""

    spec: Ints
    spec_at: Ints
    slot_at: Ints
    owner: Ints
    cell_at: Ints
    table_at: Ints
    tables: Floats
    inboxes: Floats
    outboxes: Floats  #: by cell: what its slot last gave
    scratch: Floats

    @classmethod
    def of(cls, graph: Graph, inboxes: Floats) -> "Site":
        wiring = graph.wiring
        return cls(
            wiring.spec,
            wiring.spec_at,
            wiring.slot_at,
            wiring.owner,
            wiring.cell_at,
            graph.table_at,
            graph.families.tables,
            inboxes,
            np.empty(graph.cells),
            np.empty(1 + wiring.work),
        )


def fire_slots(site: Site, start: int, stop: int) -> Cells:
    """Fire the graph's slots ``start`` to ``stop``, which are of one vertex. Returns what they give."""
    vertex = ints(site.owner)[start]
    first = ints(site.slot_at)[vertex]
    cell = ints(site.cell_at)[first]
    spec = ints(site.spec)[ints(site.spec_at)[vertex] :]
    table = plain(site.tables)[ints(site.table_at)[vertex] :]
    inbox = plain(site.inboxes)[cell:]
    outboxes = plain(site.outboxes)
    total = plain(site.scratch)
    fire(spec, table, inbox, outboxes[cell:], total, total[1:], start - first, stop - first, DEEPEST)
    return outboxes[ints(site.cell_at)[start] :]
