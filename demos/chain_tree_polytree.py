"""Pearl's scheme on the three shapes for which it is exact. Each takes two messages an arc."""

import pearlnet as pn

YN = ["yes", "no"]
NOISY_COPY = [[0.9, 0.1], [0.2, 0.8]]


def copies(*arcs):
    """A network in which every child is a noisy copy of its one parent. "AB" is an arc from A to B."""
    net = pn.Network()
    net.add(arcs[0][0], YN, cpt=[0.3, 0.7])
    for parent, child in arcs:
        net.add(child, YN, [parent], NOISY_COPY)
    return net


def show(story, net, evidence):
    result = pn.propagate(net, evidence)
    print(f"\n{story}\n\n{result.log}\n\n{result}")


print(__doc__)
show(
    "A chain. π runs down while λ runs up, and they pass each other.",
    copies("AB", "BC", "CD"),
    {"D": "yes"},
)
show(
    "A tree. News from D goes up to A as λ, and down to C as π.", copies("AB", "AC", "BD", "BE"), {"D": "yes"}
)
show(
    "A polytree. Alarm has two parents, so what it tells one depends on the other.",
    pn.examples.fire(),
    {"Report": "yes"},
)
