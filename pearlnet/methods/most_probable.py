"""The most probable explanation, by max-product on a junction tree.

The cliques run their usual rule on numbers whose ``+`` takes the larger. Messages go inwards once.
States are then chosen outwards, one slot at a time and each given the choices before it, because
states that are each best on their own need not go together when there are ties.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from ..answer import Status
from ..errors import OptionError
from ..graphs.clique_blocks import FREE
from ..graphs.clusters import ClusterGraph
from ..model.clash import impossible
from ..model.evidence import Evidence, all_weights, check_evidence
from ..model.network import BaseNetwork, frozen
from ..model.pruning import needed_for
from ..model.separation import Names, numbers_of
from ..numerics import jit
from ..numerics.arrays import Floats, Ints, starts
from ..numerics.cells import Cells, highest, ints, maximising, plain, unrounded
from ..numerics.interrupts import abandoned, interruptibly
from ..numerics.packing import logs_of
from ..options import InferOptions
from ..rules.firing import compute
from ..rules.spec import FIRST_CHILD
from ..system.memory import within_memory
from .loopy_most_probable import loopy_most_probable, settings_for
from .summing_out import summed_onto
from .tree_runs import tree_runs

_STEPS_PER_WIDE = 5  # an interpreted wide operation, against a plain one
_ADVICE = 'observe more variables, or use the method "loopy", which is approximate'


@dataclass(frozen=True)
class MostProbable:
    """One most probable joint state."""

    states: Mapping[str, str]  #: a label for every variable asked about, observed ones too
    #: ln P(states, e), not divided by P(e). It includes the weights of soft evidence and of factors.
    log_probability: float
    status: Status = Status.EXACT  #: under the method "loopy", a better state may exist

    @property
    def probability(self) -> float:
        """``exp(log_probability)``, which on a large network may be too small for a double."""
        with np.errstate(over="ignore", under="ignore"):
            return float(np.exp(self.log_probability))


@within_memory
def most_probable(
    net: BaseNetwork,
    evidence: Evidence | None = None,
    *,
    variables: Names | None = None,
    **options: Unpack[InferOptions],
) -> MostProbable:
    """The joint state of all the variables that is most probable given the evidence; one of them, if tied.

    Given ``variables``, it is the joint state of only those, with the rest summed out.

    A gate's hidden effects must be summed, not maximised. So without ``variables`` each gate is written
    out as a table, and a very large one is refused. ``method="loopy"`` is approximate, and takes the options
    of ``infer``.
    """
    model = frozen(net)
    settings = settings_for(options)
    if settings.method == "loopy":
        if variables is not None:
            raise OptionError('the method "loopy" cannot sum some variables out, so it takes no variables')
        return MostProbable(*loopy_most_probable(model, settings, check_evidence(model, evidence)))
    if variables is None:
        names = list(model.numbers)
        findings = left = check_evidence(model, evidence)
        families = model.expanded
    else:
        names = [model.names[v] for v in numbers_of(model, variables)]
        if not names:
            raise OptionError("variables is empty; leave it out to get the state of every variable")
        model, findings = needed_for(net, evidence, names)
        families, left = summed_onto(model, settings, findings, set(numbers_of(model, names)))
    advice = _ADVICE if variables is None else "observe more variables, or ask about fewer"
    log_probability = -math.inf
    for graph, known, log_weight in tree_runs(model, families, left, settings, copies=2, advice=advice):
        weights, log_scale = all_weights(model, known)
        found, logs = interruptibly(_STEPS_PER_WIDE * graph.steps, _max_product, graph, weights)
        if (log := math.fsum(logs) + log_scale + families.log_scale + log_weight) > log_probability:
            states = found
            log_probability = log
    if log_probability == -math.inf:
        raise impossible(model, findings)
    labels = {model.names[v]: model.variables[v].states[states[v]] for v in numbers_of(model, names)}
    return MostProbable(labels, log_probability)


def _max_product(graph: ClusterGraph, weights: Floats) -> tuple[list[int], Floats]:
    """Each variable's state, and each vertex's share of the log of the maximum."""
    wiring = graph.wiring
    inboxes = np.ones(graph.inboxes_size)
    peaks = np.ones(graph.size)
    inboxes[wiring.evidence_at] = weights
    slots = [graph.slot_variables(slot) for slot in range(len(wiring.peer))]
    over_at = starts(np.array([len(variables) for variables in slots], np.int64))
    over = np.array([v for variables in slots for v in variables], np.int64)
    states = graph.clusters.fixed.copy()
    jit.expect(_STEPS_PER_WIDE * graph.steps)
    _inwards_and_outwards.run(
        wiring.spec,
        wiring.spec_at,
        wiring.slot_at,
        wiring.cell_at,
        wiring.target,
        wiring.walk,
        wiring.homeward,
        over_at,
        over,
        graph.families.cards,
        graph.families.tables,
        inboxes,
        np.empty(1 + wiring.widest),
        np.empty(wiring.work),
        peaks,
        states,
    )
    return states.tolist(), logs_of(peaks)


@jit.Kernel
def _inwards_and_outwards(
    spec: Ints,
    spec_at: Ints,
    slot_at: Ints,
    cell_at: Ints,
    target: Ints,
    walk: Ints,
    homeward: Ints,
    over_at: Ints,
    over: Ints,
    cards: Ints,
    tables: Floats,
    inboxes: Floats,
    output: Floats,
    work: Floats,
    peaks: Floats,
    states: Ints,
) -> None:
    """Fill in the FREE ``states``, and the peak of each vertex's inward message before normalising."""
    table = maximising(tables)
    heard = maximising(inboxes)
    total = maximising(output)
    out = maximising(output[1:])
    scratch = unrounded(plain(work), out)
    for vertex in walk[::-1]:
        if abandoned():
            return
        own = ints(spec)[spec_at[vertex] :]
        first = slot_at[vertex]
        home = homeward[vertex]
        compute(own, table, heard[cell_at[first] :], out, total, scratch, home, home + 1, 0.0)
        peaks[vertex] = output[0]
        sent = 1 + cell_at[first + home] - cell_at[first]
        for i in range(cell_at[first + home + 1] - cell_at[first + home] if home else 0):
            inboxes[target[first + home] + i] = output[sent + i]
    for vertex in walk:
        if abandoned():
            return
        own = ints(spec)[spec_at[vertex] :]
        first = slot_at[vertex]
        home = homeward[vertex]
        if home:
            slot = first + home
            _clamp(
                inboxes[cell_at[slot] : cell_at[slot + 1]],
                over[over_at[slot] : over_at[slot + 1]],
                cards,
                states,
            )
        for slot in range(first, slot_at[vertex + 1]):
            variables = over[over_at[slot] : over_at[slot + 1]]
            lo = slot - first
            if _any_free(variables, states):
                compute(own, table, heard[cell_at[first] :], out, total, scratch, lo, lo + 1, 0.0)
                said = out[cell_at[slot] - cell_at[first] :]
                size = cell_at[slot + 1] - cell_at[slot]
                best = _best(said, heard[cell_at[slot] :], size, lo >= own[FIRST_CHILD])
                for v in variables[::-1]:
                    states[v] = best % cards[v]
                    best = best // cards[v]
                _clamp(inboxes[cell_at[slot] : cell_at[slot + 1]], variables, cards, states)


def _any_free(variables: Ints, states: Ints) -> bool:
    free = False
    for v in variables:
        free = free or states[v] == FREE
    return free


def _best(said: Cells, heard: Cells, size: int, is_port: bool) -> int:
    """The first cell with the highest max-marginal. A belief already includes its slot's evidence."""
    best = 0
    peak = 0.0
    for i in range(size):
        value = highest(said[i] * heard[i] if is_port else said[i])
        if value > peak:
            best = i
            peak = value
    return best


def _clamp(cells: Floats, variables: Ints, cards: Ints, states: Ints) -> None:
    """Let a slot hear that its variables are in their chosen states."""
    chosen = 0
    for v in variables:
        chosen = chosen * cards[v] + states[v]
    for i in range(len(cells)):
        cells[i] = 1.0 if i == chosen else 0.0
