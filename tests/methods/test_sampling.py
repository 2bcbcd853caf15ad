import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import toolbox_networks as nets
from oracle import YN, add, enumerate_beliefs, joint, random_evidence, random_network
from toolbox_networks import network

import pearlnet as pn


def gibbs(net, evidence=None, **options):
    return pn.infer(net, evidence, method="gibbs", **options)


def standard_scores(result, beliefs):
    errors = np.concatenate([np.asarray(result[name]) - beliefs[name] for name in result])
    return np.abs(errors) / (1e-12 + np.concatenate([np.asarray(e) for e in result.standard_error.values()]))


def test_forward_samples_follow_the_joint_distribution():
    for seed in range(8):
        net, n = random_network(seed, size=4), 5000
        expected = n * joint(net)
        counts = np.zeros_like(expected)
        for case in pn.sample(net, n, seed=seed):
            counts[tuple(net[name].index(label) for name, label in case.items())] += 1
        assert (np.abs(counts - expected) <= 5 * np.sqrt(expected) + (expected > 0)).all()


def test_forward_sampling_of_a_large_gate():
    cases = pn.sample(nets.many_causes(1000, prior=0.001), 1500)
    assert len(cases) == 1500
    assert np.mean([case["Y"] == "n" for case in cases]) == pytest.approx(0.99 * 0.9995**1000, abs=0.05)


def test_samples_are_seeded_and_go_into_a_frame_and_a_batch():
    net = pn.examples.flu()
    cases = pn.sample(net, 50, seed=1)
    assert cases == pn.sample(net, 50, seed=1) != pn.sample(net, 50, seed=2)
    assert pd.DataFrame(cases).shape == (50, 5)
    assert list(pn.Engine(net).infer_many(cases)["Flu"][:, 0]) == [case["Flu"] == "yes" for case in cases]
    assert pn.sample(net, 0) == []


def test_forward_sampling_refuses_factors_and_bad_counts():
    net = pn.examples.rain()
    with pytest.raises(pn.OptionError, match="number of cases"):
        pn.sample(net, -1)
    net.add_factor(["Rain"], [1, 2], name="bias")
    with pytest.raises(pn.ModelError, match="bias is a factor"):
        pn.sample(net, 1)


def test_gibbs_is_right_to_within_its_standard_error():
    scores = []
    for seed in range(30):
        net = random_network(seed, zeros=0, factors=seed % 2)
        evidence = random_evidence(net, seed)
        result = gibbs(net, evidence)
        assert (result.status, result.log_evidence, result.unmixed) == ("sampled", None, [])
        scores += list(standard_scores(result, enumerate_beliefs(net, evidence)[0]))
    scores = np.array(scores)
    assert scores.max() < 5
    assert 0.5 < np.sqrt(np.mean(scores[scores > 0.01] ** 2)) < 1.3  # neither boastful nor uselessly wide


@pytest.mark.parametrize(
    "seeds",
    [
        [*range(280, 350), 2258, 2527, 2861, 3223, 4541, 4876],
        pytest.param(range(2000, 5000), marks=pytest.mark.slow),
    ],
)
def test_sharp_tables_never_give_a_wrong_answer_called_sampled(seeds):
    sampled = 0
    for seed in seeds:
        net = nets.sharp_network(seed)
        evidence = random_evidence(net, seed, 0.2)
        if (result := gibbs(net, evidence)).status == "sampled":
            sampled += 1
            assert standard_scores(result, enumerate_beliefs(net, evidence)[0]).max() < 6, seed
    assert sampled > len(seeds) / 3


def hidden_mode():
    """Half the mass is in one joint state, which almost no start leads to."""
    net = network(("R", "", 0.5))
    for i in range(40):
        add(net, f"C{i}", ["R"], 0.5, 1 - 1e-9)
    return net, {}


@pytest.mark.parametrize(
    "case",
    [
        lambda: (nets.xor_of_copies(), {}),
        lambda: (network(("A", "", 0.999), ("B", "A", 1, 0)), {}),
        lambda: (network(("A", "", 0.5), ("B", "A", 1 - 1e-9, 1e-9)), {}),
        lambda: (network(("A", "", 1e-14), ("B", "", 1e-14), ("C", "AB", 1, 1, 1, 0)), {"C": "y"}),
        hidden_mode,
    ],
)
def test_chains_that_do_not_mix_are_unconverged_even_if_all_start_in_one_mode(case):
    for seed in range(8):
        result = gibbs(*case(), chains=2, samples=2000, seed=seed)
        assert result.status == "unconverged"
        assert result.unmixed


def causes_of(child, count, prior):
    net = network(*((f"C{i}", "", prior) for i in range(count)))
    child(net, list(net))
    return net


def table_of(chance):
    """A child whose chance of y is a function of how many causes are y."""

    def child(net, causes):
        counts = len(causes) - np.indices([2] * len(causes)).sum(axis=0).ravel()
        add(net, "E", causes, *(chance(count, len(causes)) for count in counts))

    return child


