"""The most probable explanation, by max-product on a junction tree.

The cliques run their usual rule with maxima for sums, and messages go inwards once. Then, from the root
outwards, each clique finds its best entry and tells its children which of their states that has. States
that are each best on their own would not do, because they need not go together when there are ties.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from ..answer import Status
from ..compiled.exact import ExactSolver
from ..errors import OptionError
from ..graphs.clusters import ClusterGraph
from ..graphs.graph import NO_PEER, Wiring
from ..graphs.junction.junction_tree import fixed_states
from ..graphs.junction.min_fill import eliminate
from ..model.clash import impossible
from ..model.evidence import Evidence, Findings, all_weights, check_evidence
from ..model.frozen import Model
from ..model.network import BaseNetwork, frozen
from ..model.pruning import needed_for
from ..model.separation import Names, numbers_of
from ..numerics import jit
from ..numerics.arrays import Floats, Ints
from ..numerics.cells import ints, number, plain
from ..numerics.interrupts import abandoned, interruptibly
from ..numerics.packing import logs_of
from ..numerics.runs import fill
from ..options import InferOptions, Settings
from ..rules.best_entry import best_entry
from ..rules.clique import BY_MAX, OPERANDS, tails_at
from ..system.collector import collecting_rarely
from ..system.memory import within_memory
from .loopy_most_probable import loopy_most_probable, settings_for
from .summing_out import summed_onto
from .tree_runs import TreeRuns, tree_runs
from .tree_solver import narrowed_if_large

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
@collecting_rarely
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
        findings = check_evidence(model, evidence)
        best = _of_every_variable(model, findings, settings)
    else:
        names = [model.names[v] for v in numbers_of(model, variables)]
        if not names:
            raise OptionError("variables is empty; leave it out to get the state of every variable")
        model, findings = needed_for(net, evidence, names)
        best = _of_some_variables(model, findings, settings, names)
    if best is None:
        raise impossible(model, findings)
    return best


def _of_every_variable(model: Model, findings: Findings, settings: Settings) -> MostProbable | None:
    families = model.expanded
    found = eliminate(families, fixed_states(families, findings))
    part = narrowed_if_large(model, families, findings, found)
    if part is None:
        return _best_of(tree_runs(model, families, findings, settings, advice=_ADVICE, found=found), settings)
    left, log_weight = part.findings(findings)
    best = _best_of(tree_runs(part.model, part.model.expanded, left, settings, advice=_ADVICE), settings)
    return best and MostProbable(best.states, best.log_probability + log_weight)


def _of_some_variables(
    model: Model, findings: Findings, settings: Settings, names: list[str]
) -> MostProbable | None:
    families, left = summed_onto(model, settings, findings, set(numbers_of(model, names)))
    runs = tree_runs(model, families, left, settings, advice="observe more variables, or ask about fewer")
    best = _best_of(runs, settings)
    return best and MostProbable({name: best.states[name] for name in names}, best.log_probability)


def _best_of(runs: TreeRuns, settings: Settings) -> MostProbable | None:
    """The best joint state that any part of a tree has, or None if all are impossible."""
    log_probability = -math.inf
    for graph, known, log_weight in runs:
        model = graph.model
        weights, log_scale = all_weights(model, known)
        found, logs = _max_product(graph, weights, settings)
        log = math.fsum(logs.tolist()) + log_scale + graph.families.log_scale + log_weight
        if log > log_probability:
            states = found
            log_probability = log
    if log_probability == -math.inf:
        return None
    labels = {
        variable.name: variable.states[state] for variable, state in zip(model.variables, states, strict=True)
    }
    return MostProbable(labels, log_probability)


def _max_product(graph: ClusterGraph, weights: Floats, settings: Settings) -> tuple[list[int], Floats]:
    """Each variable's state, and each vertex's share of the log of the maximum."""
    wiring = graph.wiring
    tails = tails_at(wiring.spec, wiring.spec_at)
    wiring.spec[tails + BY_MAX] = 1
    solver = ExactSolver("junction-tree", graph, settings.threads, settings.max_memory)
    totals, memory = solver.inwards(weights)
    chosen = np.empty(2 * wiring.spec[tails + OPERANDS].max(initial=0), np.int64)
    known = np.full(graph.size, -1)
    jit.expect(graph.interpreted_steps, _choose_outwards)
    interruptibly(
        graph.steps, _choose_outwards.run, wiring, graph.families.tables, memory, totals, chosen, known
    )
    state_at = np.asarray(graph.model.state_at)
    believed = np.flatnonzero(memory[graph.cells : graph.inboxes_size - 1])
    variables = state_at.searchsorted(believed, "right") - 1
    states = np.zeros(len(state_at) - 1, np.int64)
    states[variables] = believed - state_at[variables]
    return states.tolist(), logs_of(totals)


@jit.Kernel
def _choose_outwards(
    wiring: Wiring, tables: Floats, memory: Floats, totals: Floats, chosen: Ints, known: Ints
) -> None:
    """Send through every slot that its variables are in their best states. A root's total is its best entry.

    ``memory`` holds the inboxes, and then room to work. ``known`` gets the cell that each vertex is told of.
    """
    inboxes = plain(memory)
    work = inboxes[wiring.cell_at[-1] + len(wiring.evidence_at) + 1 :]
    cell_at = ints(wiring.cell_at)
    for vertex in wiring.walk:
        if abandoned():
            return
        first = wiring.slot_at[vertex]
        spec = ints(wiring.spec)[wiring.spec_at[vertex] :]
        peak = best_entry(spec, plain(tables), inboxes[cell_at[first] :], work, ints(chosen), known[vertex])
        if wiring.homeward[vertex] == 0:
            totals[vertex] = peak
        for slot in range(first, wiring.slot_at[vertex + 1]):
            if slot > first and slot == first + wiring.homeward[vertex]:
                continue
            told = inboxes[wiring.target[slot] :]
            fill(told, 0.0, 0, cell_at[slot + 1] - cell_at[slot])
            told[chosen[slot - first]] = number(told, 1.0)
            if wiring.peer[slot] != NO_PEER:
                child = wiring.owner[wiring.peer[slot]]
                known[child] = wiring.target[slot] + chosen[slot - first] - cell_at[wiring.slot_at[child]]
