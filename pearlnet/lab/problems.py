"""What a sweep asks: networks, made or read, and the evidence on them."""

import hashlib
import inspect
import itertools
import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..api.network import Network
from ..errors import FormatError, OptionError, hint, listing, printable
from ..formats import load, load_evidence
from ..library import examples, generators
from ..methods.sampling import sample
from ..model.evidence import Evidence, all_weights, check_evidence
from ..model.frozen import Model
from .columns import PARAMETERS, Row

FAMILIES: dict[str, Callable[..., Network]] = {name: getattr(generators, name) for name in generators.__all__}
EVIDENCE_RULES = ("auto", "none", "leaves", "random-leaves")

Source = str | os.PathLike[str] | Network


@dataclass(frozen=True)
class Problem:
    """A recipe for a network and its evidence. It travels to the workers, which may not see our files."""

    network: str
    evidence: str  #: one of the rules other than "auto", or "given"
    arguments: tuple[tuple[str, Any], ...] = ()  #: of a family's generator
    digest: str | None = None  #: of any other network, and of given evidence
    packed: bytes = field(default=b"", compare=False, repr=False)  #: pickled here: (network, evidence)

    def row(self) -> Row:
        return {
            "network": self.network,
            "digest": self.digest,
            "evidence": self.evidence,
            **dict(self.arguments),
        }

    def build(self, seed: int) -> tuple[Network, Evidence]:
        net, given = pickle.loads(self.packed)
        if net is None:
            net = FAMILIES[self.network](**dict(self.arguments), seed=seed)
        return net, given if self.evidence in ("given", "none") else _on_leaves(net, self.evidence, seed)


def list_problems(
    sources: Sequence[Source], parameters: Mapping[str, Sequence[Any]], evidence: Sequence[str | Evidence]
) -> list[Problem]:
    """Each network with each kind of evidence. A family comes once for each mix of its parameters."""
    for rule in evidence:
        if not isinstance(rule, Mapping) and rule not in EVIDENCE_RULES:
            raise OptionError(f"there is no rule for evidence {rule!r}; {hint(str(rule), EVIDENCE_RULES)}")
    families = [source for source in sources if isinstance(source, str) and source in FAMILIES]
    for name in parameters:
        if not any(name in _defaults(family) for family in families):
            takers = [family for family in FAMILIES if name in _defaults(family)]
            raise OptionError(f"none of these networks takes a {name}, which goes with {listing(takers)}")
    problems: list[Problem] = []
    for source in sources:
        if isinstance(source, str) and source in FAMILIES:
            problems += _of_family(source, parameters, evidence)
        else:
            problems += _of_network(source, evidence)
    return list(dict.fromkeys(problems))


def _defaults(family: str) -> dict[str, Any]:
    parameters = inspect.signature(FAMILIES[family]).parameters
    return {name: parameter.default for name, parameter in parameters.items() if name != "seed"}


def _of_family(
    family: str, parameters: Mapping[str, Sequence[Any]], evidence: Sequence[str | Evidence]
) -> Iterator[Problem]:
    axes = {name: parameters.get(name, [default]) for name, default in _defaults(family).items()}
    for values in itertools.product(*axes.values()):
        arguments = dict(zip(axes, values, strict=True))
        size = arguments["size"]
        # Only to check the arguments, which a small member does at once.
        small = FAMILIES[family](**{**arguments, "size": min(size, 2) if isinstance(size, int) else size})
        # So that 5, 5.0 and numpy's 5 make the same run.
        plain = tuple((k, v if v is None else PARAMETERS.get(k, int)(str(v))) for k, v in arguments.items())
        for rule in evidence:
            if isinstance(rule, Mapping):
                model = FAMILIES[family](**arguments).freeze()
                yield Problem(family, "given", plain, _digest(model, rule), pickle.dumps((None, dict(rule))))
            else:
                yield Problem(family, _resolved(rule, small), plain, None, pickle.dumps((None, {})))


def _of_network(source: Source, evidence: Sequence[str | Evidence]) -> Iterator[Problem]:
    name, net, beside = _open(source)
    for rule in evidence:
        if rule == "auto" and beside:
            rule = load_evidence(beside)
        label, given = ("given", dict(rule)) if isinstance(rule, Mapping) else (_resolved(rule, net), {})
        yield Problem(
            printable(name).strip(), label, (), _digest(net.freeze(), given), pickle.dumps((net, given))
        )


def _open(source: Source) -> tuple[str, Network, Path | None]:
    """A name, the network, and the evidence file that lies beside it."""
    if isinstance(source, Network):
        return source.name or "network", source, None
    if not isinstance(source, str | os.PathLike):
        raise OptionError(f"expected a family's name, a path or a Network, not {source!r:.60}")
    path = Path(source)
    if not os.path.isfile(path) and source == path.stem:  # noqa: PTH113 (Path.is_file can raise)
        if source in examples.ALL:
            return path.name, examples.ALL[path.name](), None
        known = [*FAMILIES, *examples.ALL]
        raise FormatError(f"there is no family, example or file {source!r}; {hint(path.name, known)}")
    net = load(path)
    beside = path.with_name(path.name.removesuffix(".gz") + ".evid")
    return path.name, net, beside if beside.is_file() else None


def _resolved(rule: str, net: Network) -> str:
    """Only a Bayesian network has leaves to observe."""
    return "none" if not net.freeze().is_bayesian else "leaves" if rule == "auto" else rule


def _on_leaves(net: Network, rule: str, seed: int) -> Evidence:
    model = net.freeze()
    leaves = [var for v, var in enumerate(model.variables) if var.parents and not model.children[v]]
    rng = np.random.default_rng([seed, 2])  # the plain seed would repeat the draws that made the tables
    if rule == "random-leaves":
        return {leaf.name: leaf.states[rng.integers(len(leaf.states))] for leaf in leaves}
    case = sample(net, seed=int(rng.integers(2**62)))[0]
    return {leaf.name: case[leaf.name] for leaf in leaves}


def _digest(model: Model, evidence: Evidence) -> str:
    """Changes when the network or the evidence does. The letter keeps spreadsheets from reading a number."""
    digest = hashlib.sha256(repr([model.names, model.cards, model.scopes]).encode())
    weights, _ = all_weights(model, check_evidence(model, evidence))
    for numbers in (model.families.tables, weights, *(gate.combine for gate in model.gates.values())):
        digest.update(numbers.tobytes())
    return f"d{digest.hexdigest()[:10]}"
