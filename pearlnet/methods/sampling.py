"""Forward sampling: cases drawn from a network, parents first, a whole column at a time.

Given evidence, its ancestors are drawn from a junction tree, and only the barren variables go forwards.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral

import numpy as np

from ..errors import ModelError, OptionError, TooLarge
from ..model.evidence import Evidence
from ..model.frozen import Model
from ..model.network import BaseNetwork, frozen
from ..model.variables import Gate
from ..numerics.arrays import Floats, Ints
from ..options import COMPILED, check_settings
from ..system.memory import memory_size, shortfall, within_memory
from .posterior_draws import PosteriorDraws

_CELLS_AT_ONCE = 2**20
_FEWEST_AT_ONCE = 256  # cases; with fewer, the time would go on Python rather than on the columns


@within_memory
def sample(
    net: BaseNetwork, n: int = 1, *, evidence: Evidence | None = None, seed: int = 0
) -> list[dict[str, str]]:
    """``n`` independent cases, each a label for every variable, drawn exactly given the evidence.

    The list goes as it is into ``Engine.infer_many`` or ``pandas.DataFrame``.
    """
    model = frozen(net)
    if not isinstance(n, Integral) or isinstance(n, bool) or n < 0:
        raise OptionError(f"the number of cases must be a whole number from 0, not {n!r}")
    memory = int(n) * sys.getsizeof(dict.fromkeys(model.names))
    if limit := shortfall(memory):
        raise TooLarge(
            f"{n:,} cases would need {memory_size(memory)} of memory, and {limit}; "
            "draw fewer at a time, or write them to a file with `pearlnet sample`"
        )
    labels = [state for variable in model.variables for state in variable.states]
    chunks = sample_rows(net, n, check_settings(COMPILED, {"seed": seed}).seed, labels, evidence)
    return [dict(zip(model.numbers, row, strict=True)) for rows in chunks for row in rows]


def sample_rows(
    net: BaseNetwork, n: int, seed: int, labels: Sequence[str], evidence: Evidence | None
) -> Iterator[list[list[str]]]:
    """``n`` cases in one or more chunks, spelt with ``labels``, which has one for each state of the model."""
    model = frozen(net)
    posterior = None if evidence is None else PosteriorDraws(net, evidence)
    rng = np.random.default_rng(seed)
    spelling = np.array(labels, object)
    first = model.state_at[:-1]
    at_once = max(_FEWEST_AT_ONCE, _CELLS_AT_ONCE // (1 + len(first)))
    for done in range(0, max(n, 1), at_once):
        count = min(at_once, n - done)
        drawn = posterior.states(count, rng) if posterior else None
        yield spelling[sample_states(model, count, rng, drawn).T + np.array(first, np.int64)].tolist()


def sample_states(
    model: Model, n: int, rng: np.random.Generator, drawn: Mapping[str, Ints] | None = None
) -> Ints:
    """The position of each variable's state in each of ``n`` cases, shaped (variables, cases).

    Some variables may be ``drawn`` already, with all their ancestors and the variables of every factor.
    """
    states = np.empty((len(model.variables), n), np.int64)
    if model.factors and drawn is None:
        raise _not_bayesian(f"{model.factors[0].name} is a factor")
    for v, variable in enumerate(model.variables):
        parents = [states[parent] for parent in model.parents(v)]
        if drawn and variable.name in drawn:
            states[v] = drawn[variable.name]
        elif variable.cpt is None:
            raise _not_bayesian(f"{variable.name} has no table")
        elif isinstance(variable.cpt, Gate):
            states[v] = _fold(variable.cpt, parents, n, rng)
        else:
            states[v] = _draw(variable.cpt, parents, n, rng)
    return states


def _not_bayesian(reason: str) -> ModelError:
    return ModelError(
        f"forward sampling needs a Bayesian network, but {reason}; "
        "with evidence, even an empty one (evidence={}, or -e NAME=), it is drawn from its junction tree"
    )


def _fold(gate: Gate, causes: list[Ints], n: int, rng: np.random.Generator) -> Ints:
    """Draw each cause's own effect and combine them, so that no full table is needed."""
    folded = _draw(gate.start(), [], n, rng)
    for i, cause in enumerate(causes):
        folded = gate.joining(i)[folded, _draw(gate.effects[i], [cause], n, rng)]
    return folded


def _draw(table: Floats, parents: list[Ints], n: int, rng: np.random.Generator) -> Ints:
    bounds = np.cumsum(table.reshape(-1, table.shape[-1]), axis=1)
    bounds /= bounds[:, -1:]  # exactly 1 from the last possible state on, so no impossible one is drawn
    row = np.ravel_multi_index(parents, table.shape[:-1]) if parents else 0
    chance = rng.random(n)
    drawn = np.zeros(n, np.int64)
    for bound in bounds.T[:-1]:
        drawn += chance >= bound[row]
    return drawn
