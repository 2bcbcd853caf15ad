"""What ``inspection`` finds out about a loopy run, for ``LANES`` cases at once."""

from ..graphs.graph import Wiring
from ..numerics import jit
from ..numerics.arrays import Floats, Ints
from ..numerics.cells import LANES, distance, ints, lanes, larger, number, reals, shared, smaller
from ..numerics.packing import log_of
from ..rules.damping import weighted_change_by_lane
from ..rules.firing import fire, fire_on_a_loop
from ..rules.spec import FIRST_CHILD, FIRST_PARENT, SLOTS, slot_starts
from .in_place import deliver, read_back

#: The rows of a survey's ``extremes``.
MOST_CHANGE, LEAST_OVERLAP, EXTREMES = range(3)


@jit.Kernel
def survey_lanes(
    wiring: Wiring,
    table_at: Ints,
    tables: Floats,
    inboxes: Floats,
    scratch: Floats,
    logs: Floats,
    extremes: Floats,
) -> None:
    """Write the beliefs into ``inboxes``, and fill in ``logs`` and ``extremes``, which have lanes too.

    ``logs`` has each vertex's share of ln Z. The extremes are the largest remaining change of any message,
    and the least Σ π(u) λ(u) on any edge. Doubles are enough for all this only if that is at least ``SAFE``.
    """
    total = lanes(scratch)
    fresh = total[1:]
    said = fresh[wiring.widest :]
    work = said[wiring.widest :]
    cells = lanes(inboxes)
    most_change = number(cells, 0.0)
    least_overlap = number(cells, 1.0)
    for v in range(len(wiring.walk)):
        spec = ints(wiring.spec)[wiring.spec_at[v] :]
        table = shared(tables)[table_at[v] :]
        target = ints(wiring.target)[wiring.slot_at[v] :]
        inbox = cells[wiring.cell_at[wiring.slot_at[v]] :]
        own_logs = reals(logs)[v * LANES :]
        at = slot_starts(spec)
        first_port = spec[FIRST_CHILD]
        slots = spec[SLOTS]

        fire(spec, table, inbox, fresh, total, work, 0, first_port, 0.0)
        deliver(spec, target, fresh, cells, 0, first_port)
        for lane in range(LANES):
            own_logs[lane] = log_of(reals(total)[lane])
        if first_port == slots:
            continue

        read_back(spec, target, cells, said, first_port, slots)
        fire_on_a_loop(spec, table, inbox, said, fresh, total, work, first_port, slots)
        for slot in range(first_port, slots):
            start = at[slot]
            weighted, overlap = weighted_change_by_lane(
                fresh[start:], said[start:], inbox[start:], at[slot + 1] - start
            )
            most_change = larger(most_change, weighted)
            least_overlap = smaller(least_overlap, overlap)
            total[0] = number(cells, 0.0)
            for cell in range(start, at[slot + 1]):
                most_change = larger(most_change, distance(fresh[cell], said[cell]))
                total[0] += inbox[cell] * said[cell]
            if slot >= spec[FIRST_PARENT]:
                for lane in range(LANES):
                    own_logs[lane] -= log_of(reals(total)[lane])
    lanes(extremes)[MOST_CHANGE] = most_change
    lanes(extremes)[LEAST_OVERLAP] = least_overlap
