import math

import numpy as np
import pytest
import toolbox_networks as nets
from oracle import YN, add, joint, random_evidence, random_network

import pearlnet as pn

RAIN = pn.Factor({"Rain": YN}, [0.4, 0.6])
WET = pn.Factor({"Wet": YN, "Rain": YN}, [[0.9, 0.2], [0.1, 0.8]])


def test_factor_algebra():
    both = RAIN * WET
    assert both.variables == ("Rain", "Wet")
    assert both["y", "n"] == both[{"Wet": "n", "Rain": "y"}] == 0.4 * 0.1
    assert np.asarray(both.sum_out("Rain")) == pytest.approx([0.48, 0.52])
    assert np.array_equal(both.marginal("Wet", "Rain"), np.asarray(both).T)
    assert both.restrict({"Wet": "y"}).normalised()["y"] == pytest.approx(0.75)
    assert both.restrict({"Wet": pn.Likelihood({"y": 4, "n": 1})}).log_total == pytest.approx(math.log(2.44))
    assert (both / RAIN)["n", "y"] == pytest.approx(0.2)
    assert dict(pn.Factor.of(pn.examples.rain(), "Rain")) == {("yes",): 0.4, ("no",): 0.6}


def test_a_factor_prints_as_a_table_of_plain_text():
    assert repr(RAIN) == "Rain  f(Rain)\ny     0.4\nn     0.6"
    assert "\x1b" not in repr(pn.Factor({"\x1b[2J": ["\x1b[0m"]}, [1]))
    assert repr(pn.Factor({"N": range(40)}, np.ones(40))).endswith("... 8 more rows")


def test_a_factor_does_not_underflow():
    tiny, product = pn.Factor({"A": YN}, [1e-200, 1]), pn.Factor({"A": YN}, [1, 1])
    for _ in range(5):
        product *= tiny
    assert "1.00000e-1000" in repr(product)
    assert (product * pn.Factor({"A": YN}, [1, 0])).normalised()["y"] == 1
    assert product.restrict({"A": "y"}).log_total == pytest.approx(-1000 * math.log(10))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pn.Factor({"A": YN}, [1, 2, 3]), "shape"),
        (lambda: pn.Factor({"A": YN}, [1, -2]), "A=n"),
        (lambda: pn.Factor(["A"], [1, 2]), "mapping"),
        (lambda: RAIN * pn.Factor({"Rain": ["n", "y"]}, [1, 2]), "Rain has the states"),
        (lambda: RAIN.sum_out("rain"), "did you mean 'Rain'"),
        (lambda: RAIN.restrict({"Rain": "maybe"}), "no state 'maybe'"),
        (lambda: WET["y"], "one label for each"),
        (lambda: pn.Factor({"A": YN}, [0, 0]).normalised(), "zero everywhere"),
        (lambda: pn.eliminate(pn.examples.flu(), ["Flu", "Flu"]), "twice"),
        (lambda: pn.eliminate(pn.examples.flu(), "Flu", order=["Flu"]), "Flu is in the query"),
        (lambda: pn.eliminate(pn.examples.flu(), "Temp", order=["Flu", "Flu"]), "Flu twice"),
        (lambda: pn.eliminate(pn.examples.flu(), "Temp", order=["Flue"]), "did you mean 'Flu'"),
        (lambda: pn.eliminate(nets.xor_of_copies(), "D", {"D": "y"}), "impossible"),
        (lambda: pn.infer(nets.lattice(12), method="elimination", max_memory=1e5), "max_memory"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(pn.PearlnetError, match=message):
        mistake()


def test_joint_queries_in_any_order_match_enumeration():
    for seed in range(80):
        rng, net = np.random.default_rng(seed), random_network(seed, factors=seed % 3 == 0)
        if seed % 4 == 0:
            net.add_variable("Loose", YN)
        evidence, axes, size = random_evidence(net, seed), rng.permutation(len(net)).tolist(), seed % 4
        names, table = [list(net)[axis] for axis in axes], joint(net, evidence)
        found = pn.eliminate(net, names[:size], evidence, order=names[size:][: rng.integers(9)])
        assert found.variables == tuple(names[:size])
        expected = np.einsum(table, range(len(net)), axes[:size]) / table.sum()
        np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=1e-12)
        assert found.log_evidence == pytest.approx(math.log(table.sum()), abs=1e-11)


def test_the_trace_is_the_working_by_hand():
    found = pn.eliminate(pn.examples.elimination(), "X2", {"X4": "yes"}, order=["X1", "X3"])
    assert found["yes"] == pytest.approx(0.138065, abs=1e-6)
    assert [str(step) for step in found.trace] == [
        "sum out X1: P(X1) × P(X3 | X1, X2) → f1(X2, X3)",
        "sum out X3: P(X4=yes | X3) × f1(X2, X3) → f2(X2)",
    ]
    assert np.asarray(found.trace[1].result) == pytest.approx([0.214, 0.334])
    assert "0.214" in str(found.trace)
    result = pn.infer(pn.examples.elimination(), method="elimination", order=["X4", "X3", "X2", "X1"])
    assert [step.variable for step in result.trace] == ["X4", "X3", "X2", "X1"]


def test_barren_variables_cost_nothing():
    found = pn.eliminate(nets.lattice(60), "0,1", {"1,0": "y"})
    assert (found.order, len(found.pruned)) == (("0,0",), 3597)


def test_a_query_in_the_middle_enlarges_no_factor():
    net = pn.Network()
    end = nets.add_chain(net, "X", 30)
    for query in ("X0", "X11", "X28"):
        assert max(len(step.result) for step in pn.eliminate(net, query, {end: "n"}).trace) == 2


def test_a_bad_order_is_refused_before_any_work():
    with pytest.raises(pn.TooLarge, match="one factor has about 1e301 entries"):
        pn.eliminate(nets.many_causes(1000, priors_given_root=(0.1, 0.2)), "Y", order=["R"])


def test_a_variable_may_have_the_name_of_a_gates_link():
    net = nets.many_causes(40)
    add(net, "Y~C3", ["Y"], 1, 0)
    assert pn.eliminate(net, "C3", {"Y~C3": pn.Likelihood({"y": 1, "n": 0})})["y"] == pytest.approx(
        0.106905, abs=1e-6
    )
