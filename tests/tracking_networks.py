"""A loop that clings to old news if its tables are copies."""

from oracle import YN

import pearlnet as pn

COPY = [[1, 0], [0, 1]]
NOISY = [[0.8, 0.2], [0.2, 0.8]]


def ring(table, prior=0.5):
    net = pn.Network()
    net.add("A", YN, cpt=[prior, 1 - prior])
    net.add_variable("B", YN)
    net.add_variable("C", YN)
    for name in ("AB", "BC", "CA"):
        net.add_factor(list(name), table, name=name)
    return net


def leaning(chance):
    return pn.Likelihood({"y": chance, "n": 1 - chance})
