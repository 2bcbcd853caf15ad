"""What a graph's inboxes amount to: the beliefs, ln P(e), and which messages are not the rule's.

Every runtime judges a run by this, so no status rests on what a node says of itself.
"""

import math

import numpy as np

from ..answer import Readout
from ..compiled.inspection import AS_EXACT, Inspection
from ..graphs.graph import NO_PEER
from ..model.clash import impossible
from ..model.evidence import Finding, Findings
from ..numerics.arrays import Floats, Ints
from ..rules.choice import MAX_PRODUCT

#: On a tree, an entry within this share of the rule's is right to rounding. Sums taken in another
#: order differ by about 1e-15, and single precision by 1e-8.
ROUNDING = 1e-12


class Snapshot(Inspection):
    """One look at a graph's inboxes."""

    @property
    def beliefs(self) -> Floats:
        """Packed, for each state of the model."""
        return self.inboxes[self.graph.cells : -1]

    @property
    def tolerance(self) -> float:
        """A message has settled if its ``remaining`` change is below this."""
        return ROUNDING if self._check == AS_EXACT else self._tol

    @property
    def settled(self) -> bool:
        """Whether every message is what the undamped rule gives: to rounding on a tree, else to ``tol``."""
        return bool(self.remaining.max(initial=0.0) < self.tolerance)

    @property
    def impossible(self) -> Ints:
        """The vertices that are left with no possible state."""
        return np.flatnonzero(self.logs == -math.inf)

    def log_evidence(self, findings: Findings) -> float:
        """See ``rules.bethe``."""
        soft = sum(finding.log_scale for finding in findings.values() if isinstance(finding, Finding))
        return float(self.logs.sum()) + soft + self.graph.families.log_scale

    def readout(self, findings: Findings) -> Readout:
        """The beliefs and ln P(e); raises if the evidence is seen to be impossible."""
        log_evidence = self.log_evidence(findings)
        if log_evidence == -math.inf:
            raise impossible(self.graph.model, findings)
        is_sum = self.graph.rule != MAX_PRODUCT  # whose messages say nothing of P(e)
        return Readout(findings, self.beliefs, log_evidence if is_sum else None, self.inboxes)

    def unsettled(self) -> list[tuple[str, str]]:
        """The (sender, receiver) of each message that has not settled, worst first."""
        is_port = self.graph.wiring.peer != NO_PEER
        slots = np.flatnonzero(is_port & (self.remaining >= (self.tolerance or math.ulp(0))))
        return self.graph.edge_names(slots[np.argsort(-self.remaining[slots], kind="stable")])
