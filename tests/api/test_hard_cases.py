"""Small networks with known answers, and inputs of the kinds that break other tools, on both runtimes."""

import math

import numpy as np
import pytest
from oracle import YN, add

import pearlnet as pn

both = pytest.mark.parametrize("run", [pn.propagate, pn.infer])
exact = pytest.mark.parametrize("method", ["auto", "junction-tree"])
on_trees = pytest.mark.parametrize("method", ["auto", "junction-tree", "loopy"])
SYMPTOMS = {"S0": "yes", "S1": "yes", "S2": "yes"}


def network(*rows):
    net = pn.Network()
    for name, parents, *chances in rows:
        add(net, name, list(parents), *chances)
    return net


def add_chain(net, prefix, length):
    add(net, f"{prefix}0", [], 0.4)
    for i in range(1, length):
        add(net, f"{prefix}{i}", [f"{prefix}{i - 1}"], 0.9, 0.0)
    return f"{prefix}{length - 1}"


def add_observed_children(net, parent, count, *chances):
    names = [f"{parent}-{len(net) + i}" for i in range(count)]
    for name in names:
        add(net, name, [parent], *chances)
    return dict.fromkeys(names, "y")


XOR = (("A", "", 0.3), ("B", "A", 1, 0), ("C", "A", 1, 0), ("D", "BC", 0, 1, 1, 0))


@both
@on_trees
@pytest.mark.parametrize(
    ("example", "evidence", "name", "chance"),
    [
        ("flu", {}, "Fever", 0.125205),
        ("flu", {"Temp": "high"}, "Pneumonia", 0.302782),
        ("flu", {"Temp": "high"}, "Flu", 0.655768),
        ("flu", {"Temp": "high", "Myalgia": "yes"}, "Pneumonia", 0.125042),
        ("elimination", {"X4": "yes"}, "X2", 0.138065),
        ("rain", {"Wet": "yes"}, "Rain", 0.75),
        ("sprinkler", {"Wet": "yes"}, "Sprinkler", 0.353846),
        ("sprinkler", {"Wet": "yes", "Rain": "yes"}, "Sprinkler", 0.208791),
        ("fire", {"Alarm": "yes"}, "Fire", 0.366718),
        ("fire", {"Alarm": "yes", "Tampering": "yes"}, "Fire", 0.005907),
        ("fire", {"Report": "yes", "Smoke": "yes"}, "Fire", 0.964234),
        ("fever", {"Cold": "yes"}, "Fever", 0.636),
    ],
)
def test_textbook_examples(run, method, example, evidence, name, chance):
    result = run(pn.examples.ALL[example](), evidence, method=method)
    assert result[name]["yes"] == pytest.approx(chance, abs=1e-6)
    assert result.status == ("converged" if method == "loopy" else "exact")


@both
@on_trees
def test_probability_of_the_evidence(run, method):
    result = run(pn.examples.flu(), {"Temp": "high"}, method=method)
    assert math.exp(result.log_evidence) == pytest.approx(0.121432, abs=1e-6)


@both
def test_the_oscillator(run):
    net, synchronous = pn.examples.oscillator(), {"method": "loopy", "schedule": "synchronous"}
    assert run(net, SYMPTOMS)["A"]["yes"] == pytest.approx(0.534427, abs=1e-6)
    result = run(net, SYMPTOMS, **synchronous)
    assert (result.status, result.period) == ("oscillating", 4)
    assert result.unsettled
    swing = [run(net, SYMPTOMS, **synchronous, max_rounds=n)["A"]["yes"] for n in range(200, 204)]
    assert (min(swing), max(swing)) == pytest.approx((0.213923, 0.960383), abs=1e-6)
    damped = run(net, SYMPTOMS, **synchronous, damping=0.5)
    assert (damped.status, damped.period, damped.unsettled) == ("converged", None, [])
    assert damped["A"]["yes"] == pytest.approx(0.639173, abs=1e-6)


@both
@pytest.mark.parametrize("schedule", ["sequential", "synchronous", "random", "residual"])
def test_damping_is_not_mistaken_for_convergence(run, schedule):
    options = {"method": "loopy", "schedule": schedule, "damping": 1 - 1e-9, "max_rounds": 20}
    result = run(pn.examples.oscillator(), SYMPTOMS, **options)
    assert (result.status, result.rounds) == ("unconverged", 20)


@both
def test_a_tolerance_of_zero_never_converges(run):
    result = run(pn.examples.flu(), method="loopy", tol=0, max_rounds=40)
    assert (result.status, result.rounds, result.messages) == ("unconverged", 40, 320)


