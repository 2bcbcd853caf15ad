"""The network that users hold."""

from typing import TYPE_CHECKING, Unpack

from ..model.labels import Label
from ..model.network import BaseNetwork
from ..options import NodeOptions
from ..system.files import FilePath

if TYPE_CHECKING:
    from ..graphs.pearl_graph import PearlGraph
    from ..node.node import Node


class Network(BaseNetwork):
    """A discrete Bayesian network, optionally with factors. Add parents before their children."""

    _graph: "PearlGraph | None" = None  # kept, so that making every node takes linear time

    def node(self, name: Label, **options: Unpack[NodeOptions]) -> "Node":
        """A variable's or factor's node on its own. It follows Pearl's rule, unless ``method="loopy"``."""
        from ..graphs.pearl_graph import PearlGraph
        from ..node.lone import lone_node

        if self._graph is None or self._graph.model is not self.freeze():
            self._graph = PearlGraph(self.freeze())
        return lone_node(self._graph, name, options)

    def save_svg(self, path: FilePath) -> None:
        """Write a picture of the network, for slides. A result's ``save_svg`` adds the beliefs."""
        from ..views.picture.networks import save_picture

        save_picture(path, self.freeze())

    def _repr_html_(self) -> str:
        from ..views.notebook import network_html

        return network_html(self.freeze(), repr(self)[1:-1])

    def _repr_svg_(self) -> str | None:
        from ..views.notebook import small_picture

        return small_picture(self.freeze())
