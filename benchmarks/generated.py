"""Large problems of other shapes than the public ones, each at two sizes, measured as in ``large``."""

from itertools import product

import numpy as np
from large import compare, warm_up

import pearlnet as pn


def pairwise_model(edges: list[tuple[int, int]], states: int) -> pn.Network:
    rng = np.random.default_rng(0)
    net = pn.Network()
    net.add_variables(sorted({v for edge in edges for v in edge}), range(states))
    for edge in edges:
        net.add_factor(edge, rng.lognormal(size=(states, states)))
    return net


def ring(size: int) -> list[tuple[int, int]]:
    return [(v, (v + 1) % size) for v in range(size)]


def grid(rows: int, columns: int) -> list[tuple[int, int]]:
    across = [(v, v + 1) for v in range(rows * columns) if (v + 1) % columns]
    return across + [(v, v + columns) for v in range((rows - 1) * columns)]


def torus(side: int) -> list[tuple[int, int]]:
    cells = list(product(range(side), ring(side)))
    across = [(row * side + a, row * side + b) for row, (a, b) in cells]
    return across + [(a * side + column, b * side + column) for column, (a, b) in cells]


def two_layers(roots: int, leaves: int) -> list[tuple[int, int]]:
    return list(product(range(roots), range(roots, roots + leaves)))


PROBLEMS = {
    "a ring of 5, with 400 states": (ring(5), 400),
    "a ring of 5, with 1,200 states": (ring(5), 1200),
    "a 4×5 grid, with 30 states": (grid(4, 5), 30),
    "a 4×5 grid, with 70 states": (grid(4, 5), 70),
    "a 10×10 torus, with 2 states": (torus(10), 2),
    "a 12×12 torus, with 2 states": (torus(12), 2),
    "two layers of 16 and 30, with 2 states": (two_layers(16, 30), 2),
    "two layers of 20 and 30, with 2 states": (two_layers(20, 30), 2),
}


def measure() -> list[dict]:
    warm_up()
    pn.infer(pairwise_model(ring(4), 200), threads=1)
    rows = [compare(name, pairwise_model(*problem)) for name, problem in PROBLEMS.items()]
    return list(filter(None, rows))
