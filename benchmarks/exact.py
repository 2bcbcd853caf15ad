"""All exact marginals of a new network, planning included, beside pyAgrum's two exact engines."""

import resource

import numpy as np
from common import best_time, bnlearn, check_agreement, in_own_process, positions, rebuilt, to_pyagrum

import pearlnet as pn

PEER_SECONDS, PEER_BYTES = 60, 16 * 2**30


def peer_marginals(engine_name, net, evidence, pipe):
    """Runs in a process of its own, since some networks exhaust the peer's time or memory."""
    import pyagrum as gum

    resource.setrlimit(resource.RLIMIT_AS, (PEER_BYTES, PEER_BYTES))
    peer, seen = to_pyagrum(net), positions(net, evidence)

    def marginals():
        engine = getattr(gum, engine_name)(peer)
        engine.setEvidence(seen)
        engine.makeInference()
        return engine, [engine.posterior(node) for node in range(len(net))]

    try:
        seconds, (_, found) = best_time(marginals, warm_up=False)
        pipe.send((seconds, [table.toarray() for table in found]))
    except MemoryError:
        pipe.send(None)


def measure(only=None) -> list[dict]:
    import pyagrum  # noqa: F401  (once, before the forks)

    rows = []
    for name, net, cases in bnlearn(only):
        for case in cases:
            evidence = case["evidence"]

            def marginals(new, evidence=evidence):
                result = pn.infer(new, evidence)
                return [np.asarray(result[variable]) for variable in new]

            seconds, ours = best_time(marginals, lambda net=net: rebuilt(net))
            check_agreement(name, ours, [list(case["beliefs"][variable].values()) for variable in net], 1e-9)
            peer = PEER_SECONDS  # only a lower bound, if neither engine answers
            for engine_name in ("LazyPropagation", "ShaferShenoyInference"):
                limit = min(PEER_SECONDS, 10 + 2 * peer)
                if outcome := in_own_process(peer_marginals, engine_name, net, evidence, limit=limit):
                    check_agreement(name, ours, outcome[1], 1e-6)
                    peer = min(peer, outcome[0])
            rows.append({"network": name, "observed": len(evidence), "ours": seconds, "peer": peer})
    return rows
