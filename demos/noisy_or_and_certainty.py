"""Certainty factors, and the noisy-OR network that means the same."""

import pearlnet as pn

print(__doc__)
rules = pn.RuleBase([pn.Rule("flu", "fever", 0.8), pn.Rule("cold", "fever", 0.3)])
facts = {"flu": 0.6, "cold": 1}
print("\nFlu suggests fever with CF 0.8, and a cold with CF 0.3. Flu has CF 0.6, and the cold is certain.")
print(f"By the calculus, CF(fever) = 0.48 + 0.3 × (1 − 0.48) = {rules.evaluate(facts)['fever']:.3f}.")

result = pn.propagate(rules.to_network(facts))
print(f"\nAs a noisy-OR:\n\n{result.log}\n\nP(fever) = {result['fever']['yes']:.3f}")

print("\nThe calculus counts shared evidence twice, and then there is no such network:")
try:
    pn.RuleBase(
        [pn.Rule("flu", "ache", 0.9), pn.Rule("flu", "fever", 0.8), pn.Rule("ache", "fever", 0.5)]
    ).to_network({"flu": 0.6})
except pn.ModelError as refusal:
    print(f"    {refusal}")

causes = [f"Cause{i}" for i in range(40)]
net = pn.Network()
for cause in causes:
    net.add(cause, ["yes", "no"], cpt=[0.1, 0.9])
net.add("Effect", ["yes", "no"], causes, pn.NoisyOr(dict.fromkeys(causes, 0.5), leak=0.01))
chance = pn.propagate(net, {"Effect": "yes"})["Cause0"]["yes"]
print(f"\nA gate of 40 causes never needs its 2⁴⁰ rows. Given the effect, each cause has P = {chance:.6f}.")
