"""Summing out all but some variables, so that max-product can find the most probable state of those.

Sums and maxima do not commute, so every sum comes first. Each connected group of summed variables leaves
one table, over the chosen variables next to it. That table, and not the whole joint, bounds the work.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from ..model.evidence import Findings
from ..model.frozen import Families, Model
from ..numerics.arrays import starts_of
from ..numerics.packing import pack_logs
from ..options import Settings
from .elimination import Tables, sum_out
from .elimination_plan import choose_order, fill_buckets


def summed_onto(
    model: Model, settings: Settings, findings: Findings, chosen: Collection[int]
) -> tuple[Families, Findings]:
    """Tables over the ``chosen`` variables whose product is P(chosen, e), and findings to go with them.

    The evidence is already in the tables. The findings only cut out the variables that no table has.
    """
    tables = Tables(model, findings, set(range(len(model.scopes))), [])
    order: list[int] = []
    for group, scopes in _groups(tables.scopes, chosen):
        free = {v for scope in scopes for v in scope}
        order += choose_order(model, scopes, free, sorted(free - group)) if len(group) > 1 else group
    cards = model.chained.cards.tolist()
    buckets, unused = fill_buckets(tables.scopes, order, cards, 1, settings.max_memory, multiply_rest=False)
    _, factors = sum_out(tables, buckets, settings)
    left = [factors[f] for f in unused]
    numbers = {name: v for v, name in enumerate(tables.names)}
    logs = [factor.logs().ravel() for factor in left]
    peaks = [np.nan_to_num(table.max(), neginf=0.0) for table in logs]
    families = model.families._replace(
        scope_at=starts_of(len(factor.variables) for factor in left),
        scope=np.array([numbers[name] for factor in left for name in factor.variables], np.int64),
        table_at=starts_of(map(len, logs)),
        tables=pack_logs(np.concatenate([table - peak for table, peak in zip(logs, peaks, strict=True)])),
        log_scale=float(sum(peaks)),
        table_of=np.arange(len(left)),
    )
    gone: Findings = {v: 0 for v in range(len(model.variables)) if v not in chosen}
    return families, gone | {v: finding for v, finding in findings.items() if isinstance(finding, int)}


def _groups(
    scopes: Sequence[Sequence[int]], chosen: Collection[int]
) -> Iterator[tuple[set[int], list[Sequence[int]]]]:
    """Each connected group of the other variables, and the scopes that hold any of it."""
    holding: dict[int, list[Sequence[int]]] = {}
    for scope in scopes:
        for v in scope:
            if v not in chosen:
                holding.setdefault(v, []).append(scope)
    while holding:
        first, found = holding.popitem()
        group = {first}
        for scope in found:  # which grows
            for v in scope:
                if v in holding:
                    group.add(v)
                    found += holding.pop(v)
        yield group, found
