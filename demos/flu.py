"""A high temperature: is it flu or pneumonia?"""

import pearlnet as pn

print(__doc__)
net = pn.examples.flu()
before = pn.propagate(net)
after = pn.propagate(net, {"Temp": "high"})

print("\nEach node is a task. It speaks to a neighbour once it has heard from all the others:\n")
print(after.log)

print("\nThe λ from Temp climbs to Fever, which splits it between the two causes:\n")
print(after.log.filter(sender="Fever", receiver="Flu")[0].explain())

print()
for disease in ("Flu", "Pneumonia"):
    print(f"P({disease}) rises from {before[disease]['yes']:.3f} to {after[disease]['yes']:.3f}.")
