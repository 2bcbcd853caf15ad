"""Exact answers from a junction tree of any size, in the compiled loop.

A large tree first loses the states that are proved impossible. One that does not fit is then run in parts,
once for each instantiation of a few of its variables.
"""

import numpy as np

from ..answer import Answer, Readout, Solver, Status
from ..compiled.exact import ExactSolver
from ..errors import ImpossibleEvidence
from ..graphs.junction.conditioned_tree import ConditionedTree
from ..graphs.junction.given_order import elimination_from
from ..graphs.junction.junction_tree import fixed_states
from ..graphs.junction.min_fill import Elimination, eliminate
from ..model.clash import impossible
from ..model.evidence import Findings
from ..model.frozen import Families, Model
from ..model.narrowing import Narrowed, narrowed
from ..model.separation import distinct_numbers
from ..numerics.packing import pack
from ..options import Settings
from .planning import APPROXIMATE, uses_of

_METHOD = "junction-tree"
_ENTRIES_PER_LINK = 1e4  # between a table and a variable; a smaller tree is run sooner than it is narrowed
_NARROWED_FROM = 2e6  # entries
_NARROWED_FOR_ANY_FROM = 1e9  # a smaller tree may take a batch's cases side by side, which gains more
_STEPS_PER_ENTRY = 0.001  # of narrowing, which may take a quarter as long as the tree would
_MOST_STEPS = 2e7  # a few seconds


def tree_solver(
    model: Model, settings: Settings, findings: Findings | None, *, narrow: bool = True
) -> Solver:
    """Plan for one query with these findings or, given None, for any."""
    families = model.chained
    fixed = fixed_states(families, findings or {})
    uses = uses_of(findings)
    if settings.order:
        found = elimination_from(
            distinct_numbers(model, settings.order, "the order"), families, fixed, uses=uses
        )
    else:
        found = eliminate(families, fixed)
        if narrow and (part := narrowed_if_large(model, families, findings, found)):
            return NarrowedSolver(part, settings, findings)
    tree = ConditionedTree(
        model,
        families,
        fixed,
        found,
        max_memory=settings.max_memory,
        max_seconds=settings.max_seconds,
        uses=0 if settings.order else uses,
        advice=APPROXIMATE,
    )
    if not tree.cutset:
        return ExactSolver(_METHOD, tree.graph({}), settings.threads, settings.max_memory)
    from .tree_runs import ConditionedSolver

    return ConditionedSolver(tree, settings)


def narrowed_if_large(
    model: Model, families: Families, findings: Findings | None, found: Elimination
) -> Narrowed | None:
    """The model without its impossible states, if it has some and the tree is large enough to gain."""
    least = _NARROWED_FOR_ANY_FROM if findings is None else _NARROWED_FROM
    if found.entries <= max(least, _ENTRIES_PER_LINK * len(families.scope)):
        return None
    return narrowed(model, findings or {}, min(_STEPS_PER_ENTRY * found.entries, _MOST_STEPS))


def solve_for(solver: Solver, findings: Findings, only: int | None) -> Answer:
    """An answer in which, if ``only`` is a variable, no other's belief may be read."""
    if only is not None and isinstance(solver, ExactSolver | NarrowedSolver):
        return solver.solve_for(findings, only)
    return solver.solve(findings)


class NarrowedSolver:
    """Answers on the narrowed model, and gives every other state a belief of 0."""

    def __init__(self, part: Narrowed, settings: Settings, findings: Findings | None) -> None:
        self._part = part
        left = None if findings is None else part.findings(findings)[0]
        self.inner = tree_solver(part.model, settings, left, narrow=False)

    def solve(self, findings: Findings) -> Answer:
        return self.solve_for(findings, None)

    def solve_for(self, findings: Findings, only: int | None) -> Answer:
        part = self._part
        left, log_weight = part.findings(findings)
        try:
            found = solve_for(self.inner, left, only)
        except ImpossibleEvidence:
            raise impossible(part.whole, findings) from None
        beliefs = np.zeros(len(part.kept))
        beliefs[part.kept] = found.readout.beliefs
        readout = Readout(findings, pack(beliefs), (found.log_evidence or 0) + log_weight)
        return Answer(part.whole, _METHOD, Status.EXACT, readout, None, found.messages, details=found.details)
