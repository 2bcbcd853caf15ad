"""Editing, targets, families, draws given evidence and partial explanations, against enumeration."""

import itertools
from collections import Counter

import numpy as np
import pytest
from oracle import YN, add, enumerate_beliefs, joint, random_evidence, random_network

import pearlnet as pn

EXACT = [
    *((pn.infer, method) for method in ("auto", "junction-tree", "cutset", "elimination")),
    *((pn.propagate, method) for method in ("auto", "cutset")),
]


def marginal(net, evidence, names):
    """P(names, evidence)."""
    return np.einsum(joint(net, evidence), range(len(net)), [list(net).index(name) for name in names])


def scopes(net):
    families = {name: (*variable.parents, name) for name, variable in net.variables.items()}
    return families | {name: factor.variables for name, factor in net.factors.items()}


def assert_families_match(result, net, evidence, tolerance=1e-12):
    for name, scope in scopes(net).items():
        expected = marginal(net, evidence, scope)
        assert result.family(name).variables == scope
        np.testing.assert_allclose(result.family(name), expected / expected.sum(), rtol=0, atol=tolerance)


def square(size):
    """A grid in which each variable's parents are above it and to its left."""
    net = pn.Network()
    for i, j in itertools.product(range(size), repeat=2):
        parents = [f"{a},{b}" for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]
        add(net, f"{i},{j}", parents, *[0.9, 0.4, 0.3, 0.2][: 2 ** len(parents)])
    return net


def large_gate():
    net = pn.Network()
    add(net, "C0", [], 0.3)
    for i in range(1, 7):
        add(net, f"C{i}", [f"C{i - 1}"], 0.7, 0.2)
    net.add("G", YN, list(net), pn.NoisyOr(dict.fromkeys(net, 0.4), leak=0.1))
    add(net, "After", ["C0", "C3", "G"], 0.9, 0.4, 0.3, 0.2, 0.6, 0.1, 0.5, 0.8)
    return net


def some(net, seed, count=2):
    return [str(name) for name in np.random.default_rng(seed).permutation(list(net))[:count]]


def test_with_table_changes_a_copy_and_checks_the_table():
    net = pn.examples.flu()
    before = pn.infer(net)["Fever"]
    edited = net.with_table("Flu", {"no": 0.7, "yes": 0.3})
    assert isinstance(edited, pn.Network)
    assert pn.infer(edited)["Flu"]["yes"] == pytest.approx(0.3)
    assert pn.infer(net)["Fever"] == before != pn.infer(edited)["Fever"]
    with pytest.raises(pn.ModelError, match="sums to"):
        net.with_table("Flu", [0.3, 0.3])
    with pytest.raises(pn.UnknownName, match="did you mean 'Flu'"):
        net.with_table("Flue", [0.3, 0.7])
    net.add_factor(["Flu"], [1, 1], name="bias")
    assert pn.infer(net.with_table("bias", [0, 1]))["Flu"][net["Flu"].states[1]] == 1
    with pytest.raises(pn.ModelError, match="factor bias"):
        net.do({"Flu": "yes"})


@pytest.mark.parametrize("seed", range(6))
def test_do_is_the_truncated_product(seed):
    net = random_network(seed)
    forced = {name: net[name].states[-1] for name in some(net, seed)}
    truncated = pn.Network()
    for name, variable in net.variables.items():
        if name in forced:
            truncated.add_variable(name, variable.states)
        else:
            truncated.add(name, variable.states, variable.parents, variable.table())
    result = pn.infer(net.do(forced))
    for name, expected in enumerate_beliefs(truncated, forced)[0].items():
        np.testing.assert_allclose(result[name], expected, atol=1e-12)


@pytest.mark.parametrize(("run", "method"), EXACT)
@pytest.mark.parametrize("seed", range(6))
def test_targets_and_families_equal_enumeration(run, method, seed):
    net = random_network(seed, 7, factors=seed % 2)
    evidence = random_evidence(net, seed)
    beliefs, log_evidence = enumerate_beliefs(net, evidence)
    targets = some(net, seed)
    result = run(net, evidence, targets=targets, method=method)
    assert list(result) == targets
    assert result.log_evidence == pytest.approx(log_evidence, abs=1e-11)
    for name in targets:
        np.testing.assert_allclose(result[name], beliefs[name], atol=1e-12)
        np.testing.assert_allclose(result.family(name).marginal(name), beliefs[name], atol=1e-12)
    assert_families_match(run(net, evidence, method=method), net, evidence)


@pytest.mark.parametrize(("run", "method"), EXACT)
def test_a_corner_of_a_large_grid(run, method):
    result = run(square(30), {"0,1": "y"}, targets=["1,1"], method=method)
    beliefs, log_evidence = enumerate_beliefs(square(2), {"0,1": "y"})
    np.testing.assert_allclose(result["1,1"], beliefs["1,1"])
    assert result.log_evidence == pytest.approx(log_evidence)
    assert "ln P(e) =" in repr(result)
    assert len(result.to_frame()) == 2
    with pytest.raises(pn.UnknownName, match="not among the targets"):
        result["0,0"]


def test_a_target_that_is_screened_off_from_what_is_too_large():
    net = square(8)
    add(net, "Last", ["7,7"], 0.25, 0.5)
    result = pn.infer(net, {"7,7": "y"}, targets="Last", max_memory=1000)
    assert result["Last"]["y"] == pytest.approx(0.25)
    assert result.log_evidence is None
    with pytest.raises(pn.TooLarge):  # a zero might make the evidence impossible
        pn.infer(net.with_table("0,0", [1, 0]), {"7,7": "y"}, targets="Last", max_memory=1000)


