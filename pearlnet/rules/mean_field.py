"""The mean-field rule, for a node X of Pearl's graph. It fits beliefs that are independent of each other.

    π(x)       = exp Σ_u ln P(x | u) ∏ᵢ π_X(uᵢ)
    BEL(x)     ∝ e(x) π(x) ∏ⱼ λ_Yⱼ(x)
    π_Yⱼ(x)    = BEL(x)
    λ_X(uᵢ)    ∝ exp Σₓ BEL(x) Σ_uₖ,ₖ≠ᵢ ln P(x | u) ∏ₖ≠ᵢ π_X(uₖ)

The vertex's table is followed by its costs, −ln P(x | u), so the sums are those of Pearl's rule. Only a table
over one variable may hold a zero. Such a table is used as it is, and the cost of its zero is given as 0.
"""

import math

from ..numerics.cells import Cells, highest, if_zero, lanes, number, plain
from ..numerics.packing import SAFE
from ..numerics.variants import Replacements
from . import bethe, damping, firing, floor
from .costs import cost_of, costs_to_probabilities, probability_of
from .spec import AT, FACTOR, FIRST_PARENT, RULE, SCRATCH, SLOTS
from .table import table_entries, table_lambdas, table_pi


def mean_field(spec: Cells, table: Cells, inbox: Cells, out: Cells, scratch: Cells, lo: int, hi: int) -> bool:
    """As ``firing.sum_product``."""
    at = spec[AT:]
    states = at[1]
    first_parent = spec[FIRST_PARENT]
    parents = spec[SLOTS] - first_parent
    costs = table[table_entries(spec) :]
    belief = scratch
    expected_cost = scratch[spec[SCRATCH] // 2 :]
    table_pi(spec, costs, inbox, expected_cost)

    whole = number(out, 0.0)
    for x in range(states):
        out[x] = probability_of(out, highest(expected_cost[x])) if parents else table[x]
        for child in range(states + x, at[first_parent], states):
            out[x] *= inbox[child]
        belief[x] = out[x] * inbox[x]
        whole += belief[x]
        for child in range(states + x, at[first_parent], states):
            out[child] = belief[x]
    if hi <= first_parent:
        return True

    if spec[RULE] == FACTOR and parents == 1:
        for u in range(at[first_parent + 1] - at[first_parent]):
            out[at[first_parent] + u] = table[u]
        return True
    for x in range(states):
        belief[x] = belief[x] / if_zero(whole, number(out, 1.0), whole)
    table_lambdas(spec, costs, inbox, expected_cost, belief, out)
    for slot in range(first_parent, spec[SLOTS]):
        costs_to_probabilities(out[at[slot] :], at[slot + 1] - at[slot])
    return not 0.0 < highest(whole) < SAFE


def edge_term(spec: Cells, table: Cells, pi: Cells, lambda_: Cells, size: int) -> float:
    """Σ π(u) ln λ(u). With it Bethe's formula is, at a fixed point, the beliefs' lower bound on ln Z."""
    total = 0.0
    for u in range(size):
        cost = cost_of(lambda_[u])
        if cost < math.inf:
            total -= highest(pi[u]) * cost
    return total


def weighted_change(fresh: Cells, sent: Cells, inbox: Cells, size: int) -> tuple[float, float]:
    """No message tells how much another's entry matters, so each must hold still as a share of itself."""
    change = 0.0
    for cell in range(size):
        if highest(fresh[cell]) != highest(sent[cell]):
            change = max(change, abs(cost_of(fresh[cell]) - cost_of(sent[cell])))
    return min(change, 1.0), 1.0


REPLACEMENTS: Replacements = {
    firing.sum_product: mean_field,
    bethe.edge_term: edge_term,
    damping.weighted_change: weighted_change,
    floor.floor_harm: floor.floor_always_harms,
    lanes: plain,
}
