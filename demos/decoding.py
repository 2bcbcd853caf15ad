"""Decoding a low-density parity-check code: the problem that made loopy propagation famous."""

import numpy as np
from matplotlib.figure import Figure

import pearlnet as pn

print(__doc__)
BITS = 504
FRAMES = 100
decibels = np.arange(0, 3.1, 0.5)  # Eb/N0
before = []
after = []
for level in decibels:
    code, received = pn.generators.ldpc(BITS, noise=10 ** (-level / 20), frames=FRAMES)
    batch = pn.Engine(code, method="loopy", max_rounds=50).infer_many(received)
    # The word sent is all zeros, so every 1 is a wrong bit.
    before.append(received.weights.argmax(axis=-1).mean())
    after.append(batch.array(received.names).argmax(axis=-1).mean())
    print(f"{level:.1f} dB: {before[-1]:.2%} of the bits arrive wrong, and {after[-1]:.2%} stay so. {batch}")

figure = Figure(layout="constrained")
axes = figure.subplots()
axes.plot(decibels, before, "o-", label="as received")
axes.plot(decibels, np.where(after, after, np.nan), "o-", label="decoded (no point where no bit is wrong)")
axes.set(xlabel="Eb/N0 in dB", ylabel="share of wrong bits", yscale="log")
axes.set_title(f"A (3,6) code of {BITS} bits, {FRAMES} frames at each point")
axes.legend()
figure.savefig("decoding.png")
print("\nThe plot is in decoding.png.")
