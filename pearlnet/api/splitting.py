"""Cutting a network into lone nodes, and keeping those in files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..errors import UnknownName, hint
from ..graphs.graph import Graph
from ..methods.planning import plan
from ..model.frozen import Model
from ..model.labels import Label, spell
from ..node.lone import Splitter, split_settings, timing_of
from ..node.node import Node
from ..system.collector import collecting_rarely
from ..system.files import FilePath, naming

NODE_SUFFIX = ".node"


class Split:
    """A network's graph for some method, planned for any evidence."""

    def __init__(self, model: Model, options: Mapping[str, Any]) -> None:
        settings = split_settings(options)
        self.method, self.graph = plan(model, settings, None)
        self._timing = timing_of(settings, repeats=self.graph.is_iterative(self.method))
        self._splitter = Splitter(self.graph)
        self.whole = self._splitter.whole(self.method)

    @collecting_rarely
    def nodes(self, labels: Iterable[Label] | None = None) -> list[Node]:
        """Every node, or those that go by these names: their own, or that of a variable or factor.

        Each cluster goes by one variable or factor, so sharing out those shares out the clusters.
        """
        graph = self.graph
        chosen: Iterable[int] = range(graph.size)
        if labels is not None:
            names = {spell(label) for label in labels}
            if unknown := names.difference(graph.names, graph.model.names):
                name = min(unknown)
                raise UnknownName(f"there is no variable or factor {name!r}; {hint(name, graph.model.names)}")
            owners = _owners(graph)
            chosen = [v for v in chosen if graph.names[v] in names or owners[v] in names]
        return [self._splitter.node(v, self.method, self._timing) for v in chosen]


def _owners(graph: Graph) -> list[str]:
    """By vertex: the first variable that it holds, or else its first table's, or else a neighbour's owner."""
    model = graph.model
    owners = [""] * graph.size
    for vertex in graph.wiring.walk.tolist():
        names = [variable.name for variable in graph.held_variables(vertex)]
        names += [model.names[f] for f in graph.vertex_families(vertex) if f < len(model.names)]
        names += [owners[other] for other in graph.neighbours(vertex) if owners[other]]
        owners[vertex] = names[0] if names else model.names[0]
    return owners


def load_node(path: FilePath) -> Node:
    """The node in a file that ``pearlnet split`` wrote."""
    with naming(path, "cannot read"):
        return Node.from_bytes(Path(path).read_bytes())
