"""``pearlnet.show``."""

from typing import TYPE_CHECKING, Unpack

from ..errors import PearlnetError
from ..model.evidence import Evidence
from ..model.network import BaseNetwork
from ..options import PropagateOptions
from .lesson import Lesson

if TYPE_CHECKING:
    from .widget import LivePage


def show(
    net: BaseNetwork, evidence: Evidence | None = None, **options: Unpack[PropagateOptions]
) -> "LivePage":
    """The live page, for a notebook to display. It takes the options of a simulation."""
    try:
        from .widget import LivePage
    except ImportError:
        raise PearlnetError(
            "show needs anywidget: pip install anywidget, and reload the notebook's page"
        ) from None
    return LivePage(Lesson(net, evidence, options))
