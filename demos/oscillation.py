"""Oscillation, and its cure by damping. Either of A and B would explain all three symptoms."""

import pearlnet as pn

print(__doc__)
net = pn.examples.oscillator()
seen = {"S0": "yes", "S1": "yes", "S2": "yes"}
options = {"method": "loopy", "schedule": "synchronous"}


def show(story, result):
    print(f"\n{story}\n\n{result.log.filter(sender='A', receiver='S0')[:12]}\n\n{result}")


show(
    "Both take the blame; then each sees the other take it, and both let go.",
    pn.propagate(net, seen, **options),
)
show("With half the weight on the old message, they settle.", pn.propagate(net, seen, damping=0.5, **options))
print(f"\nSettled is not the same as right: exactly, P(A) = {pn.propagate(net, seen)['A']['yes']:.6f}.")
