"""Weather from an umbrella. On a hidden Markov model, π is the forward pass and λ the backward."""

import pearlnet as pn

print(__doc__)
umbrellas = ["yes", "yes", "no", "yes"]
net = pn.hidden_markov_model(
    steps=len(umbrellas),
    initial={"wet": 0.5, "dry": 0.5},
    transition=[[0.7, 0.3], [0.3, 0.7]],
    emission={"wet": {"yes": 0.9, "no": 0.1}, "dry": {"yes": 0.2, "no": 0.8}},
    hidden="Day",
    observed="Umbrella",
)
sim = pn.open_blocking_simulation(net)
filtered = []
for day, umbrella in enumerate(umbrellas):
    sim.observe(f"Umbrella{day}", umbrella)
    filtered.append(sim.settle()[f"Day{day}"]["wet"])

seen = {f"Umbrella{day}": umbrella for day, umbrella in enumerate(umbrellas)}
smoothed = pn.propagate(net, seen)
best = pn.most_probable(net, seen)
print(f"\n{smoothed.log}\n\nday  umbrella  P(wet) on the day  with hindsight  most probable path")
for day, umbrella in enumerate(umbrellas):
    name = f"Day{day}"
    hindsight = smoothed[name]["wet"]
    print(f"{day:<3}  {umbrella:<8}  {filtered[day]:<17.3f}  {hindsight:<14.3f}  {best.states[name]}")
