"""d-separation: what the graph alone says about independence, and what the messages do about it."""

import pearlnet as pn

net = pn.Network()
net.add("C", ["yes", "no"], cpt=[0.4, 0.6])
for parent, child in [("C", "B"), ("C", "D"), ("B", "E")]:
    net.add(child, ["yes", "no"], [parent], [[0.9, 0.1], [0.2, 0.8]])
net.add("F", ["yes", "no"], ["E", "D"], pn.NoisyOr({"E": 0.8, "D": 0.7}, leak=0.05))
net.add("G", ["yes", "no"], ["F"], [[0.9, 0.1], [0.2, 0.8]])

print(__doc__)
print("\nC → B → E → F → G,  and  C → D → F\n")
for given in ([], ["C"], ["C", "F"], ["C", "G"]):
    path = pn.active_path(net, "B", "D", given=given)
    seen = dict.fromkeys(given, "yes")
    without = pn.infer(net, seen)["D"]["yes"]
    with_b = pn.infer(net, seen | {"B": "yes"})["D"]["yes"]
    verdict = f"connected by {' - '.join(path)}" if path else "separated"
    print(f"Given {' and '.join(given) or 'nothing'}, B and D are {verdict}.")
    print(f"    Learning B=yes takes P(D=yes) from {without:.4f} to {with_b:.4f}.")

print("\nWith C known and F not, the λ from F to D is flat, so news of B cannot reach D:\n")
print(pn.propagate(net, {"C": "yes", "B": "yes"}, method="loopy", max_rounds=1).log)
