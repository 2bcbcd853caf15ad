"""The loops that run rounds of loopy propagation over a ``Layout``.

Each runs a round for every place in ``residuals``, or until a residual is under ``tol``, and
returns how many it ran.
"""

from typing import NamedTuple

from ..graphs.graph import Wiring
from ..graphs.schedules import ResidualQueue
from ..numerics import jit
from ..numerics.arrays import Floats, Ints
from ..numerics.cells import Cells, highest, ints, lanes, plain, reals, width
from ..numerics.tournament import replay
from ..rules.damping import QUEUEING, pass_faint, remaining_change, revise
from ..rules.firing import fire_on_a_loop
from ..rules.spec import AT, FIRST_CHILD, SLOTS, slot_starts
from .layout import CELL, COLUMNS, HI, LO, SPEC, TABLE, WIDTH, Buffers, Layout


class _Round(NamedTuple):
    """What all the turns of a round have in common."""

    specs: Cells
    route: Cells
    arriving: Cells
    memory: Cells  #: of adaptive damping
    widest: int
    damping: float


@jit.Kernel
def follow_turns(
    layout: Layout, buffers: Buffers, damping: float, tol: float, residuals: Floats, program: Ints
) -> int:
    """A round is the rows of ``program``. After each, ``inbox`` and ``arriving`` change places."""
    tables = layout.tables
    sent = buffers.sent
    scratch = buffers.scratch
    heard = reals(buffers.inbox)
    to_hear = reals(buffers.arriving)
    for done in range(len(residuals)):
        residual = 0.0
        common = _Round(
            ints(layout.spec),
            ints(layout.route),
            to_hear,
            reals(buffers.memory),
            layout.widest,
            damping,
        )
        for row in range(0, len(program), COLUMNS):
            turn = ints(program)[row:]
            if turn[WIDTH] == 1:
                change = _send(turn, common, plain(tables), plain(heard), plain(sent), plain(scratch))
            else:
                change = _send(turn, common, lanes(tables), lanes(heard), lanes(sent), lanes(scratch))
            residual = max(residual, change)
        heard, to_hear = to_hear, heard
        residuals[done] = residual
        if residual < tol:
            return done + 1
    return len(residuals)


@jit.Kernel
def follow_residuals(
    layout: Layout,
    buffers: Buffers,
    damping: float,
    tol: float,
    residuals: Floats,
    wiring: Wiring,
    queue: ResidualQueue,
    settled: float,
) -> int:
    """Each message in turn is the one with the largest remaining change, measured against ``settled``.

    A round is as many messages as there are directed edges. ``layout.units`` is overwritten.
    """
    inbox = buffers.inbox
    common = _Round(
        ints(layout.spec),
        ints(layout.route),
        reals(inbox),
        reals(buffers.memory),
        layout.widest,
        damping,
    )
    tables = plain(layout.tables)
    heard = plain(inbox)
    said = plain(buffers.sent)
    total = plain(buffers.scratch)
    fresh = total[1:]
    work = fresh[layout.widest :]
    winners = ints(queue.winners)
    remaining = reals(queue.remaining)
    for done in range(len(residuals)):
        residual = 0.0
        for _ in range(queue.ports):
            slot = winners[1]
            for receiving in range(2):  # first the one message changes, and then all of its receiver's
                v = wiring.owner[wiring.peer[slot] if receiving else slot]
                first_slot = wiring.slot_at[v]
                turn = ints(layout.units)[v * COLUMNS :]
                spec = ints(layout.spec)[turn[SPEC] :]
                cell = turn[CELL]
                if receiving:
                    lo, hi = spec[FIRST_CHILD], spec[SLOTS]
                    table = tables[turn[TABLE] :]
                    fire_on_a_loop(spec, table, heard[cell:], said[cell:], fresh, total, work, lo, hi)
                else:
                    lo, hi = slot - first_slot, slot - first_slot + 1
                    turn[LO] = lo
                    turn[HI] = hi
                    residual = max(residual, _send(turn, common, tables, heard, said, total))
                for port in range(lo, hi):
                    start = spec[AT + port]
                    size = spec[AT + port + 1] - start
                    remaining[first_slot + port] = remaining_change(
                        fresh[start:], said[cell + start :], heard[cell + start :], size, settled, QUEUEING
                    )
                    replay(winners, remaining, len(queue.remaining), first_slot + port)
        residuals[done] = residual
        if residual < tol:
            return done + 1
    return len(residuals)


@jit.inlined
def _send(
    turn: Cells,
    common: _Round,
    tables: Cells,
    inbox: Cells,
    sent: Cells,
    scratch: Cells,
) -> float:
    """One unit takes its turn. Returns its residual, and leaves the undamped messages in ``scratch[1:]``."""
    specs, route, arriving, memory, widest, damping = common
    spec = specs[turn[SPEC] :]
    cell = turn[CELL]
    lo, hi = turn[LO], turn[HI]
    fresh = scratch[1:]
    table = tables[turn[TABLE] :]
    said = sent[cell:]
    is_faint = fire_on_a_loop(spec, table, inbox[cell:], said, fresh, scratch, fresh[widest:], lo, hi)
    residual = revise(spec, fresh, said, memory[2 * cell :], lo, hi, damping)
    if is_faint:
        pass_faint(spec, fresh, said, lo, hi)
    at = slot_starts(spec)
    for place in range(cell + at[lo], cell + at[hi]):
        for lane in range(width(sent)):
            arriving[route[place * width(sent) + lane]] = reals(sent)[place * width(sent) + lane]
    return highest(residual)
