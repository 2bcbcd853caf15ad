"""Making a node to run outside the simulator, with nothing else of its network."""

import warnings
from collections.abc import Mapping
from typing import Any

from ..errors import OptionError, UnknownName, hint, listing
from ..graphs.pearl_graph import PearlGraph
from ..model.labels import Label, spell
from ..options import TASKS, NodeOptions, check_settings
from .node import ASYNCHRONOUSLY, BY_PEARLS_RULE, Node, NodeSettings
from .own_tables import own_families
from .zeros import zeros_in

#: The default ``max_rounds``. It is more than a simulator's, since a node cannot see how the others fare.
LONE_ROUNDS = 10_000

_LOOP_WARNING = 'this network has a loop, on which Pearl\'s nodes wait for each other; use method="loopy"'


def lone_settings(options: Mapping[str, Any]) -> NodeSettings:
    """Check the options of a lone node."""
    given = {"method": "pearl"} | {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in NodeOptions.__annotations__:
            raise OptionError(f"a node has no option {name!r}; {hint(name, NodeOptions.__annotations__)}")
    if given["method"] not in ("pearl", "loopy"):
        raise OptionError(f'the method of a node is "pearl" or "loopy", not {given["method"]!r}')
    settings = check_settings(TASKS, given)
    if settings.method == "pearl":
        return NodeSettings(BY_PEARLS_RULE)
    rounds = int(given.get("max_rounds", LONE_ROUNDS))
    return NodeSettings(ASYNCHRONOUSLY, settings.weight, float(settings.tol), rounds)


def lone_node(graph: PearlGraph, label: Label, options: Mapping[str, Any]) -> Node:
    """The node of one variable or factor, holding on to nothing else of the graph."""
    if (name := spell(label)) not in graph.numbers:
        raise UnknownName(f"there is no variable or factor {name!r}; {hint(name, graph.numbers)}")
    vertex = graph.vertex(graph.numbers[name])
    settings = lone_settings(options)
    if settings.timing == ASYNCHRONOUSLY:
        settings = settings._replace(zeros=zeros_in(graph.model))
    node = Node(vertex._replace(spec=vertex.spec.copy(), table=vertex.table.copy()), settings)
    node.families = own_families(graph, graph.numbers[name])
    if graph.wiring.loops and node.method == "pearl":
        if options.get("method"):
            loop = listing(graph.find_loop(), 12)
            raise OptionError(
                f'method "pearl" needs a polytree, but there is a loop through {loop}; '
                'lone nodes can use "loopy", which is approximate'
            )
        warnings.warn(_LOOP_WARNING, stacklevel=3)
    return node
