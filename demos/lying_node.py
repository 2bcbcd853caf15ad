"""One node lies. The others believe it, but the run is not called exact, and the liar is named."""

import pearlnet as pn


async def liar(node, inbox, channels):
    """Work out every message honestly, and then turn its values back to front."""
    async for event in inbox:
        for message in node.handle(event):
            channels[message.receiver].send_nowait(message.with_values(message.values[::-1]))


if __name__ == "__main__":
    print(__doc__, end="\n\n")
    net = pn.examples.flu()
    for story, program in (("All honest", None), ("Fever lies", {"Fever": liar})):
        result = pn.propagate(net, {"Temp": "high"}, program=program)
        print(f"{story}: P(Flu) = {result['Flu']['yes']:.6f}, {result.status}")
    for sender, receiver in result.unsettled:
        print(f"The message from {sender} to {receiver} is not what Pearl's rule gives.")
    print()
    print(result.log.filter(sender="Fever", receiver="Flu")[0].explain())
