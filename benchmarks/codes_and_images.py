"""Decoding a (3,6) code of 1,008 bits beside the ``ldpc`` package, and building and running a large image.

Both decoders get the same code and the same received words, and run sum-product with every check and then
every bit updated in each round, for at most 50 rounds, in doubles. Each is set up once, untimed, and is then
timed from an array of probabilities to an array of bits. The peer stops as soon as its bits satisfy every
check. pearlnet goes on until its messages settle to the default ``tol``, which takes about five more rounds.
"""

import json
import subprocess
import sys

import numpy as np
from common import best_time, clock, peak_megabytes

import pearlnet as pn

BITS = 1008
FRAMES = 640
MAX_ROUNDS = 50
DECIBELS = [1.5, 2.0, 2.5, 3.0]  # Eb/N0


def compare(decibels: float) -> dict:
    from ldpc import BpDecoder

    net, received = pn.generators.ldpc(BITS, noise=10 ** (-decibels / 20), frames=FRAMES)
    bits = received.names
    chances = received.weights / received.weights.sum(axis=-1, keepdims=True)
    matrix = np.array([np.isin(bits, net[check].parents) for check in received.given], np.uint8)
    engine = pn.Engine(net, method="loopy", max_rounds=MAX_ROUNDS, threads=1)
    decoder = BpDecoder(
        matrix,
        error_rate=0.1,  # replaced for each frame
        max_iter=MAX_ROUNDS,
        bp_method="product_sum",
        schedule="parallel",
        input_vector_type="received_vector",
    )

    def ours():
        beliefs = engine.infer_many(pn.Likelihoods(bits, chances, given=received.given)).array(bits)
        return beliefs[..., 1] >= beliefs[..., 0]

    def theirs():
        hard = (chances[..., 1] >= chances[..., 0]).astype(np.uint8)
        doubts = np.minimum(chances[..., 0], chances[..., 1])
        words = []
        for word, doubt in zip(hard, doubts, strict=True):
            decoder.update_channel_probs(doubt)
            words.append(decoder.decode(word).copy())
        return np.array(words)

    our_time, our_words = best_time(ours, budget=2)
    their_time, their_words = best_time(theirs, budget=2)
    return {
        "network": f"{decibels} dB",
        "ours": our_time / FRAMES,
        "peer": their_time / FRAMES,
        "our wrong frames": int(our_words.any(axis=1).sum()),  # the word sent is all zeros
        "their wrong frames": int(their_words.any(axis=1).sum()),
    }


def image() -> dict:
    """The memory is the peak of this whole process."""
    began = clock()
    net, seen = pn.generators.denoising(256, states=16)
    built = clock()
    result = pn.infer(net, seen, method="loopy", max_rounds=100, tol=1e-4)
    result.array(seen.names)
    return {
        "seconds to build": round(built - began, 2),
        "seconds to run": round(clock() - built, 1),
        "rounds": result.rounds,
        "status": result.status,
        "peak MB": round(peak_megabytes()),
    }


def measure() -> list[dict]:
    for when in ("first, which may have to compile", "again"):
        alone = subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE, check=True)
        print(f"\nA 256×256 image with 16 labels, {when}:", json.loads(alone.stdout))
    return [compare(decibels) for decibels in DECIBELS]


if __name__ == "__main__":
    print(json.dumps(image()))
