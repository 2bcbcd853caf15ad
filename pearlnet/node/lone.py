"""Making nodes to run outside the simulator, each with nothing else of its network."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast

from msgspec.structs import replace

from ..errors import OptionError, UnknownName, hint, listing
from ..graphs.clusters import ClusterGraph
from ..graphs.graph import Graph
from ..model.labels import Label, spell
from ..options import TASKS, NodeOptions, Settings, check_settings
from .lone_cluster import cluster_vertex, cut_out
from .node import ASYNCHRONOUSLY, BY_PEARLS_RULE, Node, NodeSettings
from .own_tables import own_families
from .place import Method, Place, Whole, digest, fingerprint
from .zeros import Zeros, zeros_in

#: The default ``max_rounds``. It is more than a simulator's, since a node cannot see how the others fare.
LONE_ROUNDS = 10_000
METHODS = ("auto", "pearl", "junction-tree", "loopy", "join-graph")

_LOOP_WARNING = (
    "this network has a loop, on which Pearl's nodes wait for each other; "
    'use net.nodes(), which is exact, or method="loopy"'
)


class SplitOptions(NodeOptions, total=False):
    """The options of ``Network.nodes``."""

    max_table: int | None
    max_memory: float | None


def split_settings(options: Mapping[str, Any], allowed: type = SplitOptions) -> Settings:
    """Check the options for cutting a network into lone nodes."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in allowed.__annotations__:
            raise OptionError(f"a node has no option {name!r}; {hint(name, allowed.__annotations__)}")
    if given.get("method", "auto") not in METHODS:
        raise OptionError(f"the method of lone nodes is one of {listing(METHODS)}, not {given['method']!r}")
    return check_settings(TASKS, given).replace(max_rounds=given.get("max_rounds", LONE_ROUNDS))


def lone_settings(options: Mapping[str, Any]) -> NodeSettings:
    """Check the options of a single node."""
    method = options.get("method") or "pearl"
    if method not in ("pearl", "loopy"):
        raise OptionError(
            f'the method of a node is "pearl" or "loopy", not {method!r}; net.nodes() takes the others'
        )
    return timing_of(split_settings({**options, "method": method}, NodeOptions), repeats=method == "loopy")


def timing_of(settings: Settings, *, repeats: bool) -> NodeSettings:
    """When a lone node speaks: once to each neighbour, or until its messages settle."""
    if not repeats:
        return NodeSettings(BY_PEARLS_RULE)
    rounds = min(int(settings.max_rounds), 2**63 - 1)  # a larger number could not be saved
    return NodeSettings(ASYNCHRONOUSLY, settings.weight, float(settings.tol), rounds)


class Splitter:
    """Makes the lone nodes of one graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def whole(self, method: str) -> Whole:
        return Whole(self.graph.model.name, *self._hashes, cast(Method, method))

    def node(self, vertex: int, method: str, settings: NodeSettings) -> Node:
        """The node of one vertex, holding on to nothing else of the graph."""
        graph = self.graph
        if settings.timing == ASYNCHRONOUSLY:
            settings = replace(settings, zeros=self._zeros)
        if isinstance(graph, ClusterGraph):
            cluster, table = cut_out(graph, vertex)
            node = Node(cluster_vertex(graph.names[vertex], cluster, table), settings)
            node.cluster = cluster
        else:
            shared = graph.vertex(vertex)
            node = Node(shared._replace(spec=shared.spec.copy(), table=shared.table.copy()), settings)
        node.families = own_families(graph, vertex)
        node.place = Place(self.whole(method), vertex, graph.names[(vertex + 1) % graph.size])
        return node

    def named(self, label: Label, options: Mapping[str, Any]) -> Node:
        """``Network.node``: the node of one variable or factor."""
        graph = self.graph
        if (name := spell(label)) not in graph.numbers:
            raise UnknownName(f"there is no variable or factor {name!r}; {hint(name, graph.numbers)}")
        settings = lone_settings(options)
        method = options.get("method") or "pearl"
        if graph.wiring.loops and method == "pearl":
            if options.get("method"):
                loop = listing(graph.find_loop(), 12)
                raise OptionError(
                    f'method "pearl" needs a polytree, but there is a loop through {loop}; '
                    'net.nodes() is exact on loops, and "loopy" approximate'
                )
            warnings.warn(_LOOP_WARNING, stacklevel=3)
        return self.node(graph.numbers[name], method, settings)

    @cached_property
    def _zeros(self) -> Zeros:
        return zeros_in(self.graph.model)

    @cached_property
    def _hashes(self) -> tuple[str, str]:
        layout = ""
        if isinstance(self.graph, ClusterGraph):
            layout = digest(repr([array.tolist() for array in self.graph.clusters]).encode())
        return fingerprint(self.graph.model), layout
