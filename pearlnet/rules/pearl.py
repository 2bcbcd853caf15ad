"""Pearl's equations for one node X, with parents U₁ … Uₙ, children Y₁ … Yₘ and evidence e(x).

    λ(x)       = e(x) ∏ⱼ λ_Yⱼ(x)
    π(x)       = Σ_u P(x | u) ∏ᵢ π_X(uᵢ)
    BEL(x)     ∝ π(x) λ(x)
    π_Yⱼ(x)    ∝ π(x) e(x) ∏ₖ≠ⱼ λ_Yₖ(x)                     to the child Yⱼ
    λ_X(uᵢ)    ∝ Σₓ λ(x) Σ_uₖ,ₖ≠ᵢ P(x | u) ∏ₖ≠ᵢ π_X(uₖ)      to the parent Uᵢ

The sums over u are in ``table`` or, for a gate, in ``gate``. A factor is an observed child with a single
state. "All but one" comes from the products before and after that one, never from division, so no
message depends on the one coming the other way, even by rounding.
"""

from ..numerics.cells import Cells, distance, exceeds, if_zero, number
from .gate import gate_lambdas, gate_pi, gate_scratch
from .spec import FACTOR, FIRST_PARENT, GATE, RULE, SCRATCH, SLOTS, slot_starts
from .table import table_lambdas, table_pi, table_scratch


def reserve_scratch(spec: Cells) -> None:
    """Complete the header of a spec for this rule. Each pass gets half of the scratch."""
    spec[SCRATCH] = 2 * (gate_scratch(spec) if spec[RULE] == GATE else table_scratch(spec))


def pearl_rule(spec: Cells, table: Cells, inbox: Cells, out: Cells, scratch: Cells, hi: int) -> None:
    """For the slots below ``hi``, put in ``out`` the product of all but the slot's own input.

    ``inbox`` holds e(x), each child's λ and each parent's π. ``firing`` normalises what comes out.
    """
    at = slot_starts(spec)
    states = at[1]
    first_parent = at[spec[FIRST_PARENT]]
    evidence = inbox
    lambda_ = scratch
    pi = scratch[spec[SCRATCH] // 2 :]  # followed by the partial sums, which the λ messages use again

    if spec[RULE] == GATE:
        gate_pi(spec, table, inbox, pi)
    else:
        table_pi(spec, table, inbox, pi)

    zero, one = number(out, 0.0), number(out, 1.0)
    variation = zero  # how far λ(x) is from being the same for every x
    for x in range(states):
        later_children = one
        child = first_parent - states + x
        while child > x:
            out[child] = later_children
            later_children *= inbox[child]
            child -= states
        lambda_[x] = later_children * evidence[x]
        variation += distance(lambda_[x], lambda_[0])
        out[x] = pi[x] * later_children  # BEL(x), once ``firing`` has multiplied in e(x)

        earlier = pi[x] * evidence[x]
        child += states
        while child < first_parent:
            out[child] *= earlier  # π to this child
            earlier *= inbox[child]
            child += states
    if hi <= spec[FIRST_PARENT]:
        return

    uniform = lambda_[0]
    if spec[RULE] == GATE:
        gate_lambdas(spec, table, pi, lambda_, out)
    elif not rows_add_up_to_one(spec) or exceeds(variation, zero):
        table_lambdas(spec, table, inbox, pi, lambda_, out)
    is_uniform = if_zero(variation, one, zero)
    if rows_add_up_to_one(spec) and exceeds(is_uniform, zero):
        # A uniform λ(x) then says nothing to the parents. Make that exact, or rounding would pass for news.
        for cell in range(first_parent, at[spec[SLOTS]]):
            out[cell] = if_zero(variation, uniform, out[cell])


def rows_add_up_to_one(spec: Cells) -> bool:
    """Whether Σₓ P(x | u) is 1 for every u."""
    return bool(spec[RULE] != FACTOR)
