"""Unnormalised messages are probabilities of the evidence on the sender's side."""

import math

import numpy as np
import pytest
from oracle import joint, random_evidence, random_network

import pearlnet as pn


def side_of(net, sender, receiver):
    side = {sender}
    for _ in net:
        side |= {n for n in net if n != receiver and side & {*net[n].parents}}
        side |= {p for n in side for p in net[n].parents if p != receiver}
    return side


def by_enumeration(net, evidence, message):
    """π(u) = P(u, e⁺) and λ(u) = P(e⁻ | u)."""
    side = side_of(net, message.sender, message.receiver)
    axis = list(net).index(message.variables[0])
    seen = joint(net, {name: state for name, state in evidence.items() if name in side})
    both = np.einsum(seen, range(len(net)), [axis])
    return both if message.kind == "pi" else both / np.einsum(joint(net), range(len(net)), [axis])


def test_the_numbers_of_the_lecture():
    log = pn.propagate(pn.examples.flu(), {"Temp": "high"}).log
    assert log.filter(sender="Myalgia")[0].unnormalised == pytest.approx([1, 1])
    assert log[2].unnormalised == pytest.approx([0.9, 0.01])
    assert "yes 0.9  no 0.01" in log.table(normalise=False)
    assert "Normalise" not in repr(log.explain(3, normalise=False))
    assert "other values" not in repr(log.explain(3, normalise=False))
    for run in (pn.propagate, pn.infer):
        text = repr(run(pn.examples.rain(), {"Wet": "yes"}).explain("Rain", normalise=False))
        assert "0.4×0.9 = 0.36" in text
        assert "0.36 / 0.48 = 0.75" in text


@pytest.mark.parametrize("seed", range(20))
def test_messages_on_random_polytrees(seed, tmp_path):
    net = random_network(seed, loops=False, zeros=0)
    evidence = random_evidence(net, seed, 0.5)
    pn.propagate(net, evidence).log.save(tmp_path / "run.jsonl")
    for message in pn.Log.load(tmp_path / "run.jsonl"):
        assert message.unnormalised == pytest.approx(by_enumeration(net, evidence, message))
        worked = message.explain(normalise=False).steps[-1].result.values
        assert worked == pytest.approx(message.unnormalised)


def test_news_that_changes_only_a_total():
    """Once Fever is known, Temp changes no message to Flu. It still changes P(e⁻ | Flu)."""
    net = pn.examples.flu()
    sim = pn.open_blocking_simulation(net, {"Fever": "yes"})
    sim.settle()
    sim.observe("Temp", "low")
    result = sim.settle()
    assert result.explain("Flu", normalise=False).log_total == pytest.approx(result.log_evidence)
    first = result.log.filter(sender="Fever", receiver="Flu")[0]
    assert first.unnormalised == pytest.approx(by_enumeration(net, {"Fever": "yes"}, first))


@pytest.mark.parametrize("seed", range(5))
def test_messages_sent_while_news_is_on_its_way(seed):
    net = pn.examples.fire()
    sim = pn.open_blocking_simulation(net, links=pn.Links(delay=(1, 9)), seed=seed)
    sim.settle()
    sim.observe("Report", "yes")
    sim.observe("Smoke", "yes")
    parts = [{}, {"Report": "yes"}, {"Smoke": "yes"}, {"Report": "yes", "Smoke": "yes"}]
    for message in sim.settle().log:
        assert any(np.allclose(message.unnormalised, by_enumeration(net, e, message)) for e in parts)


def test_a_junction_tree_divides_by_the_probability_of_the_evidence():
    result = pn.propagate(pn.examples.asia(), {"XRay": "yes"})
    assert result.explain("Cancer", normalise=False).log_total == pytest.approx(result.log_evidence)


def test_a_long_chain_neither_recurses_nor_underflows():
    net = pn.Network()
    net.add(0, ["a", "b"], [], [0.5, 0.5])
    for i in range(1, 1200):
        net.add(i, ["a", "b"], [i - 1], [[0.5, 0.5], [0.5, 0.5]])
    log = pn.propagate(net, dict.fromkeys(range(1, 1200), "a")).log
    assert log.filter(receiver=0)[0].log_unnormalised == pytest.approx([1199 * math.log(0.5)] * 2)


def test_loops_are_refused():
    result = pn.propagate(pn.examples.cloudy(), {"Wet": "yes"}, method="loopy")
    with pytest.raises(pn.OptionError, match="round a loop"):
        result.explain("Rain", normalise=False)


def test_other_rules_are_refused():
    result = pn.propagate(pn.examples.flu(), method="loopy", rule="max-product")
    with pytest.raises(pn.OptionError, match="only sum-product"):
        result.log.table(normalise=False)


def test_an_observation_has_the_weights_that_its_messages_were_made_from():
    log = pn.propagate(pn.examples.rain(), {"Wet": pn.Likelihood({"yes": 0.4, "no": 0.1})}).log
    assert log.events[0].values == pytest.approx([1, 0.25])
    assert log.events[0].unnormalised == pytest.approx([0.4, 0.1])
