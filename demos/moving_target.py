"""A grid of sensors follows a moving target over links that lose messages in bursts.

Each sensor asks whether the target is near it, and neighbours tend to agree. Nodes that keep small
changes to themselves stay a little further from the exact beliefs, and send far fewer bytes.
"""

import math
import random
import sys
from itertools import product

import numpy as np
from censoring_node import censoring

import pearlnet as pn

SIDE = 5
PERIOD = 60  # ticks between readings
READINGS = 6
LOOK_EVERY = 3  # ticks
CELLS = {f"S{row}_{column}": (row, column) for row, column in product(range(SIDE), repeat=2)}


def sensor_grid():
    net = pn.Network("sensors")
    for name, (row, column) in CELLS.items():
        net.add(name, ["near", "far"], cpt=[0.35, 0.65])
        for neighbour in (f"S{row - 1}_{column}", f"S{row}_{column - 1}"):
            if neighbour in net:
                net.add_factor([neighbour, name], [[1.7, 1], [1, 1.7]])
    return net


def readings(step, rng):
    """What each sensor makes of its noisy signal, as the target crosses the grid."""
    along = step / (READINGS - 1)
    target = ((SIDE - 1) * along, (SIDE - 1) * (0.5 + 0.4 * math.sin(2 * math.pi * along)))
    evidence = {}
    for name, place in CELLS.items():
        signal = rng.gauss(1 if math.dist(place, target) < 1.5 else -1, 1.5)
        evidence[name] = pn.Likelihood({"near": math.exp(2 * signal / 1.5**2), "far": 1})
    return evidence


def bursty():
    """Links that are each good or bad for a while, and lose most messages while they are bad."""
    is_bad = {}

    def model(message, time, rng):
        edge = message.sender, message.receiver
        is_bad[edge] = rng.random() < (0.7 if is_bad.get(edge) else 0.05)
        return [] if is_bad[edge] and rng.random() < 0.9 else [rng.randint(1, 3)]

    return model


def follow(net, evidence, exact, program):
    """The tick, the bytes so far and the error, at each look."""
    script = [
        pn.Observe(name, reading, at=step * PERIOD)
        for step in range(READINGS)
        for name, reading in evidence[step].items()
    ]
    links = pn.Links(model=bursty(), script=script)
    looks = []
    with pn.open_blocking_simulation(net, method="loopy", links=links, program=program, log=False) as sim:
        for tick in range(0, READINGS * PERIOD, LOOK_EVERY):
            sim.run_until(tick)
            now = sim.snapshot()
            looks.append((tick, now.details["bytes"], now.error(exact[tick // PERIOD])))
    return np.array(looks).T


def plot(runs, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    by_time, by_bytes = figure.subplots(1, 2, sharey=True)
    for label, (ticks, sizes, errors) in runs.items():
        by_time.plot(ticks, errors, label=label)
        sizes = sizes.reshape(READINGS, -1)
        since_reading = sizes[1:] - sizes[:-1, -1:]
        by_bytes.plot(since_reading.mean(axis=0) / 1000, errors.reshape(READINGS, -1)[1:].mean(axis=0), ".-")
    by_time.set(xlabel="time (ticks)", ylabel="mean Hellinger distance from exact", yscale="log")
    by_bytes.set(xlabel="kilobytes sent since the last reading, averaged over readings")
    figure.legend(loc="outside upper center", ncols=len(runs), frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    print(__doc__)
    net = sensor_grid()
    rng = random.Random(0)
    evidence = [readings(step, rng) for step in range(READINGS)]
    exact = [pn.infer(net, seen) for seen in evidence]
    programs = {
        "no censoring": None,
        "censored below 0.002": censoring(0.002),
        "censored below 0.02": censoring(0.02),
    }
    runs = {label: follow(net, evidence, exact, program) for label, program in programs.items()}
    for label, (_, sizes, errors) in runs.items():
        print(f"{label:<21} {sizes[-1] / 1000:>6.0f} kB   mean error {errors.mean():.4f}")
    if paths := [argument for argument in sys.argv[1:] if argument.endswith(".png")]:
        plot(runs, paths[0])
    else:
        print("\nFor a plot, name a .png file after the script. That needs matplotlib.")
