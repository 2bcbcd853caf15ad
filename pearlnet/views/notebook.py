"""Networks and answers as notebooks show them: a picture if it would be readable, and otherwise a table."""

import numpy as np

from ..answer import Answer
from ..model.frozen import Model
from . import markup
from .beliefs import MOST_STATES, MOST_VARIABLES, left_out, rows_of, summary
from .picture.svg import Box, Gauge, Link, draw
from .text import count, first_few

_MOST_DRAWN = 150
_MOST_ARCS = 600


def network_html(model: Model, caption: str) -> str:
    if picture := picture_of(model):
        return _figure([caption], picture)
    rows = [
        [variable.name, first_few(variable.states, MOST_STATES), first_few(variable.parents, MOST_STATES)]
        for variable in model.variables[:MOST_VARIABLES]
    ]
    more = len(model.variables) - len(rows)
    rows += [[f"... and {count(more, 'more variable')}"]] * (more > 0)
    return _figure([caption], markup.table(["variable", "states", "parents"], rows))


def answer_html(answer: Answer) -> str:
    rows = [[name, "  ".join(cells).rstrip()] for name, *cells in rows_of(answer)]
    table = markup.table(["variable", "belief"], [*rows, *([line] for line in left_out(answer))])
    if picture := picture_of(answer.model, answer):
        table = f"{picture}<details><summary>As a table</summary>{table}</details>"
    return _figure([summary(answer)], table)


def _figure(caption: list[str], body: str) -> str:
    fitted = body.replace("<svg ", '<svg style="max-width:100%;height:auto" ', 1)
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup.paragraphs(caption)}{fitted}</div>'


def picture_of(model: Model, answer: Answer | None = None) -> str | None:
    """The network as SVG, with the answer's beliefs if one is given; None if it is too large to read."""
    if (
        not 0 < len(model.names) <= _MOST_DRAWN
        or sum(map(len, model.scopes)) - len(model.variables) > _MOST_ARCS
    ):
        return None
    boxes = [
        Box(v, name, "variable" if name in model.numbers else "factor") for v, name in enumerate(model.names)
    ]
    for v, variable in enumerate(model.variables if answer else ()):
        assert answer
        gauge = Gauge(v, variable.name, variable.states, np.asarray(answer[variable.name]).tolist())
        boxes[v] = boxes[v]._replace(gauges=[gauge], observed=v in answer.readout.findings)
    return draw(boxes, [Link(0, parent, v) for v in range(len(boxes)) for parent in model.parents(v)])
