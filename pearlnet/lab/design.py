"""Which runs a sweep is made of."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import OptionError
from ..options import COMPILED, OPTIONS, SWEPT, TASKS, check_settings
from ..simulator.links import Links, Partition
from .columns import SETTING, Row, from_cell, to_cell
from .problems import Problem

#: Where two options clash, the later one gives way.
_BY_PRECEDENCE = sorted(SWEPT, key=lambda name: name != "links")


class Setting(NamedTuple):
    """A method with a value for each option that it can use."""

    runtime: str
    options: dict[str, Any]

    def row(self) -> Row:
        values = {"runtime": self.runtime, **self.options}
        if "links" in values:
            values["links"] = _spell(values["links"])
        # Through the table's own spelling, so that 0 and 0.0 make the same run.
        return {column: from_cell(column, to_cell(values.get(column))) for column in SETTING}


class PlannedRun(NamedTuple):
    """One row's worth of work."""

    problem: Problem
    seed: int
    setting: Setting
    row: Row  #: all that is known of it beforehand


def list_settings(methods: Sequence[str], axes: Mapping[str, Sequence[Any]]) -> list[Setting]:
    """Every mix of the options' values. A method goes without those it cannot use, and no mix comes twice."""
    for method in methods:
        check_settings(COMPILED, {"method": method})
    for name, values in axes.items():
        for value in values:
            _check_value(name, value)
    settings: dict[tuple[Any, ...], Setting] = {}
    for method, *values in itertools.product(methods, *(axes.get(name, [None]) for name in _BY_PRECEDENCE)):
        setting = _usable(method, dict(zip(_BY_PRECEDENCE, values, strict=True)))
        settings.setdefault(tuple(setting.row().values()), setting)
    return list(settings.values())


def list_runs(
    problems: Sequence[Problem], seeds: Sequence[int], settings: Sequence[Setting]
) -> list[PlannedRun]:
    """Every run, named after all that defines it. Those that share a network and a seed come together."""
    for seed in seeds:
        check_settings(COMPILED, {"seed": "None" if seed is None else seed})
    described = [(setting, setting.row()) for setting in settings]
    runs = []
    for problem, seed in itertools.product(problems, dict.fromkeys(map(int, seeds))):
        for setting, how in described:
            row = {**problem.row(), "seed": seed, **how}
            defining = sorted((column, str(value)) for column, value in row.items() if value is not None)
            row["run"] = "r" + hashlib.sha256(repr(defining).encode()).hexdigest()[:16]
            runs.append(PlannedRun(problem, seed, setting, row))
    return runs


def _spell(links: Links) -> str:
    """The same text in every process, which a set of nodes would not give."""
    script = [
        replace(f, nodes=sorted(map(str, f.nodes))) if isinstance(f, Partition) else f for f in links.script
    ]
    return repr(replace(links, script=tuple(script)))


def _check_value(name: str, value: Any) -> None:
    """A value that no method would take is a mistake, not something to skip."""
    if name in ("schedule", "start") and not isinstance(value, str):
        raise OptionError(f"a sweep takes each {name} by name, not {value!r:.60}")
    method = (OPTIONS[name].methods or ["join-graph"])[-1]
    check_settings(_runtime({name: value}), {"method": method, name: value})


def _runtime(options: Mapping[str, Any]) -> str:
    on_tasks = options.get("links") is not None or options.get("schedule") == "asynchronous"
    return TASKS if on_tasks else COMPILED


def _usable(method: str, wanted: Mapping[str, Any]) -> Setting:
    """Take each option in turn if it goes with those before; failing that, its default if that does."""
    options: dict[str, Any] = {"method": method}
    for name, value in wanted.items():
        default = "asynchronous" if name == "schedule" and "links" in options else OPTIONS[name].default
        for choice in (value, default):
            if choice is not None and _go_together({**options, name: choice}):
                options[name] = choice
                break
    return Setting(_runtime(options), options)


def _go_together(options: Mapping[str, Any]) -> bool:
    try:
        check_settings(_runtime(options), options)
    except OptionError:
        return False
    return True
