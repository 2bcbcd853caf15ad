"""Splitting a graph into parts with equal work and little traffic between them, by METIS."""

import numpy as np

from ..numerics.arrays import Ints, starts
from .graph import Graph

_CELLS_PER_MESSAGE = 32  # about as costly to work out and carry as one more message is to handle


def partition(graph: Graph, parts: int) -> Ints:
    """Each vertex's part, numbered from 0 with none empty. A small graph may get fewer than asked for."""
    import pymetis

    wiring = graph.wiring
    parts = min(parts, graph.size)
    if parts < 2:
        return np.zeros(graph.size, np.int64)
    costs = 1 + np.diff(wiring.cell_at) // _CELLS_PER_MESSAGE  # by slot
    degrees = np.bincount(wiring.owner[graph.ports], minlength=graph.size)
    split = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(starts(degrees), wiring.owner[wiring.peer[graph.ports]]),
        vweights=np.add.reduceat(costs, wiring.slot_at[:-1]),
        eweights=costs[graph.ports],
        recursive=parts <= 8 or graph.size < 100 * parts,  # the other way leaves small graphs lopsided
    )
    return np.unique(split.vertex_part, return_inverse=True)[1].astype(np.int64)