def and_gate(net, causes):
    """All the causes are needed, unless the leak forces the effect. It comes as "y" either way."""
    states = ["y", "n", "forced"]
    effects = dict.fromkeys(causes, np.eye(3)[:2])
    strongest = pn.NoisyMax(effects, leak=[1 - 1e-12, 0, 1e-12], order=states)
    net.add("E", states, causes, strongest)


AND = table_of(lambda count, of: 1 if count == of else 1e-12)
NEARLY_ALL = table_of(lambda count, of: 1 if count >= of - 1 else 1e-12)
MOAT = table_of(lambda count, of: 1 if count == of or count < of - 3 else 1e-30)


@pytest.mark.parametrize(
    ("child", "count", "prior", "seen"),
    [
        (AND, 12, 0.2, "y"),
        (AND, 10, 0.1, "y"),
        (AND, 14, 0.15, "y"),
        (NEARLY_ALL, 14, 0.15, "y"),
        (MOAT, 14, 0.8, "y"),
        (and_gate, 12, 0.2, ["y", "forced"]),
        (and_gate, 30, 0.45, ["y", "forced"]),
    ],
)
def test_a_mode_behind_a_large_table_or_gate_is_not_missed(child, count, prior, seen):
    net = causes_of(child, count, prior)
    exact = pn.infer(net, {"E": seen})
    for seed in range(3):
        result = gibbs(net, {"E": seen}, seed=seed)
        if result.status == "sampled":
            assert result["C0"]["y"] == pytest.approx(exact["C0"]["y"], abs=0.01)
        else:
            assert result.unmixed


def test_a_large_table_with_no_trap_is_sampled():
    net = causes_of(table_of(lambda count, of: 0.05 + 0.9 * count / of), 12, 0.2)
    result = gibbs(net, {"E": "y"})
    assert result.status == "sampled"
    assert standard_scores(result, enumerate_beliefs(net, {"E": "y"})[0]).max() < 5


def test_zeros_that_leave_one_mode_are_no_obstacle():
    net = pn.Network()
    result = gibbs(net, {nets.add_chain(net, "X", 2000): "y"})
    assert (result.status, result["X0"]["y"], result.standard_error["X0"]["y"]) == ("sampled", 1, 0)
    assert gibbs(pn.Network()).status == "sampled"


def test_too_few_sweeps_to_tell():
    assert gibbs(pn.examples.rain(), samples=1).status == "unconverged"


def test_a_hub_does_not_underflow():
    result = gibbs(*nets.one_hub(), samples=20)
    assert (result.status, result["R"]["y"]) == ("sampled", pytest.approx(0.3, abs=1e-10))


def test_gibbs_through_large_and_ordered_gates():
    result = gibbs(nets.many_causes(40), {"Y": "y"}, samples=2000)
    assert result.status == "sampled"
    assert abs(result["C7"]["y"] - 0.106905) < 5 * result.standard_error["C7"]["y"] < 0.002

    net, states = network(*((name, "", 0.4) for name in "ABCDE")), ["none", "y", "n"]
    effects = {name: np.random.default_rng(i).dirichlet([2, 1, 1], 2) for i, name in enumerate("ABCDE")}
    net.add(
        "First",
        states,
        list(effects),
        pn.CausalIndependence(effects, combine=lambda a, b: b if a == "none" else a),
    )
    for evidence in ({}, {"First": "y"}):
        assert standard_scores(gibbs(net, evidence), enumerate_beliefs(net, evidence)[0]).max() < 5


@pytest.mark.parametrize("evidence", [{"A": "y", "B": "n"}, {"D": "y"}])
def test_gibbs_refuses_impossible_evidence(evidence):
    with pytest.raises(pn.ImpossibleEvidence):
        gibbs(nets.xor_of_copies(), evidence)


def test_gibbs_finds_a_start_that_forward_sampling_would_not():
    net = network(("X0", "", 0.5))
    for i in range(1, 60):
        add(net, f"X{i}", [], 0.001)
        net.add(f"Same{i}", YN, [f"X{i - 1}", f"X{i}"], [[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
    result = gibbs(net, {"X59": "y"} | {f"Same{i}": "y" for i in range(1, 60)})
    assert (result.status, result["X0"]["y"]) == ("sampled", 1)


def test_gibbs_and_max_product_give_the_same_bits_interpreted_and_compiled():
    program = """
import json, pearlnet as pn
net, evidence = pn.examples.fever(), {"Cold": pn.Likelihood({"yes": 3, "no": 1})}
result = pn.infer(net, evidence, method="gibbs", samples=60, seed=3)
print(json.dumps([[dict(result[name]) for name in net], pn.most_probable(net, evidence).log_probability]))
"""
    never, always = (
        json.loads(
            subprocess.check_output(
                [sys.executable, "-c", program], env=os.environ | {"PEARLNET_COMPILE": mode}
            )
        )
        for mode in ("never", "always")
    )
    assert never == always
