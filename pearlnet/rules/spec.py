"""A vertex's *spec*: the integers that tell a rule its shape.

A vertex has *slots*, each a short run of cells, laid end to end in this order:

- *evidence slots*, at least one: a variable's evidence comes in and its belief goes out. A vertex
  with no variable of its own has one, of a single cell.
- a *port* for each child: λ comes in and π goes out.
- a *port* for each parent: π comes in and λ goes out.

The same layout serves for what a vertex has heard (its inbox) and for what it says. The spec is a
header, then where each slot starts and the last one ends, then a tail that belongs to the rule.
"""

from ..numerics.arrays import Ints
from ..numerics.cells import Cells

RULE, SLOTS, FIRST_CHILD, FIRST_PARENT, SCRATCH, AT = range(6)

VARIABLE, FACTOR, GATE, CLIQUE, SPARSE = range(5)  # SPARSE is VARIABLE with a list of the non-zero entries


def slot_starts(spec: Cells) -> Cells:
    """Where each slot starts, and the last one ends. ``two_states`` replaces this."""
    return spec[AT:]


def write_header(spec: Ints, rule: int, evidence_slots: int, parents: int, sizes: Ints) -> int:
    """Start a spec for slots of these sizes, and return where its tail begins."""
    slots = len(sizes)
    spec[RULE] = rule
    spec[SLOTS] = slots
    spec[FIRST_CHILD] = evidence_slots
    spec[FIRST_PARENT] = slots - parents
    spec[AT] = 0
    for slot in range(slots):
        spec[AT + slot + 1] = spec[AT + slot] + sizes[slot]
    return AT + slots + 1
