"""Nodes in your own event loop: no trio, no scheduler, and only bytes between them."""

from collections import deque

import pearlnet as pn

print(__doc__, end="\n\n")
net = pn.examples.flu()
shipped = {name: net.node(name).to_bytes() for name in net}  # each holds only its own table
nodes = {name: pn.Node.from_bytes(data) for name, data in shipped.items()}
wire = deque()


def send(messages):
    wire.extend(message.to_bytes() for message in messages)


send(nodes["Temp"].observe("high"))
for node in nodes.values():
    send(node.start())
while wire:
    data = wire.popleft()
    message = pn.Message.from_bytes(data)
    print(f"{len(data)} bytes: {message}")
    send(nodes[message.receiver].receive(message))

print(f"\nFlu's own node now believes {nodes['Flu'].belief}.")
