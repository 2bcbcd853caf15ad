"""``pearlnet node``."""

import logging
import os
import signal
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import FormatError, OptionError
from ..node.lone import LONE_ROUNDS
from ..options import NodeOptions
from . import common, report
from .flags import flag_for, flag_of, read_options
from .names import read_names

if TYPE_CHECKING:
    from ..api.network import Network
    from ..api.result import Result
    from ..mqtt import Broker

_PASSWORD = "PEARLNET_MQTT_PASSWORD"
_NODE_OPTIONS = (*NodeOptions.__annotations__, "program")
_TIMEOUT = 60.0


@click.command()
@common.network_argument
@click.argument("names", nargs=-1, metavar="[NODE]...")
@click.option("--run", required=True, metavar="NAME", help="The run to join. Runs do not mix.")
@click.option("--all", "host_all", is_flag=True, help="Host every node.")
@common.evidence_option
@click.option("--retract", multiple=True, metavar="NAME", help="Take back evidence; repeat for more.")
@click.option("--wait", is_flag=True, help="Wait for quiescence, print the beliefs, and end.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), help="Seconds to --wait.  [default: 60]")
@common.json_option
@flag_for("method", default="pearl", help="The method of the nodes: pearl or loopy.")
@flag_for("damping")
@flag_for("tol")
@flag_for("max_rounds", default=LONE_ROUNDS)
@flag_for("program")
@click.option("--host", default="127.0.0.1", show_default=True, help="The broker's name or address.")
@click.option("--port", type=int, help="The broker's port.  [default: 1883, or 8883 with TLS]")
@click.option("--username", help=f"Log in, with the password in ${_PASSWORD} or --password-file.")
@click.option("--password-file", metavar="FILE", help="A file whose first line is the password.")
@click.option("--tls", is_flag=True, help="Encrypt, and check the broker's certificate.")
@click.option("--ca-file", metavar="FILE", help="TLS: trust this authority, not the system's.")
@click.option("--cert-file", metavar="FILE", help="TLS: this client's certificate.")
@click.option("--key-file", metavar="FILE", help="TLS: its private key.")
def command(
    network: str,
    names: Sequence[str],
    run: str,
    host_all: bool,
    evidence: Sequence[str],
    retract: Sequence[str],
    wait: bool,
    timeout: float | None,
    as_json: bool,
    **typed: Any,
) -> None:
    """Host nodes against an MQTT broker, send them evidence, or wait for their beliefs.

    \b
      pearlnet node flu Flu Myalgia --run ward &
      pearlnet node flu Pneumonia Fever Temp --run ward &
      pearlnet node flu --run ward -e Temp=high --wait

    A host runs until it is stopped or, with --wait, until the run is quiescent.
    """
    import trio

    net = common.open_network(network)
    options = read_options({name: typed.pop(name) for name in _NODE_OPTIONS})
    if host_all and names:
        raise OptionError("--all hosts every node, so name none")
    names = [*net, *net.factors] if host_all else _node_names(net, names)
    changes: dict[str, Any] = {net[name].name: None for name in read_names(net, retract)}
    changes |= common.read_evidence(net, evidence)
    if options and not names:
        raise OptionError(f"{flag_of(next(iter(options)))} goes with nodes to host")
    if (as_json or timeout) and not wait:
        raise OptionError(f"{'--json' if as_json else '--timeout'} goes with --wait")
    if not (names or changes or wait):
        raise OptionError("there is nothing to do: name nodes to host, or give -e, --retract or --wait")
    logging.getLogger("pearlnet").addHandler(_NOTES)
    seconds = (timeout or _TIMEOUT) if wait else None
    if (result := trio.run(_join, net, run, _broker(**typed), names, options, changes, seconds)) is not None:
        _show(result, as_json)


def _node_names(net: "Network", texts: Sequence[str]) -> list[str]:
    return [name for text in texts for name in ([text] if text in net.factors else read_names(net, [text]))]


def _broker(password_file: str | None, **typed: Any) -> "Broker":
    from ..mqtt import Broker

    password = os.getenv(_PASSWORD) if typed["username"] is not None else None
    if password_file is not None:
        try:
            password = Path(password_file).read_text("utf-8-sig").partition("\n")[0]
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", "it is not UTF-8 text")
            raise FormatError(f"cannot read {password_file}: {reason}") from None
    return Broker(password=password, **typed)


async def _join(
    net: "Network",
    run: str,
    broker: "Broker",
    names: Sequence[str],
    options: dict[str, Any],
    changes: dict[str, Any],
    seconds: float | None,
) -> "Result | None":
    import trio

    from .. import mqtt
    from ..system.exception_groups import bare_errors

    result = None
    with bare_errors():
        async with trio.open_nursery() as nursery:
            if names:
                await nursery.start(partial(mqtt.host, net, names, run=run, broker=broker, **options))
                common.note(f"hosting {len(set(names))} of the nodes under {mqtt.topic_prefix(net, run)}")
            if changes or seconds:
                async with mqtt.open_observer(net, run=run, broker=broker) as observer:
                    for name, seen in changes.items():
                        observer.retract(name) if seen is None else observer.observe(name, seen)
                    result = await observer.settle(timeout=seconds) if seconds else None
            if names and not seconds:
                with trio.open_signal_receiver(signal.SIGTERM) as signals:
                    await anext(signals)
            nursery.cancel_scope.cancel()
    return result


def _show(result: "Result", as_json: bool) -> None:
    from ..views.text import first_few

    names = list(result)
    waiting = result.details["waiting_for"]
    if as_json:
        common.echo_json(report.as_json(result, names) | {"waiting_for": waiting})
    else:
        common.echo(*report.belief_lines(result, names, bars=False), "")
        if waiting:
            common.echo(f"Waiting for: {first_few(waiting, 8)}")
        common.echo(*report.closing_lines(result))
    common.exit_for(result.status)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        common.note(record.getMessage())


_NOTES = _Notes()
