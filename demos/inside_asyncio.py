"""Nodes inside an asyncio program. A node does no I/O, so it needs neither trio nor a thread."""

import asyncio

import pearlnet as pn


async def run_node(node, inboxes):
    """One task: take bytes or a reading from the node's queue, and post what the node says."""
    inbox = inboxes[node.name]
    while True:
        kind, content = await inbox.get()
        if kind == "start":
            messages = node.start()
        elif kind == "reading":
            messages = node.observe(content)
        else:
            messages = node.receive(pn.Message.from_bytes(content))
        for message in messages:
            inboxes[message.receiver].put_nowait(("mail", message.to_bytes()))  # or your own transport
        inbox.task_done()


async def quiescence(inboxes):
    """Wait until every queue is empty at once, since a node that is still busy may refill another's."""
    while True:
        await asyncio.gather(*(inbox.join() for inbox in inboxes.values()))
        if all(inbox.empty() for inbox in inboxes.values()):
            return


async def main():
    nodes = pn.examples.flu().nodes()
    inboxes = {name: asyncio.Queue() for name in nodes}
    for inbox in inboxes.values():
        inbox.put_nowait(("start", None))
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(run_node(node, inboxes)) for node in nodes.values()]
        for reading in ("high", "low"):
            inboxes["Temp"].put_nowait(("reading", reading))
            await quiescence(inboxes)
            print(f"The thermometer reads {reading}, so P(Flu) = {nodes['Flu'].belief['yes']:.6f}")
        for task in tasks:
            task.cancel()


print(__doc__, end="\n\n")
asyncio.run(main())
