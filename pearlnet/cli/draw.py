"""``pearlnet draw``."""

from typing import Any

import click

from ..errors import OptionError
from ..views.beliefs import summary
from . import common
from .flags import choose_runtime, inference_options, read_options, solve


@click.command()
@common.network_argument
@click.argument("output")
@common.evidence_option
@click.option("--no-beliefs", is_flag=True, help="Draw only the names and the arcs.")
@inference_options
def command(network: str, output: str, evidence: tuple[str, ...], no_beliefs: bool, **typed: Any) -> None:
    """Draw a network and its beliefs as SVG, for slides.

    OUTPUT ends in .svg.
    """
    common.check_svg(output)
    options = read_options(typed)
    if no_beliefs and (evidence or options):
        raise OptionError("--no-beliefs goes with neither evidence nor options of inference")
    runtime = choose_runtime(options, compiled=[], tasks=[])
    common.check_outputs([output], [network, *evidence])
    net = common.open_network(network)
    if no_beliefs:
        net.save_svg(output)
        return
    result = solve(runtime, net, common.read_evidence(net, evidence), options)
    result.save_svg(output)
    common.echo(summary(result))
    common.exit_for(result.status)
