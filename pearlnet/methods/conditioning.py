"""Cutset conditioning: Pearl's scheme on a polytree, once for each instantiation c of a loop cutset.

P(x | e) = Σ P(c | e) P(x | c, e), and each run gives its own weight, because its ln P(e) is ln P(c, e).
"""

import math
from collections.abc import Iterator

import numpy as np

from ..answer import Answer, Readout, Status
from ..compiled.exact import ExactSolver
from ..errors import ImpossibleEvidence, TooLarge
from ..graphs.loop_cutset import cut_model, given_cutset, loop_cutset
from ..graphs.pearl_graph import PearlGraph
from ..model.clash import impossible
from ..model.evidence import Finding, Findings, all_weights, weights_of
from ..model.frozen import Model
from ..numerics import jit
from ..numerics.arrays import Floats, Ints, ranges
from ..numerics.packing import log_of, pack
from ..options import TASKS, Settings
from .factor import from_logs

# Each of these takes a few minutes.
_MOST_STEPS = 1e11
_MOST_MESSAGES = 2e7  # on tasks
_MOST_INSTANTIATIONS = 2**24

_STATES_AT_ONCE = 2**20  # of all the instantiations in one compiled batch


class CutsetSolver:
    """Plans for these findings, which cut loops at no cost, or with None for any."""

    def __init__(self, model: Model, settings: Settings, findings: Findings | None) -> None:
        self.model = model
        self.settings = settings
        counts = [len(_allowed(model, findings or {}, v)) for v in range(len(model.variables))]
        given = settings.cutset
        self.cutset = loop_cutset(model, counts) if given is None else given_cutset(model, given, counts)
        cut, origins = cut_model(model, self.cutset)
        self.graph = PearlGraph(cut)
        self._refuse_hopeless([counts[v] for v in self.cutset])
        self.own = [cut.numbers[name] for name in model.numbers]  #: by variable: its number in the polytree
        #: By variable of the cutset: the variables of the polytree that take its state.
        self.copies: dict[int, list[int]] = {v: [] for v in self.cutset}
        for copy, v in enumerate(origins):
            self.copies.get(v, []).append(copy)

    def solve(self, findings: Findings) -> Answer:
        model = self.model
        cut = self.graph.model
        cases = _Instantiations(self, findings)
        answer = Answer(model, "cutset", Status.EXACT, Readout(findings, np.empty(0), None), self.graph)
        mixture = _Mixture(cases.count, cut.state_at[-1], self.settings)
        (self._on_tasks if self.settings.runtime == TASKS else self._compiled)(cases, mixture, answer)
        if mixture.peak == -math.inf:
            raise impossible(model, findings)

        own_states = ranges(np.array(cut.state_at, np.int64)[self.own], np.array(model.cards, np.int64))
        beliefs = mixture.beliefs[own_states]
        beliefs /= np.repeat(np.add.reduceat(beliefs, model.state_at[:-1]), model.cards) if self.own else 1
        logs = (mixture.logs - mixture.peak).reshape([len(states) for states in cases.axes.values()])
        weights = from_logs(cases.axes, logs)
        answer.readout = Readout(findings, pack(beliefs), mixture.peak + weights.log_total)
        weights = weights.normalised()
        weights.name = "weight"
        answer.details |= {"cutset": tuple(cases.axes), "cutset_weights": weights}
        return answer

    def _compiled(self, cases: "_Instantiations", mixture: "_Mixture", answer: Answer) -> None:
        graph = self.graph
        at = self.graph.model.state_at
        solver = ExactSolver("pearl", graph)
        (given, log_scale) = all_weights(graph.model, cases.findings)
        jit.expect(2 * cases.count * graph.steps)
        for size, states in cases.batches(1 + _STATES_AT_ONCE // (1 + len(given))):
            weights = np.tile(given, (size, 1))
            for v, state in states.items():
                chosen = np.arange(self.model.cards[v]) == state[:, None]
                for copy in self.copies[v]:
                    weights[:, at[copy] : at[copy + 1]] *= chosen
            beliefs, logs = solver.solve_many(weights, self.settings.threads)
            mixture.add(beliefs, logs + log_scale)
        answer.messages = cases.count * len(graph.ports)

    def _on_tasks(self, cases: "_Instantiations", mixture: "_Mixture", answer: Answer) -> None:
        """One live run in which each instantiation is observed in turn, so there is one log."""
        from ..simulator.blocking import run_blocking
        from ..simulator.runs import simulator_for
        from ..simulator.tasks import Tasks

        jit.expect(3 * cases.count * self.graph.steps)
        simulator = simulator_for("pearl", self.graph, self.settings.replace(progress=None), cases.findings)

        async def run(tasks: Tasks) -> None:
            for _, states in cases.batches(1):
                clamps, log_weight = cases.clamps(states)
                for copy, state in clamps.items():
                    if simulator.findings.get(copy) != state:
                        simulator.observe(copy, state)
                await tasks.settle()
                try:
                    part = simulator.answer()
                except ImpossibleEvidence:
                    mixture.add(np.zeros((1, len(mixture.beliefs))), np.array([-math.inf]))
                    continue
                if part.status != Status.EXACT and answer.status != Status.INCOMPLETE:
                    answer.status = part.status
                    answer.stale = part.stale
                mixture.add(
                    part.readout.beliefs[None], np.array([(part.readout.log_evidence or 0) + log_weight])
                )

        run_blocking(simulator, run)
        answer.messages = simulator.messages
        answer.details = simulator.traffic.report()
        answer.recording = simulator.recorder and simulator.recorder.so_far()

    def _refuse_hopeless(self, counts: list[int]) -> None:
        on_tasks = self.settings.runtime == TASKS
        most = min(_MOST_INSTANTIATIONS, _MOST_STEPS / (1 + self.graph.steps))
        most = min(most, _MOST_MESSAGES / (1 + len(self.graph.ports))) if on_tasks else most
        if (count := math.prod(counts)) > max(most, 1):
            which = "the best loop cutset found" if self.settings.cutset is None else "the cutset"
            spelt = f"{count:,}" if count < 1e15 else f"about 1e{math.log10(count):.0f}"
            raise TooLarge(
                f"{which} has {sum(c > 1 for c in counts):,} variables and {spelt} "
                f"instantiations, and {self.settings.runtime} can try {most:,.0f} on this network; "
                '"junction-tree" is exact too, and often far quicker if it fits; "loopy" is approximate'
            )


class _Instantiations:
    """The joint states of the cutset that one query's findings allow, last variable fastest."""

    def __init__(self, solver: CutsetSolver, findings: Findings) -> None:
        self._solver = solver
        self._given = findings
        model = solver.model
        self._allowed = {v: _allowed(model, findings, v) for v in solver.cutset}
        self.count = math.prod(map(len, self._allowed.values()))
        self.findings = {solver.own[v]: finding for v, finding in findings.items()}  #: for the polytree
        #: The variables that have more than one state to try, and those states.
        self.axes = {
            model.names[v]: tuple(model.variables[v].states[x] for x in allowed)
            for v, allowed in self._allowed.items()
            if len(allowed) > 1
        }

    def batches(self, size: int) -> Iterator[tuple[int, dict[int, Ints]]]:
        """How many instantiations each batch has, and each variable's state in them."""
        for first in range(0, self.count, size):
            rest = np.arange(first, min(first + size, self.count))
            states = {}
            for v, allowed in reversed(self._allowed.items()):
                rest, digit = np.divmod(rest, len(allowed))
                states[v] = allowed[digit]
            yield len(rest), states

    def clamps(self, states: dict[int, Ints]) -> tuple[dict[int, int], float]:
        """A batch of one as hard findings, and the log weight of the soft evidence that they replace."""
        clamps = dict[int, int]()
        log_weight = 0.0
        for v, state in states.items():
            clamps |= dict.fromkeys(self._solver.copies[v], state.item())
            if isinstance(finding := self._given.get(v), Finding):
                log_weight += log_of(finding.weights[state.item()]) + finding.log_scale
        return clamps, log_weight


class _Mixture:
    """A running sum of beliefs, each weighed by its P(c, e) over the largest so far."""

    def __init__(self, count: int, states: int, settings: Settings) -> None:
        self.logs = np.empty(count)
        self.beliefs = np.zeros(states)
        self.peak = -math.inf
        self._done = 0
        self._progress = settings.progress

    def add(self, beliefs: Floats, logs: Floats) -> None:
        self.logs[self._done : self._done + len(logs)] = logs
        self._done += len(logs)
        if (possible := logs > -math.inf).any():
            before = self.peak
            self.peak = max(self.peak, float(logs.max()))
            self.beliefs *= math.exp(before - self.peak)
            self.beliefs += np.exp(logs[possible] - self.peak) @ beliefs[possible]
        if self._progress:
            self._progress(self._done, len(self.logs))


def _allowed(model: Model, findings: Findings, v: int) -> Ints:
    return np.flatnonzero(weights_of(findings.get(v), model.cards[v]))
