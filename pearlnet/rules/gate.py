"""The sums over a gate, in time linear in its causes and with no subtraction.

Going down, the causes' effects are folded one by one, and each partial fold is kept. Going up,
λ(x) is pulled back through the same steps. The table holds the fold's start and then each cause's
P(effect | cause). The spec's tail holds two tables of outcomes: for the first cause, and for the rest.
"""

from ..numerics.cells import EMPTY_SUM, Cells, Number, number
from .spec import AT, FIRST_PARENT, SLOTS, slot_starts


def gate_entries(spec: Cells) -> int:
    """How many entries the table has."""
    return _rows_at(spec, spec[SLOTS])


def gate_scratch(spec: Cells) -> int:
    """How many scratch cells either pass needs at most."""
    return int(spec[AT + 1] * (2 * (spec[SLOTS] - spec[FIRST_PARENT]) + 3))


def gate_pi(spec: Cells, table: Cells, inbox: Cells, scratch: Cells) -> None:
    """Put π(x) at the start of ``scratch``, followed by (effect, fold before it), last cause first."""
    at = slot_starts(spec)
    slots = spec[SLOTS]
    states = at[1]
    empty = number(scratch, EMPTY_SUM)
    start = 2 * states * (slots - spec[FIRST_PARENT])
    for x in range(states):
        scratch[start + x] = table[x]
    for slot in range(spec[FIRST_PARENT], slots):
        start -= 2 * states
        after = scratch[start:]
        effect = scratch[start + states :]
        before = scratch[start + 2 * states :]
        rows = table[_rows_at(spec, slot) :]
        outcomes = spec[_outcomes_at(spec, slot) :]
        for b in range(states):
            effect[b] = effect_pi(rows, inbox[at[slot] :], at[slot + 1] - at[slot], states, b)
        for x in range(states):
            after[x] = empty
        for a in range(states):
            for b in range(states):
                after[combined(outcomes, states, a, b)] += before[a] * effect[b]
    for x in range(states):
        scratch[x] += number(scratch, 0.0)  # so that a state which no outcome makes is not left at -0.0


def gate_lambdas(spec: Cells, table: Cells, scratch: Cells, weights: Cells, out: Cells) -> None:
    """Put every parent's λ in ``out``, after ``gate_pi``. ``weights`` starts as λ(x), and is overwritten."""
    at = slot_starts(spec)
    states = at[1]
    empty = number(scratch, EMPTY_SUM)
    on_effect = weights[states:]
    on_before = weights[2 * states :]
    start = 0
    for slot in range(spec[SLOTS] - 1, spec[FIRST_PARENT] - 1, -1):
        effect = scratch[start + states :]
        before = scratch[start + 2 * states :]
        rows = table[_rows_at(spec, slot) :]
        outcomes = spec[_outcomes_at(spec, slot) :]
        for x in range(states):
            if_effect = if_before = empty
            for other in range(states):
                if_effect += before[other] * weights[combined(outcomes, states, other, x)]
                if_before += effect[other] * weights[combined(outcomes, states, x, other)]
            on_effect[x] = if_effect
            on_before[x] = if_before
        for u in range(at[slot + 1] - at[slot]):
            out[at[slot] + u] = cause_lambda(rows, on_effect, states, u)
        weights, on_before = on_before, weights
        start += 2 * states


def effect_pi(rows: Cells, pi: Cells, size: int, states: int, b: int) -> Number:
    """Σ_u P(effect = b | u) π(u), for a cause with ``size`` states."""
    total = number(pi, EMPTY_SUM)
    for u in range(size):
        total += rows[u * states + b] * pi[u]
    return total


def cause_lambda(rows: Cells, on_effect: Cells, states: int, u: int) -> Number:
    """Σ_b P(effect = b | u) λ(b)."""
    total = number(on_effect, EMPTY_SUM)
    for b in range(states):
        total += rows[u * states + b] * on_effect[b]
    return total


def combined(outcomes: Cells, states: int, a: int, b: int) -> int:
    """The state that the fold so far and the next effect make together."""
    return int(outcomes[a * states + b])


def _rows_at(spec: Cells, slot: int) -> int:
    at = slot_starts(spec)
    return int(at[1] * (1 + at[slot] - at[spec[FIRST_PARENT]]))


def _outcomes_at(spec: Cells, slot: int) -> int:
    return int(AT + spec[SLOTS] + 1 + (spec[AT + 1] * spec[AT + 1] if slot > spec[FIRST_PARENT] else 0))
