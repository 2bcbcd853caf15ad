"""One loop, solved four ways. Clouds bring rain and keep the sprinkler off, and both wet the grass."""

import pearlnet as pn

print(__doc__)
net = pn.examples.cloudy()
seen = {"Wet": "yes"}

loopy = pn.propagate(net, seen, method="loopy")
print(f"\nLoopy propagation ignores the loop and repeats. Its first round:\n\n{loopy.log[:8]}")
cutset = pn.propagate(net, seen, method="cutset")
print(f"\nConditioning cuts the loop, and weighs each state of the cutset:\n\n{cutset.cutset_weights}")
tree = pn.propagate(net, method="junction-tree")
print(f"\nThe junction tree merges the loop into cliques. Before any evidence:\n\n{tree.log}")
gibbs = pn.infer(net, seen, method="gibbs")
error = gibbs.standard_error["Rain"]["yes"]
print(f"\nGibbs sampling wanders among the joint states. Its standard error for Rain is {error:.4f}.\n")

for result in (loopy, cutset, pn.propagate(net, seen, method="junction-tree"), gibbs):
    print(f"{result.method:<14} P(Rain | Wet) = {result['Rain']['yes']:.4f}  {result.status}")
