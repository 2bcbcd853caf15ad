"""The sums over a gate, in time linear in its causes and with no subtraction.

Going down, the causes' effects are folded one by one, and each partial fold is kept. Going up,
λ(x) is pulled back through the same steps. The table holds the fold's start and then each cause's
P(effect | cause). The spec's tail holds two tables of outcomes: for the first cause, and for the rest.
"""

from ..numerics.cells import Cells, number
from .spec import AT, FIRST_PARENT, SLOTS


def gate_scratch(spec: Cells) -> int:
    """How many scratch cells either pass needs at most."""
    return int(spec[AT + 1] * (2 * (spec[SLOTS] - spec[FIRST_PARENT]) + 3))


def gate_pi(spec: Cells, table: Cells, inbox: Cells, scratch: Cells) -> None:
    """Put π(x) at the start of ``scratch``, followed by (effect, fold before it), last cause first."""
    at = spec[AT:]
    slots = spec[SLOTS]
    states = at[1]
    zero = number(scratch, 0.0)
    start = 2 * states * (slots - spec[FIRST_PARENT])
    for x in range(states):
        scratch[start + x] = table[x]
    for slot in range(spec[FIRST_PARENT], slots):
        start -= 2 * states
        after = scratch[start:]
        effect = scratch[start + states :]
        before = scratch[start + 2 * states :]
        rows = table[_rows_at(spec, slot) :]
        outcome = spec[_outcomes_at(spec, slot) :]
        for b in range(states):
            total = zero
            for u in range(at[slot + 1] - at[slot]):
                total += rows[u * states + b] * inbox[at[slot] + u]
            effect[b] = total
            after[b] = zero
        for a in range(states):
            for b in range(states):
                after[outcome[a * states + b]] += before[a] * effect[b]


def gate_lambdas(spec: Cells, table: Cells, scratch: Cells, weights: Cells, out: Cells) -> None:
    """Put every parent's λ in ``out``, after ``gate_pi``. ``weights`` starts as λ(x), and is overwritten."""
    at = spec[AT:]
    states = at[1]
    zero = number(scratch, 0.0)
    on_effect = weights[states:]
    on_before = weights[2 * states :]
    start = 0
    for slot in range(spec[SLOTS] - 1, spec[FIRST_PARENT] - 1, -1):
        effect = scratch[start + states :]
        before = scratch[start + 2 * states :]
        rows = table[_rows_at(spec, slot) :]
        outcome = spec[_outcomes_at(spec, slot) :]
        for x in range(2 * states):
            on_effect[x] = zero
        for a in range(states):
            for b in range(states):
                weight = weights[outcome[a * states + b]]
                on_effect[b] += before[a] * weight
                on_before[a] += effect[b] * weight
        for u in range(at[slot + 1] - at[slot]):
            total = zero
            for b in range(states):
                total += rows[u * states + b] * on_effect[b]
            out[at[slot] + u] = total
        for a in range(states):
            weights[a] = on_before[a]
        start += 2 * states


def _rows_at(spec: Cells, slot: int) -> int:
    return int(spec[AT + 1] * (1 + spec[AT + slot] - spec[AT + spec[FIRST_PARENT]]))


def _outcomes_at(spec: Cells, slot: int) -> int:
    return int(AT + spec[SLOTS] + 1 + (spec[AT + 1] * spec[AT + 1] if slot > spec[FIRST_PARENT] else 0))
