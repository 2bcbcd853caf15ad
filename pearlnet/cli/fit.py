"""``pearlnet fit``."""

from dataclasses import fields
from typing import Any

import click

from ..api.fitting import TOL, fit
from ..formats import save
from ..formats.cases_csv import open_cases
from ..formats.disk import file_contents
from . import common
from .flags import flag_for
from .run_cases import advising


@click.command()
@common.network_argument
@click.argument("cases")
@click.option(
    "-o", "--output", required=True, metavar="FILE", help="The fitted network: .bif, .xdsl or .uai."
)
@click.option(
    "--prior", type=float, default=0, metavar="COUNT", help="A pseudo-count in every cell.  [default: 0]"
)
@click.option(
    "--start",
    type=click.Choice(["network", "random"]),
    default="network",
    help="The tables that EM starts from.",
)
@flag_for("max_rounds")
@flag_for("tol", default=TOL, help="Stop when a round gains less log-likelihood than this for each case.")
@flag_for("seed")
@flag_for("max_memory")
@click.option("--keep", multiple=True, metavar="COLUMN", help="Do not read this column as evidence.")
@click.option("--blank", multiple=True, metavar="TEXT", help='This too means "not observed".')
@click.option("--track", is_flag=True, help="Print the log-likelihood of every round.")
@common.json_option
def command(
    network: str, cases: str, output: str, blank: tuple[str, ...], track: bool, as_json: bool, **options: Any
) -> None:
    """Fit a network's tables to a CSV file of cases.

    Complete cases are counted, and blanks and hidden variables are filled in by EM. CASES may be - for
    standard input.

    Exit status: 0 for a fit, 2 for bad input, 3 if EM did not converge; its last tables are still written.
    """
    common.check_outputs([output], [network, "/dev/stdin" if cases == "-" else cases])
    net = common.open_network(network, with_cases=True)
    file_contents(net, output)  # what the format cannot hold is refused before the work
    with (
        open_cases(net.freeze(), cases, blanks=blank, encoding=common.shared_value("encoding")) as rows,
        common.progress("rounds") as report,
        advising(),
    ):
        found = fit(net, rows, progress=report, **options)
    save(found.network, output)
    if as_json:
        common.echo_json({f.name: getattr(found, f.name) for f in fields(found) if f.name != "network"})
    else:
        rounds = enumerate(found.log_likelihoods if track else (), 1)
        common.echo(*(f"round {n}: {log:.6f}" for n, log in rounds), *found.lines("line"))
    common.exit_for(found.status)
