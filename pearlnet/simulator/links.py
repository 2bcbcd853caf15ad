"""Bad links, as users describe them. ``wires`` acts them out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real

from ..errors import OptionError
from ..model.labels import Label


@dataclass(frozen=True)
class Crash:
    """A node stops at tick ``at`` and forgets its messages. It restarts at ``until``, if that is given."""

    node: Label
    _: KW_ONLY
    at: int = 0
    until: int | None = None

    def __post_init__(self) -> None:
        _check_period("crash", self.at, self.until)


@dataclass(frozen=True)
class Partition:
    """From tick ``at``, nothing passes between ``nodes`` and the rest. It heals at ``until``, if given."""

    nodes: Collection[Label]
    _: KW_ONLY
    at: int = 0
    until: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.nodes, str) or not isinstance(self.nodes, Collection) or not len(self.nodes):
            raise OptionError(f"a partition takes a list of the nodes on one side, not {self.nodes!r}")
        _check_period("partition", self.at, self.until)


@dataclass(frozen=True, kw_only=True)
class Links:
    """What the links do to messages, in simulated time and from the run's seed alone.

    ``delay`` is a number of ticks or a range (shortest, longest); nothing arrives before the next tick.
    ``loss``, ``duplicate`` and ``reorder`` are the chances that a message is dropped, is delivered twice,
    or is held back so that later ones can overtake it. With ``resend``, what was lost is sent again.

    ``edges`` gives a pair of neighbours links of their own, both ways unless the reverse pair is listed
    too. ``script`` lists crashes and partitions.
    """

    delay: int | tuple[int, int] | None = None
    loss: float = 0.0
    duplicate: float = 0.0
    reorder: float = 0.0
    resend: bool = True
    edges: Mapping[tuple[Label, Label], "Links"] = field(default_factory=dict, hash=False)
    script: Sequence[Crash | Partition] = field(default=(), hash=False)

    def __post_init__(self) -> None:
        if self.delay is not None:
            _check_delay(self.delay)
        for name in ("loss", "duplicate", "reorder"):
            chance = getattr(self, name)
            if isinstance(chance, bool) or not (isinstance(chance, Real) and 0 <= float(chance) <= 1):
                raise OptionError(f"{name} must be a chance from 0 to 1, not {chance!r}")
        if not isinstance(self.resend, bool):
            raise OptionError(f"resend must be True or False, not {self.resend!r}")
        _check_edges(self.edges)
        if not (
            isinstance(self.script, Sequence) and all(isinstance(f, Crash | Partition) for f in self.script)
        ):
            raise OptionError(f"script must be a list of Crash and Partition, not {self.script!r}")

    def __repr__(self) -> str:
        plain = vars(Links())
        return f"Links({', '.join(f'{k}={v!r}' for k, v in vars(self).items() if v != plain[k])})"

    def delays(self, usual: tuple[int, int]) -> tuple[int, int]:
        """The shortest and longest delay, which are the ``usual`` ones if none was given."""
        delay = usual if self.delay is None else self.delay
        shortest, longest = delay if isinstance(delay, tuple | list) else (delay, delay)
        return max(int(shortest), 1), max(int(longest), 1)


def _is_time(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


def _check_delay(delay: int | tuple[int, int]) -> None:
    ends = delay if isinstance(delay, tuple | list) else (delay, delay)
    if not (len(ends) == 2 and all(map(_is_time, ends)) and ends[0] <= ends[1]):
        raise OptionError(f"delay must be a whole number of ticks, or (shortest, longest), not {delay!r}")


def _check_period(what: str, at: int, until: int | None) -> None:
    if not _is_time(at):
        raise OptionError(f"a {what} begins at a whole number of ticks from 0, not at={at!r}")
    if until is not None and not (_is_time(until) and until > at):
        raise OptionError(f"a {what} at tick {at} must end at a later tick or never, not until={until!r}")


def _check_edges(edges: object) -> None:
    if not isinstance(edges, Mapping):
        raise OptionError(f"edges must map pairs of names to Links, not be {edges!r}")
    for pair, links in edges.items():
        if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(links, Links)):
            raise OptionError(f"edges must map pairs of names to Links, not {pair!r} to {links!r}")
        if links.edges or links.script:
            raise OptionError(f"the links of the edge {pair!r} cannot have edges or a script of their own")
