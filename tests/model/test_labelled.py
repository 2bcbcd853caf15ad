"""Whatever carries labels is read by them, or refused."""

import collections

import numpy as np
import pandas as pd
import pytest

import pearlnet as pn
from pearlnet import lab

YN = ["yes", "no"]
LEVELS = ["lo", "mid", "hi"]
TABLE = np.random.default_rng(0).dirichlet([1, 1], (2, 3))  # P(C | A, B)
LONG = pd.Series(TABLE.ravel(), pd.MultiIndex.from_product([YN, LEVELS, YN], names=["A", "B", "C"]))
BACKWARDS = pd.Series({"no": 0.9, "yes": 0.1})


def parents():
    net = pn.Network()
    net.add("A", YN, cpt=[0.3, 0.7])
    net.add("B", LEVELS, cpt=[0.2, 0.3, 0.5])
    return net


def table_of(cpt, given=()):
    net = parents()
    net.add("C", YN, given, cpt)
    return net["C"].table()


def belief():
    net = pn.Network()
    net.add("Other", ["no", "yes"], cpt=[0.9, 0.1])
    return pn.infer(net)["Other"]


ROWS = {
    "series": BACKWARDS,
    "value counts": pd.Series(["no"] * 9 + ["yes"], name="answer").value_counts(normalize=True),
    "factor": pn.Factor({"C": ["no", "yes"]}, [0.9, 0.1]),
    "belief": belief(),
    "named tuple": collections.namedtuple("Row", "no yes")(0.9, 0.1),
    "dict": {"no": 0.9, "yes": 0.1},
}


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_a_labelled_row_wherever_one_is_taken(row):
    assert table_of(row).tolist() == [0.1, 0.9]
    for rows in (list, tuple, collections.deque):
        assert table_of(rows([row, [1, 0]]), ["A"]).tolist() == [[0.1, 0.9], [1, 0]]
    assert table_of({"no": [1, 0], "yes": row}, ["A"]).tolist() == [[0.1, 0.9], [1, 0]]
    assert table_of(pn.NoisyMax({}, leak=row)).tolist() == [0.1, 0.9]
    assert np.asarray(pn.Factor({"C": YN}, row)).tolist() == [0.1, 0.9]
    net = pn.Network()
    net.add_variable("C", YN)
    assert pn.infer(net, {"C": pn.Likelihood(row)})["C"]["yes"] == pytest.approx(0.1)
    with pytest.raises(pn.EvidenceError, match="Likelihood"):
        pn.infer(net, {"C": row})
    net.add_factor(["C"], row)
    assert pn.infer(net)["C"]["yes"] == pytest.approx(0.1)
    assert lab.compare(pn.infer(net), {"C": row}).worst_hellinger < 1e-8


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_axes_and_labels(seed):
    order = [str(name) for name in np.random.default_rng(seed).permutation(["A", "B", "C"])]
    long = LONG.reorder_levels(order).sample(frac=1, random_state=seed)
    states = {name: {"B": LEVELS}.get(name, YN)[::-1] for name in order}
    factor = pn.Factor(states, np.flip(TABLE).transpose(["ABC".index(name) for name in order]))
    for table in (long, long.unstack(), long.unstack().T, factor):
        np.testing.assert_array_equal(table_of(table, ["A", "B"]), TABLE)
        net = parents()
        net.add_variable("C", YN)
        net.add_factor(["A", "B", "C"], table, name="f")
        np.testing.assert_array_equal(net.factors["f"].table, TABLE)


def test_an_xarray():
    xarray = pytest.importorskip("xarray")
    array = xarray.DataArray.from_series(LONG).transpose("C", "A", "B")
    np.testing.assert_array_equal(table_of(array, ["A", "B"]), TABLE)


def test_frames_without_names_or_labels():
    frame = pd.DataFrame(TABLE[0], LEVELS, YN).iloc[::-1, ::-1]
    for table in (frame, frame.T, pd.DataFrame(TABLE[0]), pd.DataFrame(TABLE[0], columns=YN)[YN[::-1]]):
        np.testing.assert_array_equal(table_of(table, ["B"]), TABLE[0])


def test_numbers_in_an_index_are_labels():
    net = pn.Network()
    net.add("X", [1, 0], cpt=pd.Series({0: 0.9, 1: 0.1}))
    assert pn.infer(net)["X"][0] == 0.9


def test_gates():
    strengths = pd.Series({"B": 0.5, "A": 0.25})
    gate = pn.NoisyOr(strengths, active=pd.Series({"B": "hi"}))
    assert table_of(gate, ["A", "B"])[:, :, 0].tolist() == [[0.25, 0.25, 0.625], [0, 0, 0.5]]
    effect = pd.DataFrame({"no": [0.9], "yes": [0.1]}, ["mid"])
    gate = pn.NoisyMax({"B": effect}, order=["no", "yes"])
    assert table_of(gate, ["B"])[:, 0].tolist() == [0, 0.1, 0]


def test_builders_take_crosstabs():
    data = pd.DataFrame({"Mail": ["spam"] * 3 + ["ham"] * 2, "Offer": ["yes", "yes", "no", "no", "no"]})
    prior = data["Mail"].value_counts(normalize=True)
    table = pd.crosstab(data["Mail"], data["Offer"], normalize="index")
    for offer in (table, table.T):
        net = pn.naive_bayes("Mail", prior, {"Offer": offer})
        assert pn.infer(net, {"Offer": "no"})["Mail"]["spam"] == pytest.approx(1 / 3)
    moves = pd.DataFrame([[0.75, 0.25], [0, 1]], ["ham", "spam"], ["ham", "spam"])
    result = pn.infer(pn.hidden_markov_model(2, prior, moves, table))
    assert (result["X1"]["ham"], result["Y1"]["yes"]) == pytest.approx((0.3, 0.7 * 2 / 3))


def test_distances_go_by_labels():
    assert lab.total_variation(BACKWARDS, BACKWARDS[::-1]) == 0


@pytest.mark.parametrize(
    ("table", "given", "message"),
    [
        (pd.Series({"no": 0.9, "yse": 0.1}), [], "did you mean 'yes'"),
        (pd.Series([0.5, 0.5], ["no", "no"]), [], "C=no twice"),
        (pd.Series({"no": "a", "yes": "b"}), [], "one number"),
        (pn.Factor({"A": YN}, [0.1, 0.9]), [], "axis 'A'"),
        (LONG.rename_axis(["A", "Z", "C"]), ["A", "B"], "axis 'Z'"),
        (LONG, ["A"], "labels for 3 variables"),
        (LONG.iloc[2:], ["A", "B"], "A=yes, B=lo is missing"),
    ],
)
def test_refusals(table, given, message):
    with pytest.raises(pn.ModelError, match=message):
        table_of(table, given)


def test_a_factor_needs_every_entry():
    with pytest.raises(pn.ModelError, match="no entry for B=mid"):
        parents().add_factor(["B"], pd.Series({"hi": 1, "lo": 2}))
