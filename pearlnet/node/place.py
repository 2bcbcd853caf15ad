"""What a lone node knows of its network: enough to tell whether another node belongs to the same one."""

import hashlib
from typing import Annotated, Literal

import msgspec
import numpy as np

from ..model.frozen import Model
from ..numerics.packing import logs_of

Count = Annotated[int, msgspec.Meta(ge=0)]
Digest = Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{12})?\Z")]
Method = Literal["pearl", "loopy", "junction-tree", "join-graph"]

_TOO_RARE = 2e-38  # for single precision


class Whole(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """The network that some nodes were made from, and how it was cut up."""

    name: str
    fingerprint: Digest
    layout: Digest  #: a hash of the clusters, or empty if each variable and factor is a node
    method: Method

    def fits(self, other: "Whole") -> bool:
        """Whether nodes of the two can talk to each other."""
        return (self.fingerprint, self.layout) == (other.fingerprint, other.layout)

    def difference(self, other: "Whole") -> str:
        """In words, how ``other`` fails to fit."""
        if self.fingerprint != other.fingerprint:
            return f"another version of the network ({other.fingerprint}, not {self.fingerprint})"
        if self.method != other.method:
            return f"the network cut up for another method ({other.method}, not {self.method})"
        return f"the network cut into other clusters ({other.layout}, not {self.layout})"


class Place(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """A node's place in the whole."""

    whole: Whole
    number: Count  #: parents have lower numbers than their children
    following: str  #: the node with the next number, or the first; so any one node leads to all the others


def fingerprint(model: Model) -> str:
    """A hash of the names, states, arcs and tables."""
    states = [variable.states for variable in model.variables]
    outcomes = [(v, gate.combine.tolist(), gate.leak is None) for v, gate in model.gates.items()]
    tables = model.families.tables
    with np.errstate(under="ignore"):  # rounded, since machines may differ in the last bit of a rescaled row
        rounded = tables.astype("<f4")
    rare = logs_of(tables[(tables > 0) & (tables < _TOO_RARE)]).astype("<f4")
    structure = msgspec.json.encode([model.names, states, model.scopes, outcomes])
    return digest(structure, rounded.tobytes(), rare.tobytes())


def digest(*pieces: bytes) -> str:
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:12]
