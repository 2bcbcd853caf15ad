"""One exact belief in a new network, planning included, beside pyAgrum's LazyPropagation with a target.

The targets are the first, middle and last unobserved variables, and each is a row of its own. A copy of a
network keeps nothing that was worked out for the original.
"""

import resource
from copy import copy

import numpy as np
from common import best_time, bnlearn, check_agreement, in_own_process, positions, to_pyagrum

import pearlnet as pn

PEER_SECONDS = 5
PEER_BYTES = 8 * 2**30
BUDGET = 0.05


def peer_belief(peer, seen, target, pipe):
    """Runs in a process of its own, since some networks exhaust the peer's time or memory."""
    import pyagrum as gum

    resource.setrlimit(resource.RLIMIT_AS, (PEER_BYTES, PEER_BYTES))

    def belief():
        engine = gum.LazyPropagation(peer)
        engine.setEvidence(seen)
        engine.setTargets({target})
        engine.makeInference()
        return engine.posterior(target).toarray()

    pipe.send(best_time(belief, budget=BUDGET, warm_up=False))


def measure(only=None) -> list[dict]:
    rows = []
    for name, net, cases in bnlearn(only):
        if len(net) <= 30:
            continue
        peer = to_pyagrum(net)
        for case in cases:
            evidence = case["evidence"]
            free = [variable for variable in net if variable not in evidence]
            for target in (free[0], free[len(free) // 2], free[-1]):

                def belief(new, evidence=evidence, target=target):
                    return np.asarray(pn.infer(new, evidence, targets=[target])[target])

                seconds, ours = best_time(belief, lambda net=net: copy(net), budget=BUDGET)
                check_agreement(name, [ours], [list(case["beliefs"][target].values())], 1e-9)
                seen = positions(net, evidence)
                outcome = in_own_process(peer_belief, peer, seen, target, limit=PEER_SECONDS)
                peer_seconds, theirs = outcome or (PEER_SECONDS, None)  # with no answer, a lower bound
                if theirs is not None:
                    check_agreement(name, [ours], [theirs], 1e-6)
                row = {"network": name, "observed": len(evidence), "target": target}
                rows.append(row | {"ours": seconds, "peer": peer_seconds})
    return rows
