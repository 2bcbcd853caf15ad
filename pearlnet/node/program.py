"""What runs in each node's task: in the simulator, on a Ray worker, under ``serve`` and behind MQTT."""

from collections.abc import Awaitable, Callable, Mapping

import trio

from ..errors import OptionError
from ..graphs.graph import Graph
from ..model.labels import spell
from ..options import Programs
from ..system.exception_groups import bare
from .channels import Channel, Inbox
from .node import Node

Program = Callable[[Node, Inbox, Mapping[str, Channel]], Awaitable[object]]


async def run_node(node: Node, inbox: Inbox, channels: Mapping[str, Channel]) -> None:
    """The default program: hand each event to the node, and send whatever it has to say."""
    async for event in inbox:
        for message in node.handle(event):
            channels[message.receiver].send_nowait(message)


async def run_program(program: Program, node: Node, inbox: Inbox, channels: Mapping[str, Channel]) -> None:
    """Run a program to its end. The runtime behind the inbox is told, and is given any error."""
    error = None
    try:
        running = program(node, inbox, channels)
        if not hasattr(running, "__await__"):
            raise OptionError(f"the program of {node.name} must be an `async def` function")
        await running
    except Exception as raised:
        if not (isinstance(raised, trio.EndOfChannel) and inbox.is_closed):
            error = bare(raised)
            error.add_note(f"It was raised in the program of the node {node.name!r}.")
    inbox.abandon(error)


def program_for(node: Node, given: Programs | None) -> Program:
    """What the ``program`` option gives a lone node. Any other names in it belong to other nodes."""
    if not isinstance(given, Mapping):
        return given or run_node
    own = (program for label, program in given.items() if spell(label) in (node.name, *node.variables))
    return next(own, run_node)


def own_programs(graph: Graph, given: Programs | None) -> dict[str, Program]:
    """The ``program`` option by the name of each node that does not run the default."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        return dict.fromkeys(graph.names, given)
    programs: dict[str, Program] = {}
    for label, program in given.items():
        name = graph.names[graph.find(label, "the programs name")]
        if programs.setdefault(name, program) is not program:
            raise OptionError(f"the node {name}, which holds {label}, is given two programs")
    return programs
