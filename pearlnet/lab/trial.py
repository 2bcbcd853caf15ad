"""Doing one run and measuring it. This happens in a worker process."""

import sys
import time
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from .. import __version__
from ..answer import Answer, Status
from ..api.engine import infer
from ..api.simulation import propagate
from ..errors import ImpossibleEvidence, PearlnetError, TooLarge, printable
from ..numerics import jit
from ..numerics.arrays import Floats
from ..options import TASKS
from .columns import COLUMNS, FORMAT, Row
from .design import PlannedRun
from .measures import errors_of
from .problems import Problem

#: The statuses of runs that gave no beliefs, besides "impossible".
REFUSED = "refused"
FAILED = "failed"
CRASHED = "crashed"

_EXACT_MEMORY = 2**29  # bytes for the exact answer. Every core may need as much at once.
_CURVE_POINTS = 80  # kept of each run for the figures
_MARGINALS = 100  # kept of each run for the figures
_A_LONG_JOB = 1e18  # steps
_LONGEST_NOTE = 300

#: For the figures: "rounds" and "residuals" of a curve; "exact" and "found" probabilities of some states.
Trace = dict[str, list[float]]


class Outcome(NamedTuple):
    row: Row
    trace: Trace


def attempt(run: PlannedRun) -> Outcome:
    """Do the run. Whatever goes wrong becomes its status and note."""
    try:
        return _measure(run)
    except ImpossibleEvidence as error:
        return without_answer(run, Status.IMPOSSIBLE.value, str(error))
    except PearlnetError as error:
        return without_answer(run, REFUSED, str(error))
    except Exception as error:
        return without_answer(run, FAILED, f"{type(error).__name__}: {error}")


def without_answer(run: PlannedRun, status: str, note: str) -> Outcome:
    return Outcome(_row(run, status=status, note=printable(note[:_LONGEST_NOTE]).strip()), {})


def _row(run: PlannedRun, **found: Any) -> Row:
    return {**dict.fromkeys(COLUMNS), **run.row, **found, "pearlnet": __version__, "format": FORMAT}


@lru_cache(maxsize=1)  # a worker's runs come a network at a time
class _Instance:
    def __init__(self, problem: Problem, seed: int) -> None:
        self.net, self.evidence = problem.build(seed)
        _ = self.net.freeze().families  # or the first run would be timed for what all of them share

    @cached_property
    def exact(self) -> Floats | None:
        try:
            return infer(self.net, self.evidence, max_memory=_EXACT_MEMORY, threads=1).readout.beliefs
        except TooLarge:
            return None


def _measure(run: PlannedRun) -> Outcome:
    compiled = jit.expect(_A_LONG_JOB)  # so that no run is timed on the interpreter
    instance = _Instance(run.problem, run.seed)
    net = instance.net
    evidence = instance.evidence
    exact = instance.exact
    options = {**run.setting.options, "seed": run.seed}

    def solve() -> Answer:
        if run.setting.runtime == TASKS:
            return propagate(net, evidence, log=False, **options)
        return infer(net, evidence, threads=1, **options)

    result, seconds = _timed_warm(solve) if compiled else _timed(solve)
    errors = (
        {"note": "too large for an exact answer"} if exact is None else errors_of(result, exact)._asdict()
    )
    row = _row(
        run,
        variables=len(net),
        observed=len(evidence),
        status=result.status.value,
        period=result.period,
        rounds=result.rounds,
        messages=result.messages,
        seconds=float(f"{seconds:.4g}"),
        residual=float(result.residuals[-1]) if len(result.residuals) else None,
        **errors,
    )
    return Outcome(row, _trace(result, exact))


def _timed(solve: Callable[[], Answer]) -> tuple[Answer, float]:
    began = time.perf_counter()
    return solve(), time.perf_counter() - began


def _timed_warm(solve: Callable[[], Answer]) -> tuple[Answer, float]:
    """``_timed``, done again if it imported a module, or compiled a kernel or loaded one from the cache."""
    from numba.core import event

    modules = len(sys.modules)
    compiling = list[float]()
    with event.install_timer("numba:compiler_lock", compiling.append):
        first = _timed(solve)
    return _timed(solve) if compiling or len(sys.modules) != modules else first


def _trace(result: Answer, exact: Floats | None) -> Trace:
    series: dict[str, Any] = {}
    if last := len(result.residuals):
        rounds = np.unique(np.geomspace(1, last, _CURVE_POINTS).round().astype(int))
        series.update(rounds=rounds, residuals=np.asarray(result.residuals)[rounds - 1])
    if exact is not None:
        model = result.model
        findings = result.readout.findings
        hidden = np.flatnonzero(
            [v not in findings for v, states in enumerate(model.cards) for _ in range(states)]
        )
        shown = np.random.default_rng(0).permutation(hidden)[:_MARGINALS]
        series.update(exact=exact[shown], found=result.readout.beliefs[shown])
    return {name: [float(f"{x:.5g}") for x in values.tolist()] for name, values in series.items()}
