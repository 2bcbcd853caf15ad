"""A run's topics."""

from urllib.parse import quote

from ...errors import OptionError


class Topics:
    """Runs are kept apart by their names and, within one name, by a fingerprint of the network."""

    def __init__(self, run: str, fingerprint: str) -> None:
        if not (isinstance(run, str) and run):
            raise OptionError(f"a run needs a name, not {run!r}")
        self.run = run
        self.prefix = f"pearlnet/{_level(run)}/{fingerprint}"
        self.anchor = f"{self.prefix}/anchor"
        self.layout = f"{self.prefix}/layout"  #: announcements to those who hold this network
        self.network = f"pearlnet/{_level(run)}/network"  #: and to all who use the run's name

    def evidence(self, variable: str) -> str:
        return f"{self.prefix}/evidence/{_level(variable)}"

    def message(self, layout: str, sender: str, receiver: str) -> str:
        return f"{self._folder('message', layout)}/{_level(sender)}/{_level(receiver)}"

    def report(self, layout: str, node: str) -> str:
        return f"{self._folder('node', layout)}/{_level(node)}"

    def echo(self, client: str) -> str:
        return f"{self.prefix}/echo/{client}"

    def _folder(self, kind: str, layout: str) -> str:
        """Two layouts may have clusters of the same name, so each has a level of its own."""
        return f"{self.prefix}/{kind}/{layout}" if layout else f"{self.prefix}/{kind}"


def _level(name: str) -> str:
    return quote(name, safe="", errors="surrogatepass")  # so that no / + or # in a name means anything
