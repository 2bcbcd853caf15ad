from functools import reduce

import numpy as np
import pytest

import pearlnet as pn
from pearlnet import Rule, RuleBase

FEVER = RuleBase([Rule("flu", "fever", 0.8), Rule("cold", "fever", 0.3)])


def test_the_textbook_example_and_its_network():
    facts = {"flu": 0.6, "cold": 1}
    assert FEVER.evaluate(facts) == pytest.approx({"flu": 0.6, "cold": 1, "fever": 0.636})
    assert pn.infer(FEVER.to_network(facts))["fever"]["yes"] == pytest.approx(0.636)


def test_chaining_and_the_connectives():
    base = RuleBase(
        [Rule("all", "next", 0.5), Rule(["a", "b"], "all", 0.9), Rule(["a", "b"], "any", 1, connective="or")]
    )
    assert base.evaluate({"a": 0.2, "b": 0.7}) == pytest.approx(
        {"a": 0.2, "b": 0.7, "all": 0.18, "any": 0.7, "next": 0.09}
    )
    assert base.evaluate({"a": -0.5, "b": 0.7})["all"] == 0


def test_combining_is_the_pairwise_rule():
    def pairwise(a, b):
        return (a + b) / (1 - min(abs(a), abs(b))) if a * b < 0 else a + b - a * abs(b)

    for cfs in np.random.default_rng(0).uniform(-1, 1, (50, 4)):
        assert RuleBase(Rule("e", "h", cf) for cf in cfs).evaluate({"e": 1})["h"] == pytest.approx(
            reduce(pairwise, cfs)
        )
    balanced = RuleBase(Rule("e", "h", cf) for cf in [0.999] * 9 + [-0.999] * 9)
    assert balanced.evaluate({"e": 1})["h"] == pytest.approx(0, abs=1e-9)


def test_a_network_is_equivalent_whenever_one_is_given():
    given = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        base = RuleBase(
            Rule(*sorted(rng.choice(7, 2, replace=False).tolist()), rng.choice([0, 0.3, 0.8, 1]))
            for _ in range(7)
        )
        facts = {name: rng.choice([0, 0.4, 0.7, 1]) for name in base.evaluate({}) if rng.random() < 0.7}
        try:
            result = pn.infer(base.to_network(facts))
        except pn.ModelError:
            continue
        given += 1
        assert {name: result[name]["yes"] for name in result} == pytest.approx(
            base.evaluate(facts), abs=1e-12
        )
    assert 50 < given < 150


DIAMOND = RuleBase([Rule("a", "b", 0.9), Rule("a", "c", 0.9), Rule("b", "d", 0.9), Rule("c", "d", 0.9)])


def test_a_certain_premise_may_be_shared():
    assert pn.infer(DIAMOND.to_network({"a": 1}))["d"]["yes"] == pytest.approx(1 - 0.19**2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: DIAMOND.to_network({"a": 0.5}), "two rules for d both rest on a"),
        (
            lambda: RuleBase([Rule(["a", "b"], "c", 1)]).to_network({}),
            "'if a and b then c .1.' takes a minimum",
        ),
        (lambda: RuleBase([Rule("a", "c", -0.5)]).to_network({}), "negative"),
        (lambda: FEVER.to_network({"flu": -0.5}), "flu has a negative"),
        (lambda: FEVER.evaluate({"flue": 1}), "did you mean 'flu'"),
        (lambda: FEVER.evaluate({"flu": 60}), "from -1 to 1"),
        (lambda: Rule("a", "b", "high"), "from -1 to 1"),
        (lambda: Rule("a", ["b", "c"], 1), "one conclusion"),
        (lambda: RuleBase(Rule("a", "b", 1)), "a list of Rule objects"),
        (lambda: Rule([], "b", 1), "needs a premise"),
        (lambda: Rule("a", "b", 1, connective="xor"), "connective"),
        (lambda: RuleBase([("a", "b", 1)]), "Rule objects"),
        (lambda: RuleBase([Rule("a", "b", 1), Rule("b", "a", 1)]), "cycle: a, b, a"),
        (lambda: RuleBase([Rule("a", "b", 1)]).evaluate({"a": 1, "b": -1}), "both certainly"),
    ],
)
def test_refusals_name_the_cause(mistake, message):
    with pytest.raises(pn.PearlnetError, match=message):
        mistake()
