import numpy as np
import pytest

import pearlnet as pn


def test_naive_bayes_by_labels_and_arrays():
    offer = {"ham": {"no": 0.9, "yes": 0.1}, "spam": {"yes": 0.7, "no": 0.3}}
    net = pn.naive_bayes(
        "Mail", {"spam": 0.4, "ham": 0.6}, {"Offer": offer, "Links": [[0.2, 0.8], [0.5, 0.5]]}
    )
    assert pn.infer(net, {"Offer": "yes", "Links": 1})["Mail"]["spam"] == pytest.approx(0.224 / 0.254)


def test_a_hidden_markov_model_by_labels():
    transition = {"dry": {"dry": 0.7, "wet": 0.3}, "wet": {"wet": 1}}
    emission = {"dry": {"none": 1}, "wet": {"umbrella": 0.9, "none": 0.1}}
    net = pn.hidden_markov_model(2, {"dry": 1}, transition, emission, hidden="Day", observed="Seen")
    assert list(net) == ["Day0", "Seen0", "Day1", "Seen1"]
    assert pn.infer(net, {"Seen1": "none"})["Day1"]["wet"] == pytest.approx(0.03 / 0.73)


def test_labels_make_the_order_clear_whatever_initial_leaves_out():
    stay = {"a": {"a": 1}, "b": {"b": 1}}
    assert pn.infer(pn.hidden_markov_model(2, {"b": 1}, stay, stay))["Y1"]["b"] == 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pn.hidden_markov_model(0, [1], [[1]], [[1]]), "steps"),
        (lambda: pn.hidden_markov_model(1, [1], [[0.5]], [[1]]), "transition: .* sums to 0.5"),
        (lambda: pn.hidden_markov_model(1, [1], [[1]], [0.5, 0.5]), "emission: expected distributions"),
        (lambda: pn.naive_bayes("C", 0.5, {}), "C: expected distributions"),
        (lambda: pn.naive_bayes("C", np.array(1.0), {}), "C: expected distributions"),
        (
            lambda: pn.hidden_markov_model(2, {"b": 1}, {"a": [1, 0], "b": [0, 1]}, {"a": [1], "b": [1]}),
            "list all of a, b",
        ),
        (
            lambda: pn.hidden_markov_model(2, {"b": 1}, {"a": {"a": 1}, "b": {"b": 1}}, np.eye(2)),
            "list all of a, b",
        ),
        (lambda: pn.naive_bayes("C", [1], [[1]]), "features must map"),
        (
            lambda: pn.naive_bayes("C", {"a": 0.5, "b": 0.5}, {"F": {"a": [1]}}),
            "F: the row for C=b is missing",
        ),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(pn.ModelError, match=message):
        mistake()
