"""``pearlnet replay``."""

import os
from typing import Any

import click

from ..errors import FormatError
from ..views.log.log import Log
from .common import check_outputs, echo
from .logs import LogView, log_options


@click.command()
@click.argument("saved", metavar="LOG")
@click.option("--html", "-o", "--output", metavar="FILE", help="The page to write.  [default: LOG as .html]")
@log_options
def command(saved: str, html: str | None, **typed: Any) -> None:
    """Turn a saved log into a replay page, or print it.

    LOG is a file that `pearlnet run --save-log` wrote.
    """
    view = LogView(typed)
    log = Log.load(saved)
    if html is None and not view.wanted:
        html = f"{os.path.splitext(saved)[0]}.html"  # noqa: PTH122 (Path would drop a leading ./)
        if os.path.lexists(html):
            raise FormatError(f"{html} exists; to replace it, name it with --html")
    check_outputs([html], [saved])
    if view.wanted:
        echo(*view.lines(log))
    if html is not None:
        log.save_html(html)
        echo(f"Wrote {html}")
