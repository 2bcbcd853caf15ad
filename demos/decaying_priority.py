"""The residual schedule can lock onto a few messages that swing. Let a message's priority decay with use."""

from collections import Counter

import pearlnet as pn


def decaying(state):
    """After Knoll and others (2015). A message's priority is its residual over the times it has been sent."""
    sent = Counter()
    residuals = state.residuals
    while True:
        edge = max(residuals, key=lambda edge: residuals[edge] / (1 + sent[edge]))
        sent[edge] += 1
        yield {edge}


if __name__ == "__main__":
    print(__doc__, end="\n\n")
    net = pn.generators.spin_glass(4, coupling=9, seed=5)
    for name, schedule in {"residual": "residual", "decaying": decaying}.items():
        result = pn.propagate(net, method="loopy", schedule=schedule, tol=1e-3, max_rounds=60, log=False)
        print(f"{name}: {result.status} after {result.messages} messages")
    print("\nThis grid was picked for the demo. Usually, if the residual schedule fails, so does this one.")
