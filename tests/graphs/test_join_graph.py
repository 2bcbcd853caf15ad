"""The join graph: its structure, its two ends (loopy and exact), and its accuracy in between."""

import math
import runpy
import statistics
from itertools import pairwise
from pathlib import Path

import numpy as np
import oracle
import pytest

import pearlnet as pn
from pearlnet import generators


def dense_network(seed):
    net = oracle.random_network(seed, size=10, factors=seed % 2)
    return net, oracle.random_evidence(net, seed, share=0.2)


def scopes(at, variables):
    return [set(variables[start:end].tolist()) for start, end in pairwise(at)]


def mean_error(result, exact):
    return np.mean([np.abs(np.asarray(result[name]) - np.asarray(exact[name])).max() for name in exact])


def assert_is_join_graph(graph, max_table):
    clusters, families = graph.clusters, graph.families
    held, shared = scopes(clusters.scope_at, clusters.scope), scopes(clusters.shared_at, clusters.shared)
    free = set(np.flatnonzero(clusters.fixed < 0).tolist())
    tables = [scope & free for scope in scopes(families.scope_at, families.scope)]
    for table, home in zip(tables, clusters.home, strict=True):
        assert table <= held[home]
    for scope in held:
        assert math.prod(families.cards[v] for v in scope) <= max_table or scope in tables
    for v in free:  # its clusters and edges form one tree
        island = {c: c for c, scope in enumerate(held) if v in scope}
        for a, b, carried in zip(clusters.parent, clusters.child, shared, strict=True):
            if v in carried:
                old, new = island[a], island[b]
                assert old != new
                island = {c: new if i == old else i for c, i in island.items()}
        assert len(set(island.values())) == 1
        assert clusters.evidence_home[v] in island


@pytest.mark.parametrize("max_table", [1, 8, 30])
@pytest.mark.parametrize("seed", range(20))
def test_it_is_a_join_graph_within_its_budget_and_exact_only_on_a_tree(seed, max_table):
    net, evidence = dense_network(seed)
    result = pn.infer(net, evidence, method="join-graph", max_table=max_table, damping=0.2)
    assert_is_join_graph(result.graph, max_table)
    assert result.status == ("converged" if result.graph.wiring.loops else "exact")
    if result.status == "exact":
        oracle.assert_matches_enumeration(result, net, evidence)


@pytest.mark.parametrize("run", [pn.infer, pn.propagate])
@pytest.mark.parametrize("seed", range(8))
def test_with_room_it_is_exact_from_any_start(seed, run):
    net, evidence = dense_network(seed)
    result = run(net, evidence, method="join-graph", max_table=10**30, start="random")
    assert (result.method, result.status) == ("join-graph", "exact")
    oracle.assert_matches_enumeration(result, net, evidence)


@pytest.mark.parametrize("seed", range(8))
def test_a_polytree_is_exact_even_if_no_table_fits(seed):
    net = oracle.random_network(seed, loops=False, factors=True)
    evidence = oracle.random_evidence(net, seed)
    result = pn.infer(net, evidence, method="join-graph", max_table=1)
    assert result.status == "exact"
    oracle.assert_matches_enumeration(result, net, evidence)


def test_with_no_room_a_grid_gets_loopy_answers():
    net = generators.spin_glass(4, coupling=2)
    loopy, joined = pn.infer(net, method="loopy"), pn.infer(net, method="join-graph", max_table=1)
    assert mean_error(joined, loopy) < 1e-7
    assert joined.log_evidence == pytest.approx(loopy.log_evidence)


def test_the_error_falls_as_clusters_grow():
    """On average: for one network it need not at every step."""
    nets = [generators.spin_glass(7, coupling=3, seed=seed) for seed in range(4)]
    errors = [
        np.mean(
            [mean_error(pn.infer(net, method="join-graph", max_table=size), pn.infer(net)) for net in nets]
        )
        for size in (4, 64, 1024)
    ]
    assert errors[0] > 5 * errors[1] > 1e-12 > errors[2]


def test_the_weakest_link_of_a_ring_is_the_one_cut():
    net = pn.Network()
    for i in range(8):
        net.add(f"X{i}", oracle.YN, cpt=[0.55, 0.45])
    for rung in range(4):  # a ring of triangles needs clusters of four, unless the idle link goes
        for a, b in ((0, 1), (1, 2), (0, 2)):
            net.add_factor([f"X{2 * rung + a}", f"X{(2 * rung + b) % 8}"], [[3, 1], [1, 3]])
    net.add_factor(["X0", "X4"], [[3, 1], [1, 3]])
    net.add_factor(["X2", "X6"], [[1 + 1e-6, 1], [1, 1 + 1e-6]])
    result = pn.infer(net, method="join-graph", max_table=8)
    assert result.status == "converged"
    assert mean_error(result, pn.infer(net)) < 1e-6  # no more than the idle link itself is worth


@pytest.mark.parametrize("schedule", ["sequential", "synchronous", "random", "residual"])
def test_tasks_and_compiled_loop_agree(schedule):
    net = generators.spin_glass(5, coupling=2)
    options = {"method": "join-graph", "max_table": 16, "schedule": schedule}
    compiled, tasks = pn.infer(net, {"X0_1": "0"}, **options), pn.propagate(net, {"X0_1": "0"}, **options)
    assert compiled.status == tasks.status == "converged"
    assert compiled.rounds == tasks.rounds
    assert mean_error(tasks, compiled) < 1e-12


def test_a_plan_without_evidence_serves_any():
    net = generators.spin_glass(5, coupling=1)
    engine = pn.Engine(net, method="join-graph", max_table=16)
    with pn.open_blocking_simulation(net, method="join-graph", max_table=16) as sim:
        for evidence in ({"X2_2": "0"}, {"X2_2": "1"}):
            sim.observe("X2_2", evidence["X2_2"])
            assert mean_error(engine.infer(evidence), pn.infer(net, evidence)) < 1e-3
            assert mean_error(sim.settle(), engine.infer(evidence)) < 1e-7


def test_large_gates_stay_small():
    net = generators.toy_qmr(12, findings=6, causes=10)
    evidence = {f"F{i}": "1" for i in range(5)}
    result = pn.infer(net, evidence, method="join-graph", max_table=32)
    assert_is_join_graph(result.graph, 32)
    assert result.status == "converged"
    assert mean_error(result, pn.infer(net, evidence)) < 0.01


def test_everything_observed_and_impossible_evidence():
    net = generators.grid(4)
    evidence = dict.fromkeys(net, "0")
    result = pn.infer(net, evidence, method="join-graph", max_table=1)
    assert result.log_evidence == pytest.approx(pn.infer(net, evidence).log_evidence)
    oracle.add(net, "Never", ["X3_3"], 0, 0)
    with pytest.raises(pn.ImpossibleEvidence):
        pn.infer(net, {"Never": "y"}, method="join-graph", max_table=1)


def test_a_grid_too_wide_for_any_order_gets_a_graph_or_a_refusal():
    net = generators.spin_glass(60, coupling=1)
    assert pn.infer(net, method="join-graph", max_table=16).status == "converged"
    with pytest.raises(pn.TooLarge, match="lower max_table"):
        pn.infer(net, method="join-graph", max_table=2**40)


@pytest.mark.slow
def test_it_beats_loopy_on_the_public_problems(monkeypatch):
    oracle.public_networks()
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(benchmarks)
    ratios = [row["ratio"] for row in runpy.run_path(str(benchmarks / "join_graph.py"))["measure"]()]
    assert min(ratios) >= 1 / 1.25
    assert statistics.geometric_mean(ratios) >= 3
