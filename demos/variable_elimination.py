"""Variable elimination, step by step: P(X2 | X4=yes) in X1 → X3 ← X2, X3 → X4."""

import pearlnet as pn

print(__doc__, end="\n\n")
net = pn.examples.elimination()
evidence = {"X4": "yes"}
found = pn.eliminate(net, "X2", evidence, order=["X1", "X3"])
print(found.trace)
print(f"\nTimes P(X2), and normalised:\n\n{found}")

result = pn.propagate(net, evidence)
print(f"\nIn Pearl's scheme, the λ from X3 to X2 is that last factor, normalised:\n\n{result.log}")
print(f"\nP(X2=yes | X4=yes) = {result['X2']['yes']:.6f}")
