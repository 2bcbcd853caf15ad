"""Which runs a sweep is made of."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import OptionError
from ..options import COMPILED, OPTIONS, SWEPT, TASKS, check_settings
from .columns import COLUMNS, LATER_OPTIONS, SETTING, Row, from_cell, to_cell
from .naming import Choice, choices
from .own_code import check_call, digest_of, pack
from .problems import Problem
from .summary import MEASURES

#: Where two options clash, the later one gives way.
_BY_PRECEDENCE = sorted(SWEPT, key=lambda name: name not in ("links", "program", "rule"))


class Setting(NamedTuple):
    """A method with a value for each option that it can use."""

    row: Row
    identity: Row  #: the same without the labels that depend on what else is in the sweep
    packed: bytes  #: the options, pickled, so that each run has its own copy of the user's functions


class Metric(NamedTuple):
    """A user's function of (result, exact)."""

    column: str
    digest: str
    packed: bytes


class PlannedRun(NamedTuple):
    """One row's worth of work."""

    problem: Problem
    seed: int
    setting: Setting
    metrics: Sequence[Metric]
    row: Row  #: all that is known of it beforehand


def list_settings(methods: Sequence[Any], axes: Mapping[str, Sequence[Any]]) -> list[Setting]:
    """Every mix of the options' values. A method goes without those it cannot use, and no mix comes twice."""
    for method in methods:
        if callable(method):
            check_call(method, "a method", "net", "evidence")
        else:
            check_settings(COMPILED, {"method": method})
    for name, values in axes.items():
        for value in values:
            _check_value(name, value)
    by_axis = {
        "method": choices(methods),
        **{name: choices(axes.get(name, [None])) for name in _BY_PRECEDENCE},
    }
    settings: dict[str, Setting] = {}
    for mix in itertools.product(*by_axis.values()):
        setting = _setting(dict(zip(by_axis, mix, strict=True)))
        settings.setdefault(repr(setting.identity), setting)
    return list(settings.values())


def list_metrics(functions: Sequence[Any]) -> list[Metric]:
    """Each metric, under the name of its column."""
    for function in functions:
        check_call(function, "a metric", "result", "exact")
    metrics = [
        Metric(each.label, digest_of(each.value), pack(each.value, functions=each.functions))
        for each in choices(functions)
    ]
    taken = set(COLUMNS) | set(MEASURES)
    for metric in metrics:
        if metric.column.casefold() in taken:
            raise OptionError(f"there is already a column {metric.column!r}; give the metric another name")
        taken.add(metric.column.casefold())
    return metrics


def list_runs(
    problems: Sequence[Problem], seeds: Sequence[int], settings: Sequence[Setting], metrics: Sequence[Metric]
) -> list[PlannedRun]:
    """Every run, named after all that defines it. Those that share a network and a seed come together."""
    for seed in seeds:
        check_settings(COMPILED, {"seed": "None" if seed is None else seed})
    runs = []
    for problem, seed, setting in itertools.product(problems, dict.fromkeys(map(int, seeds)), settings):
        name = _name({**problem.row(), "network": problem.network, "seed": seed, **setting.identity})
        row = {**problem.row(), "seed": seed, **setting.row, "run": name}
        runs.append(PlannedRun(problem, seed, setting, metrics, row))
    return runs


def _name(identity: Row) -> str:
    """Files keep these names, so a column that is blank, or a later option at its default, has no part."""
    defining = [
        (column, str(value))
        for column, value in sorted(identity.items())
        if value not in (None, LATER_OPTIONS.get(column))
    ]
    return "r" + hashlib.sha256(repr(defining).encode()).hexdigest()[:16]


def _setting(wanted: Mapping[str, Choice]) -> Setting:
    method = wanted["method"].value
    options = {"method": method}
    if not callable(method):
        options = _usable(method, {name: wanted[name].value for name in _BY_PRECEDENCE})
    taken = {name: wanted[name] for name, value in options.items() if value is wanted[name].value}
    digests = [(name, choice.digest) for name, choice in taken.items() if choice.digest]
    plain = {
        **options,
        "runtime": None if callable(method) else _runtime(options),
        "code": digest_of(digests) if digests else None,
    }
    return Setting(
        row=_row(plain | {name: choice.label for name, choice in taken.items()}),
        identity=_row(plain | {name: choice.name for name, choice in taken.items()}),
        packed=pack(options, functions=[choice.functions for choice in taken.values()]),
    )


def _row(values: Mapping[str, Any]) -> Row:
    """Through the table's own spelling, so that 0 and 0.0 make the same run."""
    return {column: from_cell(column, to_cell(values.get(column))) for column in SETTING}


def _check_value(name: str, value: Any) -> None:
    """A value that no method would take is a mistake, not something to skip."""
    if name == "schedule" and callable(value):
        check_call(value, "a schedule", "state")
    elif name == "schedule" and not isinstance(value, str):
        raise OptionError(f"a sweep takes each schedule as a name or a function, not {value!r:.60}")
    elif name == "start" and not isinstance(value, str):
        raise OptionError(f"a sweep takes each start by name, not {value!r:.60}")
    elif name == "program" and callable(value):
        check_call(value, "a program", "node", "inbox", "channels")
    method = (OPTIONS[name].methods or ["join-graph"])[-1]
    check_settings(_runtime({name: value}), {"method": method, name: value})


def _runtime(options: Mapping[str, Any]) -> str:
    """The compiled loop, unless something needs the tasks."""
    schedule = options.get("schedule", "sequential")
    on_tasks = any(OPTIONS[name].runtime == TASKS for name, value in options.items() if value is not None)
    return TASKS if on_tasks or callable(schedule) or schedule == "asynchronous" else COMPILED


def _usable(method: str, wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Take each option in turn if it goes with those before; failing that, its default if that does."""
    options: dict[str, Any] = {"method": method}
    for name, value in wanted.items():
        default = "asynchronous" if name == "schedule" and "links" in options else OPTIONS[name].default
        for choice in (value, default):
            if choice is not None and _go_together({**options, name: choice}):
                options[name] = choice
                break
    return options


def _go_together(options: Mapping[str, Any]) -> bool:
    try:
        check_settings(_runtime(options), options)
    except OptionError:
        return False
    return True
