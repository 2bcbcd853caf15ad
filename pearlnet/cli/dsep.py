"""``pearlnet dsep``."""

from itertools import pairwise

import click

from ..api.network import Network
from ..model.separation import active_path
from .common import echo, echo_json, json_option, network_argument, open_network
from .names import read_names


@click.command()
@network_argument
@click.argument("first")
@click.argument("second")
@click.option("-g", "--given", multiple=True, metavar="NAMES", help="Variables that are known.")
@json_option
def command(network: str, first: str, second: str, given: tuple[str, ...], as_json: bool) -> None:
    """Test d-separation, and show an open path if there is one.

    FIRST and SECOND are each a variable, or several between commas.

    Try: pearlnet dsep flu Flu Pneumonia --given Temp
    """
    net = open_network(network)
    path = active_path(net, read_names(net, [first]), read_names(net, [second]), read_names(net, given))
    if as_json:
        echo_json({"separated": path is None, "path": path})
    else:
        echo("d-separated" if path is None else f"not d-separated: {_with_arrows(net, path)}")


def _with_arrows(net: Network, path: list[str]) -> str:
    def arrow(a: str, b: str) -> str:
        return "--" if a in net.factors or b in net.factors else "->" if a in net[b].parents else "<-"

    return path[0] + "".join(f" {arrow(a, b)} {b}" for a, b in pairwise(path))
