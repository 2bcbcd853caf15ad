"""Finding what many names may be misspellings of, without comparing every pair."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain

from ..errors import nearest

_COMPARE_ALL = 64  # names; up to here an index saves nothing
_CANDIDATES = 12  # that the index offers for a closer look
_INDEXED = 64  # characters of a name


class Speller:
    """``nearest``, for many questions about one set of names."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def nearest(self, text: str, cutoff: float = 0.6) -> str | None:
        """The name that ``text`` is most likely a misspelling of, if any is close."""
        if len(self._names) <= _COMPARE_ALL:
            return nearest(text, self._names, cutoff)
        rarest_first = sorted((self._index.get(piece, []) for piece in _pieces(text)), key=len)
        candidates: dict[str, None] = {}
        for name in chain.from_iterable(rarest_first):
            candidates[name] = None
            if len(candidates) == _CANDIDATES:
                break
        return nearest(text, candidates, cutoff)

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name in self._names:
            for piece in dict.fromkeys(_pieces(name)):
                index.setdefault(piece, []).append(name)
        return index


def _pieces(name: str) -> Iterator[str]:
    """What names have in common if they are one slip apart, or share three letters in a row."""
    word = f"^{name.strip().casefold()[:_INDEXED]}$"
    yield word
    yield from (word[:i] + word[i + 1 :] for i in range(1, len(word) - 1))
    yield from (word[i : i + 3] for i in range(len(word) - 2))
