import itertools

import numpy as np
import pytest
import toolbox_networks as nets
from oracle import add, random_network

import pearlnet as pn


def textbook():
    net = pn.Network()
    for name, parents in {"C": "", "B": "C", "D": "C", "E": "B", "F": "ED", "G": "F"}.items():
        add(net, name, list(parents), *[0.5] * 2 ** len(parents))
    return net


@pytest.mark.parametrize(
    ("second", "given", "path"),
    [
        ("D", "C", None), ("D", "", "BCD"), ("D", "CF", "BEFD"), ("D", "CG", "BEFD"),
        ("G", "F", None), ("G", "CE", None), ("G", "E", "BCDFG"), ("B", "", "B"), ("C", "C", None),
    ],
)  # fmt: skip
def test_the_textbook_graph(second, given, path):
    assert pn.active_path(textbook(), "B", second, given=list(given)) == (path and list(path))
    assert pn.d_separated(textbook(), "B", second, given=list(given)) is (path is None)


def test_against_the_definition_on_every_path():
    for seed in range(150):
        rng, net = np.random.default_rng(seed), random_network(seed, size=7, factors=seed % 2)
        parents = {n: net[n].parents for n in net} | {n: f.variables for n, f in net.factors.items()}
        names = [str(name) for name in rng.permutation(list(net))]
        first, second, given = names[: 1 + seed % 2], names[2:3], names[3 : 3 + rng.integers(4)]
        opened = {*given, *net.factors}
        for name in reversed(parents):
            opened |= set(parents[name] if name in opened else ())
        paths = [[name] for name in first]
        for path in paths:  # grows as it goes, shortest first
            here = path[-1]
            for there in (n for n in parents if n not in path and (n in parents[here] or here in parents[n])):
                collider = len(path) > 1 and {path[-2], there} <= set(parents[here])
                if here in opened if collider else here not in given:
                    paths.append([*path, there])
        active = [path for path in paths if path[-1] in second]
        found = pn.active_path(net, first, set(second), given)
        assert found in [path for path in active if len(path) == len(active[0])] if active else found is None


def test_soft_evidence_opens_paths_and_blocks_none():
    net, soft = pn.examples.flu(), pn.Likelihood({"yes": 2, "no": 1})
    assert not pn.d_separated(net, "Flu", "Pneumonia", {"Fever": soft})
    assert not pn.d_separated(net, "Flu", "Temp", {"Fever": soft})
    assert pn.d_separated(net, "Flu", "Temp", {"Fever": "yes"})


def test_a_long_path():
    path = pn.active_path(nets.long_chain()[0], "X0", "X19999")
    assert all(int(b[1:]) == int(a[1:]) + 1 for a, b in itertools.pairwise(path))


def test_an_unknown_name():
    with pytest.raises(pn.UnknownName, match="did you mean 'Fever'"):
        pn.d_separated(pn.examples.flu(), "Flu", "Temp", given="fever")
