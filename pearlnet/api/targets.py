"""Queries with targets: only their beliefs, from only the part of the network that bears on them."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..answer import Answer, Readout
from ..errors import OptionError, TooLarge, UnknownName, listing
from ..model.evidence import Evidence, Findings, check_evidence
from ..model.frozen import Model
from ..model.labels import Label, spell
from ..model.network import BaseNetwork, frozen
from ..model.pruning import Pruned, as_root, needed_for, without_separated
from ..model.separation import Names, listed, numbers_of
from ..numerics.packing import pack
from ..options import COMPILED, NAMES, OPTIONS, Settings
from ..rules.choice import SUM_PRODUCT
from .result import Result

if TYPE_CHECKING:
    from ..answer import Belief
    from ..methods.factor import Factor
    from ..views.explain.explanation import Explanation
    from ..views.log.log import Log

#: The last argument is the one variable whose belief will be read, if there is only one.
Solve = Callable[[Model, Settings, Findings, int | None], Answer]

_LISTS_OF_VARIABLES = [name for name, option in OPTIONS.items() if option.values is NAMES]


def answer_query(
    solve: Solve, net: BaseNetwork, settings: Settings, evidence: Evidence | None, targets: Names | None
) -> Result:
    """Solve the whole network or, given targets, as little of it as will do."""
    if targets is None or not isinstance(net, BaseNetwork):
        model = frozen(net)
        return Result(solve(model, settings, check_evidence(model, evidence), None))
    names = [*dict.fromkeys([net[name].name for name in listed(targets)])]
    if not names:
        raise OptionError("targets is empty; leave it out to get every variable's belief")
    if _is_about_the_whole_graph(settings):
        return Targets(answer_query(solve, net, settings, evidence, None), names)

    def solve_part(part: Pruned, settings: Settings) -> Result:
        only = part.model.numbers[names[0]] if len(names) == 1 else None
        return Result(solve(part.model, _for_part(settings, net, part.model), part.findings, only))

    needed = needed_for(net, evidence, names)
    try:
        return Targets(solve_part(needed, settings.replace(max_seconds=0)), names)
    except TooLarge:
        near = without_separated(*needed, numbers_of(needed.model, names))
        if near is None and settings.runtime != COMPILED:
            raise
    if near is None:  # nothing more can be left out, so the tree runs in parts
        return Targets(solve_part(needed, settings), names)
    result = solve_part(near, settings)
    result.readout.log_evidence = None  # it is P(e) that was too much
    return Targets(result, names)


def _is_about_the_whole_graph(settings: Settings) -> bool:
    """Whether a barren variable may matter: the options name nodes or messages, or the rule is no sum."""
    return (
        (settings.program is not None and not callable(settings.program))
        or bool(settings.links and settings.links.script)
        or not isinstance(settings.schedule, str)
        or not isinstance(settings.start, str)
        or settings.reference is not None
        or settings.rule != SUM_PRODUCT
    )


def _for_part(settings: Settings, net: BaseNetwork, part: Model) -> Settings:
    """An option such as ``order`` passes over the variables that were pruned."""
    for option in _LISTS_OF_VARIABLES:
        if given := getattr(settings, option):
            names = [net[name].name for name in given]
            settings = settings.replace(**{option: [name for name in names if name in part.numbers]})
    return settings


class Targets(Result):
    """The beliefs of the targets. Its log, explanations and families are those of the part that ran."""

    def __init__(self, ran: Result, names: list[str]) -> None:
        self.__dict__ = vars(ran).copy()
        del self.model, self.readout  # those of the targets alone are made when first needed
        self._ran = ran
        self._names = names

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        ran = self._ran.model
        model = Model(ran.name, [as_root(ran.variables[v]) for v in numbers_of(ran, self._names)], ())
        model.is_bayesian = ran.is_bayesian
        return model

    @cached_property
    def readout(self) -> Readout:  # type: ignore[override]
        """The findings on other variables are numbered after the targets."""
        ran = self._ran.readout
        shown = numbers_of(self._ran.model, self._names)
        renumbered = {v: new for new, v in enumerate(dict.fromkeys([*shown, *ran.findings]))}
        findings = {renumbered[v]: finding for v, finding in ran.findings.items()}
        beliefs = np.concatenate([ran.belief(self._ran.model, v) for v in shown])
        return Readout(findings, pack(beliefs), ran.log_evidence, ran.inboxes)

    def __getitem__(self, name: Label) -> "Belief":
        if spell(name) not in self._names:
            raise UnknownName(f"{spell(name)!r} is not among the targets ({listing(self._names)})")
        return self._ran[name]

    @cached_property
    def log(self) -> "Log | None":
        return self._ran.log

    def explain(self, name: Label, **options: bool) -> "Explanation":
        return self._ran.explain(self._in_the_part(name), **options)

    def family(self, name: Label) -> "Factor":
        return self._ran.family(self._in_the_part(name))

    def _in_the_part(self, name: Label) -> Label:
        ran = self._ran
        if spell(name) not in ran.model.names and not (ran.graph and spell(name) in ran.graph.numbers):
            raise UnknownName(
                f"{spell(name)!r} is not in the part of the network that was run "
                f"for the targets ({listing(self._names)}); make it a target too"
            )
        return name
