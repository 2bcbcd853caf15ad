"""Small pieces of HTML for notebooks. Everything that a user wrote passes through ``escape``."""

from collections.abc import Iterable, Sequence
from html import escape

from ..errors import printable

_CELL = "text-align:left;padding:2px 10px;vertical-align:top;white-space:pre-wrap"


def text(words: str) -> str:
    """Words as HTML. A dollar sign is fenced off, or a notebook would take what follows for TeX."""
    return escape(printable(words)).replace("$", "<span>$</span>")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table of words. A row that is too short ends in a cell that fills it."""
    head = "".join(f'<th style="{_CELL}">{text(word)}</th>' for word in header)
    body = "".join(f"<tr>{_cells(row, len(header))}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{text(line)}</p>" for line in lines)


def block(html: str) -> str:
    """One output of a notebook. Its pictures shrink to fit, and nothing in it is taken for TeX."""
    fitted = html.replace("<svg ", '<svg style="max-width:100%;height:auto" ')
    return f'<div class="tex2jax_ignore mathjax_ignore">{fitted}</div>'


def _cells(row: Sequence[str], columns: int) -> str:
    spans = [1] * (len(row) - 1) + [columns - len(row) + 1]
    return "".join(
        f'<td colspan="{span}" style="{_CELL}">{text(cell)}</td>'
        for cell, span in zip(row, spans, strict=True)
    )
