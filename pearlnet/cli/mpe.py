"""``pearlnet mpe``."""

import math
from typing import Any

import click

from ..answer import Status
from ..methods.most_probable import most_probable
from ..views.text import columns, from_log
from .common import (
    echo,
    echo_json,
    evidence_option,
    exit_for,
    json_option,
    network_argument,
    open_network,
    read_evidence,
)
from .flags import flag_for, read_options, several

_OPTIONS = ("max_memory", "damping", "schedule", "tol", "max_rounds", "start", "seed", "accelerate")


@click.command()
@network_argument
@evidence_option
@flag_for("method", help="auto, which is exact, or loopy, which is approximate.")
@several(*map(flag_for, _OPTIONS))
@json_option
def command(network: str, evidence: tuple[str, ...], as_json: bool, **typed: Any) -> None:
    """Find the most probable joint state of all the variables.

    Try: pearlnet mpe flu -e Temp=high
    """
    net = open_network(network)
    observed = read_evidence(net, evidence)
    best = most_probable(net, observed, **read_options(typed))
    if as_json:
        log_probability = best.log_probability if best.log_probability > -math.inf else None
        echo_json({"states": best.states, "log_probability": log_probability, "status": best.status})
    else:
        rows = [(name, x, "observed" if observed.get(name) == x else "") for name, x in best.states.items()]
        measure = "joint probability" if net.freeze().is_bayesian else "unnormalised weight"
        echo(*columns(rows), f"{measure} {from_log(best.log_probability)}")
        if best.status != Status.EXACT:
            echo(f"{best.status} (a more probable state may exist): method loopy")
    exit_for(best.status)
