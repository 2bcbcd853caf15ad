"""A round of EM beside pyAgrum's, on cases with a fifth of the cells blank. Both must give the same tables.

On both sides a round is the difference between a longer run and a run of one round, which leaves out
reading and planning. The last column compares the whole runs of one round, with those left in.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_time, bnlearn, check_agreement, clock, to_pyagrum

import pearlnet as pn

CASES = 1000
ROUNDS = 10
PRIOR = 1.0


def blurred(net, rng):
    """The network with every table halfway to a random one, so that EM has some way to go."""
    for name, variable in net.variables.items():
        noise = rng.dirichlet(np.ones(len(variable.states)), variable.table().shape[:-1])
        net = net.with_table(name, (variable.table() + noise) / 2)
    return net


def peer_rounds(start, path, rounds):
    """The time that pyAgrum takes for so many rounds, and its tables."""
    import pyagrum as gum

    peer = to_pyagrum(start)
    learner = gum.BNLearner(str(path), peer, ["?"])
    learner.setNumberOfThreads(1)
    learner.useEM(1e-12, 0.0)
    learner.useSmoothingPrior(PRIOR)
    learner.EMsetMaxIter(rounds)
    began = clock()
    fitted = learner.learnParameters(peer)
    seconds = clock() - began
    if learner.EMnbrIterations() != rounds:
        raise SystemExit(f"pyAgrum stopped after {learner.EMnbrIterations()} of {rounds} rounds")
    families = ([name, *reversed(start[name].parents)] for name in start)
    return seconds, [fitted.cpt(family[0]).reorganize(family).toarray() for family in families]


def our_time(start, cases, rounds):
    return best_time(lambda: pn.fit(start, cases, prior=PRIOR, max_rounds=rounds, tol=0))[0]


def measure(only=("alarm", "hepar2", "insurance")) -> list[dict]:
    rows = []
    for name, net, _ in bnlearn(only):
        rng = np.random.default_rng(0)
        start = blurred(net, rng)
        cases = pd.DataFrame(pn.sample(net, CASES))
        cases = cases.mask(rng.random(cases.shape) < 0.2)
        for_peer = {v: {state: f"s{i}" for i, state in enumerate(net[v].states)} for v in net}
        times = []
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "cases.csv")
            cases.replace(for_peer).to_csv(path, index=False, na_rep="?")
            for rounds in (1, 2):
                seconds, theirs = peer_rounds(start, path, rounds)
                fitted = pn.fit(start, cases, prior=PRIOR, max_rounds=rounds).network
                check_agreement(name, [fitted[v].table() for v in net], theirs, 1e-6)
                times.append(seconds)
        one, more = (our_time(start, cases, rounds) for rounds in (1, 1 + ROUNDS))
        row = {"network": name, "cases": CASES, "ours": (more - one) / ROUNDS, "peer": times[1] - times[0]}
        rows.append(row | {"ratio with set-up": times[0] / one})
    return rows
