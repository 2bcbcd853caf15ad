"""The tree-reweighted rule (Wainwright, Jaakkola and Willsky, 2005), for a node X of Pearl's graph.

Each table has a weight w, the share of some spanning trees that hold it. X's is w, and its child Yⱼ's is wⱼ.

    π(x)       = Σ_u P(x | u)^(1/w) ∏ᵢ π_X(uᵢ)
    BEL(x)     ∝ e(x) π(x)^w ∏ⱼ λ_Yⱼ(x)^wⱼ
    π_Yⱼ(x)    ∝ BEL(x) / λ_Yⱼ(x)
    λ_X(uᵢ)    ∝ Σₓ BEL(x) / π(x) Σ_uₖ,ₖ≠ᵢ P(x | u)^(1/w) ∏ₖ≠ᵢ π_X(uₖ)

Here 0 / 0 is 0. With every weight 1 these are Pearl's equations. The vertex's table is followed by its
power 1/w, then w, and then each wⱼ.
"""

import math

from ..numerics.cells import Cells, highest, lanes, number, plain
from ..numerics.packing import SAFE
from ..numerics.variants import Replacements
from . import bethe, firing, floor
from .bethe import log_overlap
from .costs import cost_of, costs_to_probabilities, probability_of
from .spec import AT, FIRST_CHILD, FIRST_PARENT, SCRATCH
from .table import table_entries, table_lambdas, table_pi


def tree_reweighted(
    spec: Cells, table: Cells, inbox: Cells, out: Cells, scratch: Cells, lo: int, hi: int
) -> bool:
    """As ``firing.sum_product``. A power magnifies what doubles have lost from a tiny π(x)."""
    at = spec[AT:]
    states = at[1]
    sharpened = table[table_entries(spec) :]
    weights = weights_in(spec, table)
    belief = scratch  # as costs
    pi = scratch[spec[SCRATCH] // 2 :]
    table_pi(spec, sharpened, inbox, pi)

    is_precise = True
    for x in range(states):
        is_precise = is_precise and not 0.0 < highest(pi[x]) < SAFE
        cost = highest(weights[0]) * cost_of(pi[x])
        for child in range(spec[FIRST_CHILD], spec[FIRST_PARENT]):
            cost += highest(weights[child]) * cost_of(inbox[at[child] + x])
        out[x] = probability_of(out, cost)  # BEL(x), once ``firing`` has multiplied in e(x)
        belief[x] = number(belief, cost + cost_of(inbox[x]))

    for child in range(max(lo, spec[FIRST_CHILD]), min(hi, spec[FIRST_PARENT])):
        _divide(belief, inbox[at[child] :], out[at[child] :], states)
    if hi > spec[FIRST_PARENT]:
        _divide(belief, pi, belief, states)
        table_lambdas(spec, sharpened, inbox, pi, belief, out)
    return is_precise


def weights_in(spec: Cells, table: Cells) -> Cells:
    """A vertex's w, and then each child's."""
    return table[2 * table_entries(spec) :]


def _divide(belief: Cells, divisor: Cells, out: Cells, states: int) -> None:
    """``out`` ∝ BEL / ``divisor``, from the costs of BEL."""
    for x in range(states):
        cost = highest(belief[x])
        out[x] = number(out, cost - cost_of(divisor[x]) if cost < math.inf else cost)
    costs_to_probabilities(out, states)


def edge_term(spec: Cells, table: Cells, pi: Cells, lambda_: Cells, size: int) -> float:
    """With each edge counted by its child's weight, Bethe's formula is an upper bound at a fixed point."""
    return highest(weights_in(spec, table)[0]) * log_overlap(pi, lambda_, size)


REPLACEMENTS: Replacements = {
    firing.sum_product: tree_reweighted,
    bethe.edge_term: edge_term,
    floor.floor_harm: floor.floor_always_harms,
    lanes: plain,
}
