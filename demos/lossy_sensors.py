"""A row of fire sensors on a bad radio link. A fire in one room makes a fire in the next more likely."""

import pearlnet as pn

print(__doc__)
yn = ["yes", "no"]
net = pn.Network()
net.add("Room0", yn, cpt=[0.05, 0.95])
for room in (1, 2, 3):
    net.add(f"Room{room}", yn, [f"Room{room - 1}"], [[0.7, 0.3], [0.02, 0.98]])
smoke = pn.Likelihood({"yes": 0.9, "no": 0.05})
readings = {"Room2": smoke, "Room3": smoke}

lossy = pn.propagate(net, readings, links=pn.Links(delay=(1, 5), loss=0.4), seed=1)
print(f"\nTwo sensors smell smoke. Four messages in ten are lost, and sent again:\n\n{lossy.log.events}\n")

runs = {
    "perfect links": None,
    "losses, resent": pn.Links(delay=(1, 5), loss=0.4),
    "Room1 crashes and restarts": pn.Links(script=[pn.Crash("Room1", at=1, until=20)]),
    "the far rooms are cut off": pn.Links(script=[pn.Partition(["Room2", "Room3"])]),
}
for story, links in runs.items():
    result = pn.propagate(net, readings, links=links, seed=1)
    print(f"{story:<27} P(fire in Room0) = {result['Room0']['yes']:.4f}  {result.status}")
    for sender, receiver in result.stale:
        print(f"    {receiver} has no news from {sender}")
