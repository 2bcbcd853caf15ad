"""``pearlnet show``."""

import threading
import webbrowser
from typing import Any

import click

from ..classroom.lesson import MAX_ROUNDS, Lesson
from . import common
from .flags import flag_for, read_options, several

_OPTIONS = ("method", "schedule", "damping", "tol", "max_table", "max_memory", "seed", "program")


@click.command()
@common.network_argument
@common.evidence_option
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port to listen on.  [default: any that is free]",
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@several(*map(flag_for, _OPTIONS), flag_for("max_rounds", default=MAX_ROUNDS))
def command(network: str, evidence: tuple[str, ...], port: int, no_browser: bool, **typed: Any) -> None:
    """Open a live page: click a state, and watch the messages go.

    NETWORK is a file, or one of `pearlnet examples`. Only this machine can reach the page. Ctrl-C stops it.
    """
    from ..classroom.server import serve_lesson

    def announce(address: str) -> None:
        common.echo(address, "The page is live until you press Ctrl-C.")
        if not no_browser:  # on a thread, since some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    net = common.open_network(network)
    serve_lesson(Lesson(net, common.read_evidence(net, evidence), read_options(typed)), port, announce)