@both
def test_an_approximation_is_not_passed_off_as_exact(run):
    assert run(network(*XOR))["D"]["y"] == 0
    loopy = run(network(*XOR), method="loopy")
    assert (loopy.status, loopy["D"]["y"]) == ("converged", pytest.approx(0.42))


@both
def test_pearl_names_the_loop(run):
    net = network(("Z", "", 0.5), ("A", "Z", 0.3, 0.2), *XOR[1:], ("E", "D", 0.5, 0.1))
    with pytest.raises(pn.OptionError, match=r"loop through A, (B, D, C|C, D, B);"):
        run(net, method="pearl")


@both
@on_trees
def test_a_long_chain(run, method):
    net = pn.Network()
    result = run(net, {add_chain(net, "X", 20_000): "y"}, method=method)
    assert result["X0"]["y"] == 1
    assert result.log_evidence == pytest.approx(math.log(0.4) + 19_999 * math.log(0.9), rel=1e-11)


@both
@exact
def test_two_chains(run, method):
    net = pn.Network()
    ends = [add_chain(net, "S", 8000), add_chain(net, "L", 9000)]
    add(net, "Or", ends, 1, 1, 1, 0)
    result = run(net, {"Or": "y"}, method=method)
    assert result[ends[0]]["y"] == 1
    assert result[ends[1]]["y"] == pytest.approx(0.9**1000, rel=1e-8)


@both
@on_trees
def test_one_hub(run, method):
    net = network(("R", "", 0.3))
    seen = add_observed_children(net, "R", 2500, 0.01, 0.001)
    seen |= add_observed_children(net, "R", 2500, 0.001, 0.01)
    result = run(net, seen, method=method)
    assert result["R"]["y"] == pytest.approx(0.3, abs=1e-10)
    assert result.log_evidence == pytest.approx(-28782.313662, abs=1e-6)


@both
@exact
def test_two_hubs(run, method):
    net = network(("R", "", 0.3), ("M", "R", 1, 0), ("Q", "M", 0, 1))
    seen = add_observed_children(net, "R", 900, 0.5, 0.01) | add_observed_children(net, "Q", 900, 0.5, 0.01)
    result = run(net, seen, method=method)
    assert result["R"]["y"] == pytest.approx(0.3, abs=1e-10)
    assert result.log_evidence == pytest.approx(900 * math.log(0.005), rel=1e-12)


@both
@exact
def test_tables_and_likelihoods_at_the_ends_of_the_double_range(run, method):
    net = network(("A", "", 1e-310), ("B", "A", 1, 0))
    net.add_factor(["A"], [1e300, 1e-20])
    result = run(net, {"B": pn.Likelihood({"y": 1e-300, "n": 3e-290})}, method=method)
    assert result["A"]["y"] == pytest.approx(0.25, rel=1e-10)
    assert result.log_evidence == pytest.approx(math.log(4) - 310 * math.log(10), rel=1e-12)


@pytest.mark.parametrize(
    ("run", "schedule"),
    [
        (run, s)
        for run in (pn.propagate, pn.infer)
        for s in ("sequential", "synchronous", "random", "residual")
    ]
    + [(pn.propagate, "asynchronous")],
)
@pytest.mark.parametrize("prior", [1e-14, 1e-20])
def test_rare_causes(run, schedule, prior):
    net = network(("A", "", prior), ("B", "", prior))
    gate = pn.NoisyOr({"A": 1, "B": 1})
    net.add("C", YN, ["A", "B"], gate if prior < 1e-15 else [[[1, 0], [1, 0]], [[1, 0], [0, 1]]])
    result = run(net, {"C": "y"}, method="loopy", damping=0.5, schedule=schedule)
    assert (result.status, result["A"]["y"]) == ("converged", pytest.approx(0.5, abs=1e-6))


@both
@on_trees
def test_impossible_evidence_is_an_error_that_names_the_clash(run, method):
    net = network(("A", "", 0.3), ("B", "A", 1, 0), ("C", "B", 0.8, 0.1))
    with pytest.raises(pn.ImpossibleEvidence, match="A=y and B=n cannot both hold"):
        run(net, {"A": "y", "B": "n"}, method=method)


@pytest.mark.parametrize("schedule", ["sequential", "synchronous", "random", "residual", "asynchronous"])
@pytest.mark.parametrize("damping", [0.0, 0.4])
def test_a_zero_does_not_outlive_its_cause(schedule, damping):
    net = network(*XOR[:3], ("Same", "BC", 1, 0, 0, 1))
    options = {"method": "loopy", "schedule": schedule, "damping": damping}
    sim = pn.open_blocking_simulation(net, {"Same": "y"}, **options)
    for seen in ({"A": "y"}, {"A": "n"}, {"A": "y"}, {}):
        sim.observe("A", seen["A"]) if seen else sim.retract("A")
        fresh = pn.propagate(net, {"Same": "y", **seen}, **options)
        assert sim.settle()["B"]["y"] == pytest.approx(fresh["B"]["y"], abs=1e-6)


