"""Running a sweep."""

import itertools
import sys
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, nullcontext
from functools import partial
from numbers import Integral
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack

from ..compiled.threads import cores
from ..errors import OptionError, hint
from ..options import COMPILED, SCHEDULES, SWEPT, TASKS, check_settings
from ..simulator.links import Links
from ..system.files import FilePath
from .columns import PARAMETERS
from .design import PlannedRun, list_runs, list_settings
from .problems import Source, list_problems
from .process_pool import call_apart, map_apart
from .results_file import open_results
from .sweep import Sweep
from .trial import CRASHED, FAILED, Outcome, attempt, without_answer

Progress = Callable[[int, int], object]

_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 10.0


#: Where a sweep's default is not that of ``infer``.
BENCH_DEFAULTS: dict[str, Sequence[Any]] = {"schedules": SCHEDULES[COMPILED], "damping": (0.0, 0.5)}

T = TypeVar("T")
Several: TypeAlias = T | Iterable[T | None] | None


class Axes(TypedDict, total=False):
    """For editors: the options that a sweep can vary, and then the generators' arguments."""

    schedules: Several[str]
    damping: Several[float | str]
    accelerate: Several[bool]
    max_table: Several[int]
    links: Several[Links]
    start: Several[str]
    tol: Several[float]
    max_rounds: Several[int]
    samples: Several[int]
    rule: Several[str]

    states: Several[int]
    max_parents: Several[int]
    window: Several[int]
    columns: Several[int]
    coupling: Several[float]
    findings: Several[int]
    causes: Several[float]
    prior: Several[float]
    leak: Several[float]


def keyword_for(option: str) -> str:
    """What ``bench`` calls one of the table's options."""
    return "schedules" if option == "schedule" else option


def bench(
    networks: Source | Iterable[Source] = "spin_glass",
    *,
    sizes: Several[int] = None,
    evidence: Any = "auto",
    seeds: int | Iterable[int] = 10,
    methods: Several[str] = "loopy",
    out: FilePath | None = None,
    retry: bool = False,
    jobs: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    progress: bool | Progress = True,
    **axes: Unpack[Axes],
) -> Sweep:
    """Run every mix of networks, settings and seeds, and measure each run against the exact answer.

    ``sizes``, ``methods`` and each of the ``axes``, such as ``damping`` or ``coupling``, take one value or
    a list. A network is a generator's name, an example's name, a path or a Network.
    ``seeds`` is a count or a list. ``evidence`` is "auto", "none", "leaves", "random-leaves" or a mapping.

    Rows are appended to the CSV file ``out``, and runs already there are not done again, unless
    they failed or crashed and ``retry`` is set. The work goes to ``jobs`` processes, one for each
    core by default, or else to ``workers`` Ray workers.
    """
    keywords = [*map(keyword_for, SWEPT), *PARAMETERS]
    for name in axes:
        if name not in keywords:
            raise OptionError(f"there is no option {name!r}; {hint(name, [*keywords, *_KEYWORDS])}")
    _check_processes(jobs, workers, address)
    given: dict[str, Any] = {**BENCH_DEFAULTS, **axes}
    options = _axes(**{name: given.get(keyword_for(name)) for name in SWEPT})
    parameters = {name: values for name, values in given.items() if name in PARAMETERS}
    settings = list_settings(_axis("methods", methods), options)
    problems = list_problems(
        _axis("networks", networks), _axes(size=sizes, **parameters), _axis("evidence", evidence)
    )
    runs = list_runs(
        problems, _axis("seeds", range(seeds) if isinstance(seeds, Integral) else seeds), settings
    )
    report = progress if callable(progress) else _Counter() if progress else lambda done, total: None
    return _complete(runs, out, retry, partial(_execute, jobs=jobs, workers=workers, address=address), report)


_KEYWORDS = tuple(bench.__kwdefaults__ or ())


def _complete(
    runs: Sequence[PlannedRun],
    out: FilePath | None,
    retry: bool,
    execute: Callable[[Sequence[PlannedRun]], Generator[Outcome, None, None]],
    report: Progress,
) -> Sweep:
    """Do whichever of the runs ``out`` does not hold yet."""
    with nullcontext() if out is None else open_results(out) as results:
        rows, traces = (results.rows(), results.traces()) if results else ({}, {})
        done = {name for name, row in rows.items() if not (retry and row["status"] in (FAILED, CRASHED))}
        missing = [run for run in runs if run.row["run"] not in done]
        if results and missing:
            results.tidy(without={run.row["run"] for run in missing})
        report(earlier := len(runs) - len(missing), len(runs))
        with closing(execute(missing)) as outcomes:
            for count, outcome in enumerate(outcomes, start=earlier + 1):
                if results:
                    results.append(outcome)
                rows[outcome.row["run"]], traces[outcome.row["run"]] = outcome
                report(count, len(runs))
    # A spreadsheet may have rounded a setting, or made a date of a name.
    return Sweep([{**rows[run.row["run"]], **run.row} for run in runs], traces)


def _execute(
    runs: Sequence[PlannedRun], *, jobs: int | None, workers: int | None, address: str | None
) -> Generator[Outcome, None, None]:
    if workers:
        from ..cluster.fan_out import map_unordered

        # Each in a process of its own there too, or a run that kills its worker would end the sweep.
        apart = partial(call_apart, attempt, if_crashed=_crashed)
        return map_unordered(apart, runs, workers=workers, address=address)
    groups = (group for _, group in itertools.groupby(runs, lambda run: (run.problem, run.seed)))
    return map_apart(attempt, groups, jobs=min(jobs or cores(), len(runs)), if_crashed=_crashed)


def _crashed(run: PlannedRun) -> Outcome:
    return without_answer(run, CRASHED, "its process died twice, perhaps for lack of memory")


def _check_processes(jobs: int | None, workers: int | None, address: str | None) -> None:
    check_settings(TASKS, {"workers": workers, "address": address})
    if jobs is not None and (not isinstance(jobs, Integral) or jobs < 1):
        raise OptionError(f"jobs must be a whole number from 1, not {jobs!r}")
    if jobs and workers:
        raise OptionError("give jobs, for processes on this machine, or workers, for Ray, but not both")


def _axis(name: str, given: Any) -> list[Any]:
    """The values to sweep over, from one value or several."""
    several = (
        isinstance(given, Iterable) and not isinstance(given, str | Mapping) and not hasattr(given, "freeze")
    )
    values = [value.item() if hasattr(value, "item") else value for value in (given if several else [given])]
    if not values:
        raise OptionError(f"{name} needs at least one value")
    return values


def _axes(**given: Any) -> dict[str, list[Any]]:
    return {name: _axis(name, values) for name, values in given.items() if values is not None}


class _Counter:
    """Counts the runs on standard error: in place on a screen, and a line now and then in a log."""

    def __init__(self) -> None:
        self._in_place = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._began = time.monotonic()
        self._due = 0.0 if self._in_place else _LOG_SECONDS

    def __call__(self, done: int, total: int) -> None:
        elapsed = time.monotonic() - self._began
        if elapsed >= self._due or (self._in_place and done == total):
            self._due = elapsed + (_REDRAW_SECONDS if self._in_place else _LOG_SECONDS)
            end = "\r" if self._in_place and done < total else "\n"
            print(f"{done}/{total} runs, {elapsed:.0f} s", end=end, file=sys.stderr, flush=True)
