"""Conditioning and elimination against enumeration and closed forms."""

import math
from functools import cache, partial

import numpy as np
import pytest
import toolbox_networks as nets
from oracle import (
    YN,
    add,
    assert_matches_enumeration,
    public_cases,
    random_evidence,
    random_network,
    worst_error,
)
from toolbox_networks import network

import pearlnet as pn

RUNS = {
    "cutset": partial(pn.infer, method="cutset"),
    "cutset on tasks": partial(pn.propagate, method="cutset"),
    "elimination": partial(pn.infer, method="elimination"),
}
OTHERS = {
    "pearl": partial(pn.infer, method="auto"),
    "junction tree": partial(pn.infer, method="junction-tree"),
    "junction tree on tasks": partial(pn.propagate, method="junction-tree", log=False),
}


def over(runs, slow=()):
    marked = [pytest.param(r, id=name, marks=[pytest.mark.slow] * (name in slow)) for name, r in runs.items()]
    return pytest.mark.parametrize("run", marked)


every_run = over(RUNS)
large = over(RUNS, slow=["cutset on tasks"])


@every_run
def test_random_networks_match_enumeration(run):
    for seed in range(40):
        net = random_network(seed, factors=seed % 2)
        evidence = random_evidence(net, seed)
        result = run(net, evidence)
        assert result.status == "exact"
        assert_matches_enumeration(result, net, evidence)


@pytest.mark.parametrize("method", ["cutset", "elimination"])
def test_an_engine_keeps_queries_apart(method):
    for seed in range(8):
        net = random_network(seed, factors=True)
        engine = pn.Engine(net, method=method)
        for evidence in (random_evidence(net, seed, 0.6), {}, random_evidence(net, seed + 1)):
            assert_matches_enumeration(engine.infer(evidence), net, evidence)


@pytest.mark.parametrize("method", ["cutset", "elimination"])
def test_a_batch_with_blanks_and_an_impossible_case(method):
    cases = [{"D": "n"}, {"D": "y"}, {"B": "y", "C": None}]
    batch = pn.Engine(nets.xor_of_copies(), method=method).infer_many(cases)
    assert list(batch.status) == ["exact", "impossible", "exact"]
    assert batch["A"][[0, 2], 0] == pytest.approx([0.3, 1])


@every_run
@pytest.mark.parametrize(
    ("example", "evidence", "name", "chance"),
    [
        ("flu", {"Temp": "high"}, "Pneumonia", 0.302782),
        ("flu", {"Temp": "high", "Myalgia": "yes"}, "Pneumonia", 0.125042),
        ("elimination", {"X4": "yes"}, "X2", 0.138065),
        ("rain", {"Wet": "yes"}, "Rain", 0.75),
        ("sprinkler", {"Wet": "yes", "Rain": "yes"}, "Sprinkler", 0.208791),
        ("fire", {"Report": "yes", "Smoke": "yes"}, "Fire", 0.964234),
        ("fever", {"Cold": "yes"}, "Fever", 0.636),
        ("oscillator", {"S0": "yes", "S1": "yes", "S2": "yes"}, "A", 0.534427),
    ],
)
def test_textbook_examples(run, example, evidence, name, chance):
    assert run(pn.examples.ALL[example](), evidence)[name]["yes"] == pytest.approx(chance, abs=1e-6)


@every_run
def test_a_deterministic_loop(run):
    assert run(nets.xor_of_copies())["D"]["y"] == 0


@every_run
@pytest.mark.parametrize(
    ("evidence", "reason"),
    [({"A": "y", "B": "n"}, "A=y and B=n cannot"), ({"A": "y", "D": "y"}, ": D=y has")],
)
def test_impossible_evidence_names_the_clash(run, evidence, reason):
    with pytest.raises(pn.ImpossibleEvidence, match=reason):
        run(nets.xor_of_copies(), evidence)


@every_run
def test_odd_but_legal_networks(run):
    net = pn.Network()
    assert run(net).log_evidence == 0
    net.add("only", ["state"], cpt=[1])
    assert run(net, {"only": pn.Likelihood({"state": 3})}).log_evidence == pytest.approx(math.log(3))
    add(net, "a=b/'c'", [], 0.2)
    add(net, "雨", ["a=b/'c'"], 0.7, 0.1)
    add(net, "a=b/'c'→z", [], 0.35)
    add(net, "z", ["a=b/'c'", "雨"], 0.9, 0.7, 0.4, 0.1)
    net.add_variable("free", [1, 2, 3])
    net.add_factor([], 2.5)
    for evidence in ({}, {name: net[name].states[0] for name in net}):
        assert_matches_enumeration(run(net, evidence), net, evidence)


@large
def test_a_chain_of_20000(run):
    result = run(*nets.long_chain())
    assert result["X0"]["y"] == 1
    assert result.log_evidence == pytest.approx(math.log(0.4) + 19_999 * math.log(0.9), abs=1e-9)


@over(RUNS, slow=["cutset on tasks", "elimination"])
def test_two_chains(run):
    result = run(*nets.two_chains())
    assert result["S7999"]["y"] == pytest.approx(1, abs=1e-12)
    assert result["L8999"]["y"] == pytest.approx(0.9**1000, rel=1e-9, abs=0)