@both
@on_trees
def test_islands(run, method):
    result = run(network(("A", "", 0.2), ("B", "A", 0.7, 0.1), ("Z", "", 0.35)), {"B": "y"}, method=method)
    assert (result["A"]["y"], result["Z"]["y"]) == pytest.approx((0.636364, 0.35), abs=1e-6)


def test_one_query_does_not_leak_into_the_next():
    net, soft = network(("A", "", 0.2), ("B", "A", 0.7, 0.1)), pn.Likelihood({"y": 4, "n": 1})
    engine, sim = pn.Engine(net), pn.open_blocking_simulation(net, {"B": soft})
    assert engine.infer({"B": soft})["A"]["y"] == sim.settle()["A"]["y"] == pytest.approx(0.62 / 1.66)
    sim.retract("B")
    for result in (engine.infer(), sim.settle()):
        assert (list(result), list(net), result["A"]["y"]) == (["A", "B"], ["A", "B"], pytest.approx(0.2))


@both
@on_trees
def test_labels_and_sets(run, method):
    net = pn.Network()
    net.add("K", [1, 2, 3], cpt=[0.5, 0.3, 0.2])
    net.add("L", YN, ["K"], {1: [0.1, 0.9], 2: [0.4, 0.6], 3: [0.9, 0.1]})
    for one in (1, "1", 1.0, np.int8(1), np.float32(1), "1.0"):
        assert run(net, {"K": one}, method=method)["L"]["y"] == pytest.approx(0.1)
    assert run(net, {"K": {2, 3}}, method=method)["L"]["y"] == pytest.approx(0.6)
    with pytest.raises(pn.UnknownName, match="K has no state '0'"):
        run(net, {"K": 0}, method=method)


@both
@pytest.mark.parametrize("parents", ["AB", "BA"])
def test_labelled_rows_do_not_depend_on_parent_order(run, parents):
    net, rows = network(("A", "", 0.2), ("B", "", 0.6)), {"yy": 0.9, "yn": 0.7, "ny": 0.4, "nn": 0.1}
    step = 1 if parents == "AB" else -1
    net.add("C", YN, list(parents), {tuple(key[::step]): [p, 1 - p] for key, p in rows.items()})
    assert run(net)["C"]["y"] == pytest.approx(0.388)


@both
@on_trees
def test_many_causes(run, method):
    net = network(*[(f"C{i}", "", 0.1) for i in range(40)])
    net.add("Y", YN, list(net), pn.NoisyOr(dict.fromkeys(net, 0.5), leak=0.01))
    assert run(net, method=method)["Y"]["y"] == pytest.approx(0.872773, abs=1e-6)
    assert run(net, {"Y": "y"}, method=method)["C7"]["y"] == pytest.approx(0.106905, abs=1e-6)


@both
@on_trees
def test_odd_but_legal(run, method):
    assert dict(run(pn.Network(), method=method)) == {}
    assert run(network(("A", "", 0.2)), method=method)["A"]["y"] == pytest.approx(0.2)
    net = pn.Network()
    net.add("only one", ["a=b"], cpt=[1])
    net.add('"発熱"/x', ["<5", "[5, 9]"], ["only one"], [[0.3, 0.7]])
    result = run(net, {"only one": "a=b", '"発熱"/x': "<5"}, method=method)
    assert (dict(result['"発熱"/x']), result["only one"]["a=b"]) == ({"<5": 1, "[5, 9]": 0}, 1)
    assert result.log_evidence == pytest.approx(math.log(0.3))


@both
def test_too_wide_is_refused(run):
    with pytest.raises(pn.TooLarge, match=r'entries.*"join-graph" and "loopy"'):
        run(pn.generators.grid(60))
    with pytest.raises(pn.TooLarge, match=r"need .* [MG]B of memory, and max_memory is 0\.01 MB"):
        run(pn.generators.grid(16), max_memory=10_000)


@pytest.mark.parametrize(("variables", "limit"), [(44, None), (64, math.inf)])
def test_one_huge_clique_is_refused_though_it_has_no_separator(variables, limit):
    net = pn.Network()
    for v in range(variables):
        net.add_variable(v, YN)
        for other in range(v):
            net.add_factor([other, v], [[2, 1], [1, 2]])
    with pytest.raises(pn.TooLarge):
        pn.infer(net, max_memory=limit)
