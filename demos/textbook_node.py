"""Pearl's node in plain NumPy. It does its own arithmetic, and still gets beliefs, a log and a replay."""

import itertools

import numpy as np

import pearlnet as pn


async def textbook(node, inbox, channels):
    """Speak to a neighbour once all the others have been heard, if there is anything new to say."""
    axis = {parent: i for i, parent in enumerate(node.parents)}  # of the table; the last is the node's own
    own = len(node.parents)
    evidence = node.evidence
    heard = {}
    said = {}
    sequence = itertools.count(1)
    async for event in inbox:
        evidence = event.evidence.get(node.name, evidence)
        for message in event.messages:
            if message.sender not in heard or message.version > heard[message.sender].version:
                heard[message.sender] = message
        for receiver in channels:
            others = [name for name in channels if name != receiver]
            if not all(name in heard for name in others):
                continue
            # P(x | u) e(x), times each other parent's π(u) and each other child's λ(x) ...
            product = [node.cpt, range(own + 1), evidence, [own]]
            for name in others:
                product += [heard[name].values, [axis.get(name, own)]]
            # ... summed over all but the variable that this edge is about.
            values = np.einsum(*product, [axis.get(receiver, own)])
            kind = "lambda" if receiver in node.parents else "pi"
            message = pn.Message.from_values(node.name, receiver, kind, values, sequence=next(sequence))
            if not np.array_equal(said.get(receiver), message.values):
                said[receiver] = message.values
                channels[receiver].send_nowait(message)


if __name__ == "__main__":
    print(__doc__, end="\n\n")
    net = pn.examples.flu()
    result = pn.propagate(net, {"Temp": "high"}, program=textbook)
    print(result.log, result, sep="\n\n")

    links = pn.Links(delay=(1, 9), loss=0.3, script=[pn.Crash("Fever", at=5, until=40)])
    lossy = pn.propagate(net, {"Temp": "high"}, program=textbook, links=links)
    print(f"\nWith lost messages and a crash it is {lossy.status} too: P(Flu) = {lossy['Flu']['yes']:.6f}")
