"""The part of a model that a question needs."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .evidence import Evidence, Findings, check_evidence
from .frozen import Model
from .network import BaseNetwork
from .variables import Variable


class Pruned(NamedTuple):
    """A smaller model, and the findings by its numbers."""

    model: Model
    findings: Findings


def not_barren(net: BaseNetwork, names: Iterable[str]) -> set[str]:
    """These variables, those of the factors, and all their ancestors.

    A variable without a table scales Z, and so stays too.
    """
    variables = net.variables
    found = {name for name, variable in variables.items() if variable.cpt is None}
    found.update(names)
    for factor in net.factors.values():
        found.update(factor.variables)
    waiting = list(found)
    while waiting:
        for parent in variables[waiting.pop()].parents:
            if parent not in found:
                found.add(parent)
                waiting.append(parent)
    return found


def needed_for(net: BaseNetwork, evidence: Evidence | None, names: Sequence[str]) -> Pruned:
    """The network without its barren variables. Beliefs and P(e) are the same as in the whole.

    It goes by names, since numbering a large network can take longer than solving a small part of it.
    """
    is_mapping = evidence is not None and hasattr(evidence, "items")  # check_evidence refuses anything else
    mentioned = [net[name].name for name, _ in evidence.items()] if is_mapping else []  # type: ignore[union-attr]
    model = _part(net, not_barren(net, [*names, *mentioned]))
    findings = check_evidence(model, evidence)
    if len(findings) == len(mentioned):
        return Pruned(model, findings)
    observed = {model.names[v]: finding for v, finding in findings.items()}  # the others were blank
    model = _part(net, not_barren(net, [*names, *observed]))
    return Pruned(model, {model.numbers[name]: finding for name, finding in observed.items()})


def _part(net: BaseNetwork, names: set[str]) -> Model:
    if len(names) == len(net):
        return net.freeze()
    variables = [variable for name, variable in net.variables.items() if name in names]
    part = Model(net.name, variables, tuple(net.factors.values()))
    part.positions = net.positions
    return part


def without_separated(model: Model, findings: Findings, targets: Collection[int]) -> Pruned | None:
    """Only the families that observed variables do not screen off from the targets. P(e) is lost.

    Gives None if that leaves out nothing, or a table with a zero, which might make the evidence impossible.
    """
    known = {v for v, finding in findings.items() if isinstance(finding, int)}
    reached = set(targets) - known
    waiting = list(reached)
    needed = set[int]()
    while waiting:
        v = waiting.pop()
        for f in {v, *model.children[v]} - needed:
            needed.add(f)
            waiting += set(model.scopes[f]) - known - reached
            reached.update(model.scopes[f])
    left_out = [f for f in range(len(model.scopes)) if f not in needed]
    if not left_out or not all(_is_positive(model, f) for f in left_out):
        return None
    return _only(model, findings, needed, (reached | set(targets)) - needed)


def _is_positive(model: Model, f: int) -> bool:
    count = len(model.variables)
    table = model.variables[f].cpt if f < count else model.factors[f - count].table
    return table is None or (isinstance(table, np.ndarray) and bool(table.all()))


def as_root(variable: Variable) -> Variable:
    """The variable with no parents and a uniform table, for when its own family does not matter."""
    states = len(variable.states)
    return Variable(variable.name, variable.states, (), np.full(states, 1 / states))


def _only(model: Model, findings: Findings, families: set[int], roots: set[int]) -> Pruned:
    count = len(model.variables)
    kept = sorted(v for v in (*families, *roots) if v < count)
    variables = [as_root(model.variables[v]) if v in roots else model.variables[v] for v in kept]
    factors = [factor for f, factor in enumerate(model.factors, count) if f in families]
    part = Model(model.name, variables, factors)
    part.positions = model.positions
    return Pruned(part, {new: findings[v] for new, v in enumerate(kept) if v in findings})
