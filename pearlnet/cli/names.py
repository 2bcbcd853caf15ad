"""Lists of variables as they are typed."""

from collections.abc import Iterable

from ..api.network import Network
from .observations import split_list


def read_names(net: Network, texts: Iterable[str]) -> list[str]:
    """The names in each text, which is one name or several between commas."""
    parts = [part for text in texts for part in ([text] if _is_one_name(net, text) else split_list(text))]
    return [part if part in net else part.strip() for part in parts]


def _is_one_name(net: Network, text: str) -> bool:
    return text in net or text in net.factors
