"""pgmpy and pyAgrum: their models in memory, the files they write, and the BIF that they read."""

import numpy as np
import pytest
from formats.samples import assert_same
from oracle import enumerate_beliefs, joint, random_network

import pearlnet as pn


@pytest.fixture
def gum():
    return pytest.importorskip("pyagrum")


@pytest.fixture
def pgmpy():
    for module in ("models", "factors.discrete", "readwrite", "inference"):
        pytest.importorskip(f"pgmpy.{module}")
    return pytest.importorskip("pgmpy")


def tangled(seed):
    """Parents in no order, and sizes that differ, so that any swap of axes shows."""
    rng, net = np.random.default_rng(seed), pn.Network()
    for i, size in enumerate([2, 3, 3, 4, 5]):
        parents = [str(name) for name in rng.permutation(list(net))[:3]]
        rows = rng.dirichlet(np.ones(size), [len(net[parent].states) for parent in parents])
        net.add(f"V{i}", [f"s{k}" for k in range(size)], parents, rows)
    return net


def as_pyagrum(gum, net):
    model = gum.BayesNet()
    for name, variable in net.variables.items():
        model.add(gum.LabelizedVariable(name, "", list(variable.states)))
        for parent in variable.parents:
            model.addArc(parent, name)
        for at in np.ndindex(variable.table().shape):
            model.cpt(name)[dict(zip((*variable.parents, name), at, strict=True))] = variable.table()[at]
    return model


def as_pgmpy(pgmpy, net):
    model = pgmpy.models.DiscreteBayesianNetwork()
    for name, variable in net.variables.items():
        model.add_node(name)
        model.add_edges_from((parent, name) for parent in variable.parents)
        *cards, card = variable.table().shape
        states = {member: list(net[member].states) for member in (name, *variable.parents)}
        columns = variable.table().reshape(-1, card).T
        model.add_cpds(
            pgmpy.factors.discrete.TabularCPD(name, card, columns, variable.parents, cards, states)
        )
    return model


def assert_same_joint(ours, theirs, tolerance):
    """Names such as V3 and 3 stand for the same variable."""
    axes = np.argsort([name.removeprefix("V") for name in ours])
    np.testing.assert_allclose(joint(ours).transpose(axes), joint(theirs), rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(3))
def test_pyagrum_in_memory_and_in_files(gum, tmp_path, seed):
    net = tangled(seed)
    model = as_pyagrum(gum, net)
    assert_same(pn.from_pyagrum(model), net)
    for suffix in ("bif", "net", "xdsl", "uai", "bifxml"):
        gum.saveBN(model, str(tmp_path / f"theirs.{suffix}"))
        dialect = "agrum" if suffix == "uai" else None
        assert_same_joint(pn.load(tmp_path / f"theirs.{suffix}", dialect=dialect), net, 1e-6)
    pn.save(net, tmp_path / "ours.bif")
    assert_same_joint(pn.from_pyagrum(gum.loadBN(str(tmp_path / "ours.bif"))), net, 1e-6)


def test_pyagrum_gates(gum):
    model = gum.fastBN("A;B")
    model.addOR(gum.LabelizedVariable("C", "", 2))
    model.addArcs([("A", "C"), ("B", "C")])
    model.addNoisyORNet(gum.LabelizedVariable("D", "", 2), 0.1)
    model.addWeightedArc("A", "D", 0.5)
    net = pn.from_pyagrum(model)
    assert net["C"].table()[..., 1].tolist() == [[0, 1], [1, 1]]
    np.testing.assert_allclose(net["D"].table()[:, 1], [0.1, 0.55])


def test_pyagrum_markov_random_field(gum, tmp_path):
    gum.initRandom(1)
    model = gum.fastMRF("V0[2];V1[3];V2[3];V3[4];V2--V0--V1;V3--V1;V0--V3")
    net, engine = pn.from_pyagrum(model), gum.ShaferShenoyMRFInference(model)
    for name, belief in enumerate_beliefs(net)[0].items():
        np.testing.assert_allclose(belief, engine.posterior(name).toarray())
    gum.saveMRF(model, str(tmp_path / "m.uai"))
    assert_same_joint(pn.load(tmp_path / "m.uai"), net, 1e-5)


def test_other_objects_are_refused(gum):
    with pytest.raises(pn.ModelError, match="InfluenceDiagram"):
        pn.from_pyagrum(gum.fastID("A->*D->$U"))
    with pytest.raises(pn.ModelError, match="BayesNet"):
        pn.from_pgmpy(gum.fastBN("A"))


@pytest.mark.parametrize("seed", range(3))
def test_pgmpy_in_memory_and_in_files(pgmpy, tmp_path, seed):
    net = tangled(seed)
    model = as_pgmpy(pgmpy, net)
    assert_same(pn.from_pgmpy(model), net)
    for name, tolerance in {"BIF": 1e-12, "XMLBIF": 1e-12, "XDSL": 1e-12, "UAI": 1e-12, "NET": 1e-4}.items():
        getattr(pgmpy.readwrite, f"{name}Writer")(model).write(str(tmp_path / name))
        assert_same_joint(pn.load(tmp_path / name), net, tolerance)


@pytest.mark.parametrize("seed", range(5))
def test_pgmpy_reads_our_bif_to_the_same_marginals(pgmpy, tmp_path, seed):
    net = random_network(seed)
    pn.save(net, tmp_path / "n.bif")
    engine = pgmpy.inference.VariableElimination(pgmpy.readwrite.BIFReader(tmp_path / "n.bif").get_model())
    for name, belief in enumerate_beliefs(net)[0].items():
        np.testing.assert_allclose(engine.query([name], show_progress=False).values, belief, atol=1e-12)


def test_pgmpy_tables_are_matched_by_label(pgmpy):
    cpd, model = pgmpy.factors.discrete.TabularCPD, pgmpy.models.DiscreteBayesianNetwork([("A", "B")])
    model.add_cpds(cpd("B", 2, [[0.1, 0.7], [0.9, 0.3]], ["A"], [2], {"A": ["n", "y"], "B": [0, 1]}))
    with pytest.raises(pn.ModelError, match="A has no TabularCPD"):
        pn.from_pgmpy(model)
    model.add_cpds(cpd("A", 2, [[0.2], [0.8]], state_names={"A": ["y", "n"]}))
    assert pn.from_pgmpy(model)["B"].table().tolist() == [[0.7, 0.3], [0.1, 0.9]]


def test_pgmpy_markov_network_and_factor_graph(pgmpy):
    model = pgmpy.models.DiscreteMarkovNetwork([("A", "B")])
    factor = pgmpy.factors.discrete.DiscreteFactor(["B", "A"], [3, 2], [1, 2, 3, 4, 5, 6])
    model.add_factors(factor)
    graph = pgmpy.models.FactorGraph()
    graph.add_edges_from([("A", factor), ("B", factor)])
    graph.add_factors(factor)
    for source in (model, graph):
        assert joint(pn.from_pgmpy(source)).tolist() == [[1, 3, 5], [2, 4, 6]]


def test_pgmpy_continuous_and_dynamic_models_are_refused(pgmpy):
    for kind in ("LinearGaussianBayesianNetwork", "DynamicBayesianNetwork"):
        with pytest.raises(pn.ModelError, match=kind):
            pn.from_pgmpy(getattr(pgmpy.models, kind)())
