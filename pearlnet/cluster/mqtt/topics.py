"""A run's topics, and the payloads that are not messages."""

import hashlib
from typing import Annotated, Literal, NamedTuple
from urllib.parse import quote

import msgspec
import numpy as np

from ...errors import EvidenceError, ImpossibleEvidence, MessageError, OptionError, UnknownName
from ...model.evidence import Finding, Likelihood, Observation, check_observation, weights_of
from ...model.frozen import Model
from ...model.labelled import as_mapping
from ...model.variables import Variable
from ...node.message import Message
from ...numerics.packing import logs_of
from ..serve import Server
from ..witness import Witness

NO_EVIDENCE = "null"
_MOST_EVIDENCE = 2**24  # bytes
_TOO_RARE = 2e-38  # for single precision

Version = tuple[int, int, int]  # epoch, sequence, generation


class Topics:
    """Runs are kept apart by their names and, within one name, by a fingerprint of the network."""

    def __init__(self, model: Model, run: str) -> None:
        if not (isinstance(run, str) and run):
            raise OptionError(f"a run needs a name, not {run!r}")
        self.prefix = f"pearlnet/{_level(run)}/{_fingerprint(model)}"

    def message(self, sender: str, receiver: str) -> str:
        return f"{self.prefix}/message/{_level(sender)}/{_level(receiver)}"

    def evidence(self, name: str) -> str:
        return f"{self.prefix}/evidence/{_level(name)}"

    def report(self, name: str) -> str:
        return f"{self.prefix}/node/{_level(name)}"


def _level(name: str) -> str:
    return quote(name, safe="", errors="surrogatepass")  # so that no / + or # in a name means anything


def _fingerprint(model: Model) -> str:
    states = [variable.states for variable in model.variables]
    outcomes = [(v, gate.combine.tolist(), gate.leak is None) for v, gate in model.gates.items()]
    digest = hashlib.sha256(msgspec.json.encode([model.names, states, model.scopes, outcomes]))
    tables = model.families.tables
    with np.errstate(under="ignore"):  # rounded, since machines may differ in the last bit of a rescaled row
        digest.update(tables.astype("<f4").tobytes())
    digest.update(logs_of(tables[(tables > 0) & (tables < _TOO_RARE)]).astype("<f4").tobytes())
    return digest.hexdigest()[:12]


class Report(msgspec.Struct, omit_defaults=True):
    """A node's belief, and all that it rests on."""

    format: Literal[1]
    belief: (
        dict[str, Annotated[float, msgspec.Meta(ge=0, le=1)]] | None
    )  #: None: a factor, or no state is left
    evidence: str
    method: Literal["pearl", "loopy"]
    pending: bool
    gave_up: bool
    epoch: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 2)]
    heard: dict[str, Version]
    said: dict[str, Version]
    breaks_the_rule: bool = False  #: whether its program has sent what the rule does not give


def report_of(server: Server, witness: Witness | None, evidence: str) -> Report:
    """A node with a program of its own is not asked what it has heard or believes; its witness is."""
    node = witness.node if witness else server.node
    said = {name: channel.latest for name, channel in server.channels.items() if channel.latest}
    try:
        belief = node.belief
    except ImpossibleEvidence:
        belief = None
    return Report(
        format=1,
        belief=None if belief is None else dict(belief),
        evidence=evidence,
        method=node.method,
        pending=server.has_more_to_do,
        gave_up=server.node.gave_up,
        epoch=server.node.epoch,
        heard=_versions(node.heard),
        said=_versions(said),
        breaks_the_rule=bool(witness and not witness.agrees_with(said)),
    )


def _versions(messages: dict[str, Message]) -> dict[str, Version]:
    return {name: (*message.version, message.generation) for name, message in messages.items()}


def read_report(payload: bytes) -> Report:
    try:
        return msgspec.json.decode(payload, type=Report)
    except (ValueError, RecursionError) as error:
        raise MessageError(f"this is not a node's report: {error}") from None


class Sighting(NamedTuple):
    """Checked evidence, and its text on the wire. The last two are None for a retraction."""

    text: str = NO_EVIDENCE
    observation: Observation | None = None
    finding: int | Finding | None = None


def write_evidence(variable: Variable, observation: Observation) -> str:
    """JSON: a label, a list of labels, or a weight for each label."""
    finding = check_observation(variable, observation)
    if finding is None:
        return NO_EVIDENCE
    states = variable.states
    document: object
    if isinstance(observation, Likelihood):
        weights = as_mapping(observation.weights)
        document = {states[variable.index(label)]: float(w) for label, w in weights.items()}
    else:
        labels = [states[i] for i in np.flatnonzero(weights_of(finding, len(states)))]
        document = labels if len(labels) > 1 else labels[0]
    return msgspec.json.encode(document).decode()


def read_evidence(variable: Variable, payload: bytes) -> Sighting:
    """Undo ``write_evidence``. A sensor may also send a bare label. Nothing, or null, retracts."""
    if len(payload) > _MOST_EVIDENCE:
        raise EvidenceError(f"{variable.name}: evidence of {len(payload):,} bytes is too large")
    text = payload.decode(errors="replace").strip() or NO_EVIDENCE
    try:
        document = text if text in variable.states and text != NO_EVIDENCE else msgspec.json.decode(text)
    except (ValueError, RecursionError):
        document = text
    if document is None:
        return Sighting()
    observation = Likelihood(document) if isinstance(document, dict) else document
    try:
        finding = check_observation(variable, observation)
    except (UnknownName, OverflowError, RecursionError) as error:
        raise EvidenceError(f"{error!s:.200}") from None
    return Sighting() if finding is None else Sighting(text, observation, finding)
