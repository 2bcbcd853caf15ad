"""The other jobs that pyAgrum also does, on three public networks with their leaves observed."""

import tempfile
from pathlib import Path

import numpy as np
import pyagrum as gum
from common import best_time, bnlearn, check_agreement, positions, rebuilt, to_pyagrum

import pearlnet as pn

NETWORKS = ["alarm", "hepar2", "andes"]
CASES, SWEEPS, CHAINS = 10_000, 500, 4


def jobs(net, evidence, folder: Path) -> dict:
    """By job: our call and the peer's. Those with one right answer return it as a list of arrays."""
    peer, seen, (first, *_, last) = to_pyagrum(net), positions(net, evidence), net

    def asked(kind):
        engine = kind(peer)
        engine.setEvidence(seen)
        return engine

    def their_gibbs():
        engine = asked(gum.GibbsSampling)
        engine.setNbrDrawnVar(len(net) - len(seen))  # so that an iteration is a sweep
        engine.setBurnIn(0)
        engine.setMaxIter(SWEEPS * CHAINS)
        engine.setPeriodSize(SWEEPS * CHAINS)
        engine.setMaxTime(1e6)
        engine.makeInference()

    found = {
        "build": (lambda: rebuilt(net) and None, lambda: to_pyagrum(net) and None),
        "one marginal by elimination": (
            lambda: [np.asarray(pn.eliminate(net, first, evidence))],
            lambda: [asked(gum.VariableElimination).posterior(first).toarray()],
        ),
        "d-separation": (
            lambda: [[float(pn.d_separated(net, first, last))]],
            lambda: [[float(peer.isIndependent(first, last))]],
        ),
        f"draw {CASES:,} cases": (
            lambda: pn.sample(net, CASES) and None,
            lambda: gum.BNDatabaseGenerator(peer).drawSamples(CASES) and None,
        ),
        f"{SWEEPS * CHAINS:,} Gibbs sweeps": (
            lambda: pn.infer(net, evidence, method="gibbs", samples=SWEEPS, chains=CHAINS) and None,
            their_gibbs,
        ),
    }
    for suffix in ("net", "bifxml", "xdsl", "uai"):
        gum.saveBN(peer, path := str(folder / f"network.{suffix}"))
        dialect = "agrum" if suffix == "uai" else None
        found[f"read .{suffix}"] = (
            lambda path=path, dialect=dialect: pn.load(path, dialect=dialect) and None,
            lambda path=path: gum.loadBN(path) and None,
        )
    return found


def measure(only=None) -> list[dict]:
    rows = []
    for name, net, cases in bnlearn(only or NETWORKS):
        with tempfile.TemporaryDirectory() as folder:
            for job, (ours, theirs) in jobs(net, cases[-1]["evidence"], Path(folder)).items():
                seconds, found = best_time(ours, budget=0.2)
                peer_seconds, peer_found = best_time(theirs, budget=0.2, warm_up=False)
                if found:
                    check_agreement(f"{name}, {job}", found, peer_found, 1e-6)
                rows.append({"job": job, "network": name, "ours": seconds, "peer": peer_seconds})
    return sorted(rows, key=lambda row: row["job"])
