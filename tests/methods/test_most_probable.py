import itertools
import math

import numpy as np
import pytest
import toolbox_networks as nets
from oracle import YN, joint, random_evidence, random_network
from toolbox_networks import network

import pearlnet as pn


def assert_is_a_maximum(net, evidence):
    best, table = pn.most_probable(net, evidence), joint(net, evidence)
    assert list(best.states) == list(net)
    assert table[tuple(net[name].index(best.states[name]) for name in net)] == pytest.approx(
        table.max(), rel=1e-12
    )
    assert best.log_probability == pytest.approx(math.log(table.max()), abs=1e-11)


def test_random_networks_with_gates_factors_and_soft_evidence():
    for seed in range(60):
        net = random_network(seed, factors=seed % 2)
        assert_is_a_maximum(net, random_evidence(net, seed))


def test_networks_full_of_ties():
    for seed in range(60):
        rng, net = np.random.default_rng(seed), pn.Network()
        for i in range(8):
            net.add_variable(f"V{i}", YN)
        hidden = rng.integers(2, size=8)
        for _ in range(8):
            scope = rng.permutation(8)[: rng.integers(2, 4)]
            table = rng.integers(2, size=[2] * len(scope))
            table[tuple(hidden[scope])] = 1
            net.add_factor([f"V{i}" for i in scope], table)
        assert_is_a_maximum(net, {})


def test_the_best_joint_state_is_not_the_best_single_states():
    best = pn.most_probable(network(("A", "", 0.4), ("B", "A", 1, 0.45)))
    assert (best.states, best.probability) == ({"A": "y", "B": "y"}, pytest.approx(0.4))


def test_a_gate_is_summed_over_its_hidden_effects():
    net = nets.many_causes(8, prior=0.9, strength=0.15)
    assert_is_a_maximum(net, {})
    assert pn.most_probable(net).states["Y"] == "y"  # though the likeliest effect of every cause is n
    with pytest.raises(pn.TooLarge, match=r"Y: .* 1000 causes"):
        pn.most_probable(nets.many_causes(1000))


def test_underflow():
    best = pn.most_probable(*nets.two_hubs())
    assert [best.states[name] for name in "RMQ"] == ["n", "n", "y"]
    assert best.log_probability == pytest.approx(math.log(0.7) + 900 * math.log(0.005), abs=1e-9)
    best = pn.most_probable(*nets.two_chains())
    assert (best.states["S7999"], best.states["L0"]) == ("y", "n")
    assert best.log_probability == pytest.approx(math.log(0.4 * 0.6) + 7999 * math.log(0.9), abs=1e-9)


@pytest.mark.parametrize("evidence", [{"A": "y", "B": "n"}, {"D": "y"}])
def test_impossible_evidence(evidence):
    with pytest.raises(pn.ImpossibleEvidence):
        pn.most_probable(nets.xor_of_copies(), evidence)


@pytest.mark.parametrize("faintest", [0.1, 1e-40, 1.0], ids=["plain", "underflow", "all tied"])
def test_cliques_that_are_cut_into_blocks(faintest):
    rng = np.random.default_rng(0)
    net = pn.Network()
    cards = [2, 3, 2, 5, 2, 2, 3, 2, 2, 2, 2]
    for v, card in enumerate(cards):
        net.add_variable(v, list("abcde"[:card]))
    logs = np.zeros(cards)
    states = np.indices(cards, sparse=True)
    for a, b in itertools.combinations(range(len(cards)), 2):
        if (a, b) != (0, 1):
            table = faintest ** rng.random((cards[a], cards[b]))
            net.add_factor([a, b], table)
            logs += np.log(table)[states[a], states[b]]
    best = pn.most_probable(net)
    assert logs[tuple(net[name].index(best.states[name]) for name in net)] == logs.max()
    assert best.log_probability == pytest.approx(logs.max(), abs=1e-8)
