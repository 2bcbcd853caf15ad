"""Two nodes served over a real socket pair, by ``pearlnet.serve`` and a channel of your own."""

from functools import partial

import trio

import pearlnet as pn


class SocketChannel(trio.abc.Channel):
    """Messages on a stream socket. Each is sent as its length, in four bytes, and then its bytes."""

    def __init__(self, socket):
        self.stream = trio.SocketStream(socket)

    async def send(self, message):
        print(f"sending {message}")
        data = message.to_bytes()
        await self.stream.send_all(len(data).to_bytes(4) + data)

    async def receive(self):
        return pn.Message.from_bytes(await self.read(int.from_bytes(await self.read(4))))

    async def read(self, size):
        data = b""
        while len(data) < size:
            if not (more := await self.stream.receive_some(size - len(data))):
                raise trio.EndOfChannel
            data += more
        return data

    async def aclose(self):
        await self.stream.aclose()


async def main():
    net = pn.examples.rain()
    rain = net.node("Rain")
    wet = net.node("Wet")
    changed = trio.lowlevel.ParkingLot()  # where this task waits until some belief changes
    wet.observe("yes")
    here, there = map(SocketChannel, trio.socket.socketpair())
    async with here, there, trio.open_nursery() as nursery:
        for node, channel in ((rain, here), (wet, there)):
            await nursery.start(
                partial(pn.serve, node, channel, channel, on_change=lambda _: changed.unpark())
            )
        while rain.unheard or wet.unheard:
            await changed.park()
        nursery.cancel_scope.cancel()
    print(f"\nThe grass is wet, and Rain's node believes {rain.belief}.")


print(__doc__, end="\n\n")
trio.run(main)
