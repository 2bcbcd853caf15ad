"""Denoising an image. Each pixel is a variable, and one shared table says that neighbours tend to agree."""

import numpy as np
from matplotlib.figure import Figure

import pearlnet as pn

print(__doc__)
rows, columns = np.indices((64, 64))
clean = np.zeros((64, 64), int)
clean[8:40, 6:38] = 1
clean[np.hypot(rows - 38, columns - 40) < 18] = 2
clean[(rows > 2 * abs(columns - 18) + 30) & (rows < 58)] = 3

net, seen = pn.generators.denoising(image=clean, states=4, noise=0.6, coupling=1.2)
result = pn.infer(net, seen, method="loopy", tol=1e-4)
beliefs = result.array(seen.names).reshape(64, 64, 4)
noisy = seen.weights.argmax(axis=-1).reshape(64, 64)
restored = beliefs.argmax(axis=-1)
print(f"The run is {result.status} after {result.rounds} rounds.")
before = (noisy != clean).mean()
after = (restored != clean).mean()
print(f"{before:.0%} of the pixels are seen wrong, and {after:.0%} stay so.")

figure = Figure(figsize=(12, 3.2), layout="constrained")
*panels, last = figure.subplots(1, 4, subplot_kw={"xticks": [], "yticks": []})
images = {"clean": clean, "seen": noisy, "restored": restored}
for axes, (title, image) in zip(panels, images.items(), strict=True):
    axes.imshow(image, cmap="gray", vmin=0, vmax=3)
    axes.set_title(title)
figure.colorbar(last.imshow(1 - beliefs.max(axis=-1), cmap="magma"))
last.set_title("belief that the pixel is wrong")
figure.savefig("denoising.png")
print("\nThe plot is in denoising.png.")