@pytest.mark.parametrize(
    "ask",
    [
        lambda net, evidence: pn.infer(net, evidence, targets=["Apart"]),
        lambda net, evidence: pn.propagate(net, evidence, targets=["Apart"]),
        lambda net, evidence: pn.sample(net, 3, evidence=evidence),
        lambda net, evidence: pn.most_probable(net, evidence, variables=["Apart"]),
    ],
)
def test_impossible_evidence_is_noticed_far_from_the_question(ask):
    net = pn.Network()
    add(net, "Apart", [], 0.5)
    add(net, "A", [], 1.0)
    add(net, "B", ["A"], 1.0, 0.5)
    with pytest.raises(pn.ImpossibleEvidence):
        ask(net, {"B": "n"})


def test_targets_go_with_logs_and_options_that_name_variables():
    net = pn.examples.flu()
    result = pn.propagate(net, targets=["Fever"])
    assert 0 < len(result.log) < len(pn.propagate(net).log)
    assert "Fever" in repr(result.explain("Fever"))
    ordered = pn.infer(net, targets=["Fever"], method="elimination", order=["Temp", "Flu"])
    assert ordered.trace[0].variable == "Flu"
    with pytest.raises(pn.OptionError, match="empty"):
        pn.infer(net, targets=[])


@pytest.mark.parametrize("run", [pn.infer, pn.propagate])
@pytest.mark.parametrize("seed", range(4))
def test_loopy_families_are_exact_on_a_polytree(run, seed):
    net = random_network(seed, loops=False, factors=True)
    evidence = random_evidence(net, seed)
    assert_families_match(run(net, evidence, method="loopy"), net, evidence, 1e-7)


@pytest.mark.parametrize("run", [pn.infer, pn.propagate])
@pytest.mark.parametrize("options", [{"method": "loopy"}, {"method": "join-graph", "max_table": 8}])
@pytest.mark.parametrize("net", [square(4), large_gate()])
def test_approximate_families_sum_to_the_beliefs(run, options, net):
    result = run(net, {list(net)[-1]: "y", list(net)[1]: pn.Likelihood({"y": 1, "n": 3})}, **options)
    assert result.status == "converged"
    for name, scope in scopes(net).items():
        for member in scope:
            np.testing.assert_allclose(result.family(name).marginal(member), result[member], atol=1e-6)


def test_the_family_of_a_large_gate_and_of_a_sampler():
    assert_families_match(pn.infer(large_gate(), {"G": "y"}), large_gate(), {"G": "y"})
    with pytest.raises(pn.OptionError, match="no messages"):
        pn.infer(pn.examples.flu(), method="gibbs", samples=50).family("Fever")


@pytest.mark.parametrize("seed", range(7))
def test_draws_follow_the_posterior(seed):
    net = random_network(seed, 6, factors=seed % 2) if seed else large_gate()
    evidence = random_evidence(net, seed) if seed else {"G": "y"}
    table = joint(net, evidence)
    n = 20_000
    drawn = Counter(tuple(case.values()) for case in pn.sample(net, n, evidence=evidence, seed=seed))
    counts = np.array([drawn[states] for states in itertools.product(*(net[name].states for name in net))])
    expected = n * table.ravel() / table.sum()
    assert not counts[expected == 0].any()
    assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 3).all()


def test_draws_given_very_rare_evidence_and_on_a_large_grid():
    net = square(30)
    for name in "ABC":
        add(net, name, ["0,0"], 1e-200, 0.0)
    cases = pn.sample(net, 20, evidence=dict.fromkeys("ABC", "y"))
    assert {case["0,0"] for case in cases} == {"y"}
    assert pn.sample(net, 0, evidence={"A": "y"}) == []


@pytest.mark.parametrize("seed", range(30))
def test_the_most_probable_state_of_some_variables(seed):
    net = random_network(seed, factors=seed % 2) if seed else large_gate()
    evidence = random_evidence(net, seed)
    names = some(net, seed, 1 + seed % 8)
    table = marginal(net, evidence, names)
    best = pn.most_probable(net, evidence, variables=names)
    assert list(best.states) == names
    assert best.probability == pytest.approx(table.max())
    assert table[tuple(net[name].index(best.states[name]) for name in names)] == pytest.approx(table.max())


def test_more_chosen_variables_than_a_joint_table_could_hold():
    net = pn.Network()
    add(net, "0", [], 0.9)
    for i in range(1, 201):
        add(net, str(i), [str(i - 1)], 0.9, 0.5)
    best = pn.most_probable(net, variables=list(net)[::2])
    assert set(best.states.values()) == {"y"}
    assert best.probability == pytest.approx(0.9 * (0.9 * 0.9 + 0.1 * 0.5) ** 100)


def test_barren_variables_matter_to_another_rule():
    options = {"method": "loopy", "rule": "max-product"}
    result = pn.infer(pn.examples.flu(), targets=["Flu"], **options)
    assert result["Flu"] == pn.infer(pn.examples.flu(), **options)["Flu"]
    with pytest.raises(pn.OptionError, match="sum-product"):
        result.family("Flu")


@pytest.mark.parametrize("planner", [pn.Engine, pn.open_blocking_simulation])
def test_what_plans_for_any_query_says_why_it_takes_no_targets(planner):
    with pytest.raises(pn.OptionError, match="only infer and propagate take targets"):
        planner(pn.examples.flu(), targets=["Flu"])


def test_a_variable_that_was_pruned_away_is_not_called_unknown():
    result = pn.infer(pn.examples.flu(), targets=["Flu"])
    for ask in (result.family, result.explain):
        with pytest.raises(pn.UnknownName, match=r"'Temp' is not in the part .* targets \(Flu\)"):
            ask("Temp")