@large
def test_one_hub(run):
    result = run(*nets.one_hub())
    assert result["R"]["y"] == pytest.approx(0.3, abs=1e-10)
    assert result.log_evidence == pytest.approx(2500 * math.log(1e-5), abs=1e-8)


@every_run
def test_two_hubs(run):
    assert run(*nets.two_hubs())["R"]["y"] == pytest.approx(0.3, abs=1e-10)


@every_run
def test_instantiations_too_unlikely_for_a_double(run):
    net = nets.xor_of_copies()
    for i in range(1800):
        add(net, f"E{i}", ["BC"[i % 2]], *[(0.5, 0.01), (0.01, 0.5)][i % 2])
    result = run(net, {f"E{i}": "y" for i in range(1800)})
    assert result["A"]["y"] == pytest.approx(0.3, abs=1e-10)
    assert result.log_evidence == pytest.approx(900 * math.log(0.005), abs=1e-9)


@every_run
def test_likelihoods_and_factors_beyond_a_double(run):
    net = nets.xor_of_copies()
    net.add_factor(["C"], [1e-300, 1e300])
    result = run(net, {"A": pn.Likelihood({"y": 1e300, "n": 1e-300})})
    assert result["B"]["y"] == pytest.approx(0.3, abs=1e-10)
    assert result.log_evidence == pytest.approx(0, abs=1e-10)


@every_run
def test_rare_causes(run):
    net = network(("A", "", 1e-20), ("B", "", 1e-20), ("T", "AB", 1, 1, 1, 0))
    net.add("G", YN, ["A", "B"], pn.NoisyOr({"A": 1, "B": 1}))
    for effect in "TG":
        assert run(net, {effect: "y"})["A"]["y"] == pytest.approx(0.5, abs=1e-12)


@over(RUNS | OTHERS)
@pytest.mark.parametrize("priors", [(0.001, 0.001), (0.003, 0.0005)], ids=["alone", "in loops"])
def test_a_noisy_or_of_1000_causes(run, priors):
    net = nets.many_causes(1000, priors[0], priors_given_root=priors if priors[0] != priors[1] else None)
    root, p = np.array([0.3, 0.7]), np.array(priors)
    on = 1 - 0.99 * (1 - p / 2) ** 1000
    on_with_cause = p * (1 - 0.99 * 0.5 * (1 - p / 2) ** 999)
    result = run(net, {"Y": "y"})
    assert result.log_evidence == pytest.approx(math.log(root @ on), abs=1e-10)
    assert result["R"]["y"] == pytest.approx(0.3 * on[0] / (root @ on), abs=1e-10)
    for cause in ("C0", "C500", "C999"):
        assert result[cause]["y"] == pytest.approx(root @ on_with_cause / (root @ on), abs=1e-10)


@cache
def long_hmm(steps=10_000):
    """The network, its evidence, and the posteriors and ln P(e) by forward-backward in logs."""
    rng = np.random.default_rng(0)
    initial, move, emit = rng.dirichlet([1] * 3), rng.dirichlet([1] * 3, 3), rng.dirichlet([1] * 4, 3)
    seen = rng.integers(4, size=steps)
    forward, backward, shifts = np.log(emit.T[seen]), np.zeros((steps, 3)), []
    for t in range(steps):
        forward[t] += np.logaddexp.reduce(forward[t - 1] + np.log(move.T), axis=1) if t else np.log(initial)
        shifts.append(np.logaddexp.reduce(forward[t]))
        forward[t] -= shifts[-1]
    for t in range(steps - 1, 0, -1):
        backward[t - 1] = (
            np.logaddexp.reduce(np.log(move * emit[:, seen[t]]) + backward[t], axis=1) - shifts[t]
        )
    evidence = {f"Y{t}": int(symbol) for t, symbol in enumerate(seen)}
    return (
        pn.hidden_markov_model(steps, initial, move, emit),
        evidence,
        np.exp(forward + backward),
        math.fsum(shifts),
    )


@over(RUNS | OTHERS, slow=["cutset on tasks", "junction tree on tasks"])
def test_an_hmm_of_10000_steps(run):
    net, evidence, posteriors, log_evidence = long_hmm()
    result = run(net, evidence)
    found = np.array([np.asarray(result[f"X{t}"]) for t in range(len(posteriors))])
    assert np.abs(found - posteriors).max() < 1e-10
    assert result.log_evidence == pytest.approx(log_evidence, abs=1e-9)


@pytest.mark.parametrize("method", ["cutset", "elimination"])
def test_a_wide_grid_is_refused(method):
    with pytest.raises(pn.TooLarge, match="junction-tree"):
        pn.infer(nets.lattice(60), method=method)


@pytest.mark.parametrize("method", ["cutset", "elimination"])
@pytest.mark.parametrize("name", ["asia", "child", "alarm", "hailfinder"])
def test_public_answers(method, name):
    net, cases = public_cases(name)
    for case in cases:
        assert worst_error(pn.infer(net, case["evidence"], method=method), case["beliefs"]) < 1e-9
