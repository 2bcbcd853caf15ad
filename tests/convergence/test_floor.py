"""Odds beyond the floor on loopy messages: the answer is right, or is not called converged."""

import math

import numpy as np
import oracle
import pytest
from oracle import YN

import pearlnet as pn

SCHEDULES = ["sequential", "synchronous", "random", "residual"]
AGREE = [[0.6, 0.4], [0.4, 0.6]]


def copies(*powers, loop=False):
    """X0 and its copies. Each has odds of 10**power for y, which come from sensors of 1e50 each."""
    net, evidence = pn.Network(), {}
    for i, power in enumerate(powers):
        oracle.add(net, f"X{i}", ["X0"] if i else [], *([1, 0] if i else [0.5]))
        for j in range(abs(power) // 50):
            net.add(f"S{i}_{j}", YN, [f"X{i}"], [[1, 1e-50], [1e-50, 1]])
            evidence[f"S{i}_{j}"] = "y" if power > 0 else "n"
    if loop:
        net.add("Z", YN, cpt=[0.5, 0.5])
        net.add_factor(["X0", "Z"], AGREE)
        net.add_factor(["X1", "Z"], AGREE)
    return net, evidence


def assert_right(result, net, evidence):
    exact = pn.infer(net, evidence)
    assert result.status == "converged"
    np.testing.assert_allclose(result.readout.beliefs, exact.readout.beliefs, atol=1e-7)
    assert result.log_evidence == pytest.approx(exact.log_evidence, abs=1e-6)


@pytest.mark.parametrize("run", [pn.infer, pn.propagate])
def test_two_crowds_of_sensors_that_disagree(run):
    net, evidence = copies(0, 0)
    for i in range(320):
        oracle.add(net, f"S{i}", ["X0" if i < 120 else "X1"], 0.9, 0.1)
        evidence[f"S{i}"] = "y" if i < 120 else "n"
    result = run(net, evidence, method="loopy")
    assert_right(result, net, evidence)
    assert [result[name]["y"] for name in ("X0", "X1")] == pytest.approx([9.0**-80] * 2, rel=1e-9, abs=0)


@pytest.mark.parametrize("damping", [0, 0.3, "adaptive"])
@pytest.mark.parametrize("schedule", [*SCHEDULES, "asynchronous"])
@pytest.mark.parametrize("powers", [(150, -200), (400, -400), (0, -500, 450, 450)])
def test_opposed_odds_are_weighed_rightly(powers, schedule, damping):
    net, evidence = copies(*powers)
    options = {"method": "loopy", "schedule": schedule, "damping": damping}
    result = pn.propagate(net, evidence, **options)
    assert_right(result, net, evidence)
    if schedule != "asynchronous":
        compiled = pn.infer(net, evidence, **options)
        np.testing.assert_array_equal(compiled.readout.beliefs, result.readout.beliefs)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "loopy"},
        {"method": "loopy", "accelerate": True, "damping": 0.99},
        {"method": "join-graph", "max_table": 2},
    ],
)
def test_on_a_loop_and_in_a_batch(options):
    net, evidence = copies(350, -400, loop=True)
    engine = pn.Engine(net, **options)
    assert_right(engine.infer(evidence), net, evidence)
    batch = engine.infer_many([evidence, evidence | {"S1_0": "y", "S1_1": "y"}])
    np.testing.assert_allclose(batch["X1"], [[0, 1], [1, 0]], atol=1e-12)


def test_a_certain_finding_against_long_odds_has_its_true_probability():
    net, evidence = copies(400, 0)
    result = pn.infer(net, evidence | {"X1": "n"}, method="loopy")
    assert result.log_evidence == pytest.approx(math.log(0.5) - 400 * math.log(10))


def test_vector_lanes_decide_one_by_one():
    pn.use_compiler()
    net, evidence = pn.Network(), {}
    for i, (first, second) in enumerate([(1e-150, 1e-200), (1e-150, 0.1), (0.2, 0.1), (1e-300, 1e-290)]):
        net.add(f"A{i}", YN, cpt=[1 - first, first])
        oracle.add(net, f"B{i}", [f"A{i}"], 1, 0)
        evidence[f"B{i}"] = pn.Likelihood({"y": second, "n": 1})
    options = {"method": "loopy", "damping": 0.2, "tol": 0, "max_rounds": 60}
    bundled = pn.infer(net, evidence, **options).readout.beliefs
    np.testing.assert_array_equal(bundled, pn.propagate(net, evidence, **options).readout.beliefs)
    np.testing.assert_allclose(bundled, pn.infer(net, evidence).readout.beliefs, atol=1e-12)


def test_lone_nodes():
    net, evidence = copies(350, -400, loop=True)
    nodes = {name: net.node(name, method="loopy") for name in [*net, *net.factors]}
    mail = [message for name, state in evidence.items() for message in nodes[name].observe(state)]
    mail += [message for node in nodes.values() for message in node.start()]
    while mail:
        for message in mail:
            nodes[message.receiver].receive(pn.Message.from_bytes(message.to_bytes()))
        mail = [message for node in nodes.values() for message in node.tick()]
    assert [nodes[name].belief["n"] for name in ("X0", "X1")] == pytest.approx([1, 1])


def test_opposed_odds_beyond_any_number_are_not_converged():
    net, _ = copies(0, 0)
    for i in range(17_000):
        net.add_factor(["X0"], [1, 1e-300], name=f"for {i}")
        net.add_factor(["X1"], [1e-301, 1], name=f"against {i}")
    result = pn.infer(net, method="loopy", max_rounds=5)
    assert result.status == "unconverged"
    assert set(result.unsettled) == {("X0", "X1"), ("X1", "X0")}
