"""A node that keeps small changes to itself sends far fewer messages, for a small error."""

import numpy as np

import pearlnet as pn


def censoring(threshold):
    """A program that sends a message only if it is this far from the last one that it sent."""

    async def censor(node, inbox, channels):
        sent = {}
        async for event in inbox:
            for message in node.handle(event):
                last = sent.get(message.receiver)
                if last is None or np.abs(message.values - last).max() >= threshold:
                    sent[message.receiver] = message.values
                    channels[message.receiver].send_nowait(message)

    return censor


if __name__ == "__main__":
    print(__doc__, end="\n\n")
    net = pn.generators.spin_glass(4, coupling=2)
    options = {"method": "loopy", "schedule": "asynchronous"}
    full = pn.propagate(net, **options)
    print(f"{'no censoring':<17} {full.messages:>5} messages  {full.status}")
    for threshold in (1e-4, 1e-2, 1e-1):
        result = pn.propagate(net, program=censoring(threshold), **options)
        error = pn.lab.compare(result, full).worst_total_variation
        print(f"threshold {threshold:<7} {result.messages:>5} messages  {result.status}, off by {error:.1e}")
    print("\nThe censored runs are unconverged because each stops a little short of the fixed point.")
