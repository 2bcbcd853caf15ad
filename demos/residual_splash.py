"""Residual splash: grow a small tree where a message would change most, and sweep it in and out."""

import pearlnet as pn


def splash(state, size=8):
    """After Gonzalez, Low and Guestrin (2009). Each node of the tree sends all its messages in turn."""
    while True:
        _, root = state.widest
        tree = [root]
        for node in tree:  # breadth first: the list grows as it is read
            unsettled = [other for other in state[node] if state.residuals[other, node] >= state.tol]
            tree += [other for other in unsettled if other not in tree][: size - len(tree)]
        for node in [*reversed(tree), *tree[1:]]:
            yield {node}


if __name__ == "__main__":
    print(__doc__, end="\n\n")
    net = pn.generators.spin_glass(5, coupling=3)
    fixed_point = pn.infer(net, method="loopy")
    for name, schedule in {"synchronous": "synchronous", "residual": "residual", "splash": splash}.items():
        result = pn.propagate(net, method="loopy", schedule=schedule, log=False)
        distance = pn.lab.compare(result, fixed_point).worst_total_variation
        where = "the same fixed point" if distance < 1e-6 else "another point"
        print(f"{name:<11} {result.messages:>6} messages, {result.status} at {where}")
