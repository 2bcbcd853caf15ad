"""From bytes to text, for every file that users bring.

A few names are too little to tell one old code page from another, so nothing is guessed from them. A file
that is not Unicode and does not name its encoding is taken for Windows-1252, and the user is told.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..errors import FormatError, printable

_ASSUMED = ("cp1252", "latin-1")  # the second has a character for the five bytes that the first lacks
_ASSUMPTION = "is not UTF-8, so it was read as Windows-1252"
_ADVICE = "name its encoding with encoding= or --encoding, such as cp1250, gbk or shift_jis"


class Decoded(NamedTuple):
    """The text of a file, with every line ending in a line feed."""

    text: str
    is_assumed: bool  #: neither the file nor the user said what the encoding is

    def warn_of(self, path: object, names: Iterable[str]) -> bool:
        """Warn if any of the names that were read rests on the assumption. Returns whether one does."""
        name = next((name for name in names if not name.isascii()), None) if self.is_assumed else None
        if name is not None:
            message = f"{path} {_ASSUMPTION}; if {name[:40]!r} is garbled, {_ADVICE}"
            warnings.warn(printable(message), UnicodeWarning, stacklevel=4)
        return name is not None

    @contextmanager
    def advising(self) -> Iterator[None]:
        """Mention the assumption in an error, since half of a Japanese character can pass for a brace."""
        try:
            yield
        except FormatError as error:
            if not self.is_assumed or "\0" in self.text:
                raise
            raise FormatError(f"{error} (the file {_ASSUMPTION}; if that is wrong, {_ADVICE})") from None


def decoded(data: bytes, encoding: str | None = None) -> Decoded:
    """The text in ``encoding`` or, if that is None, in the one that the file shows or declares."""
    if encoding is not None or data.isascii():  # the import below costs more than most files
        text = _exactly(data, "ascii" if encoding is None else encoding)
        is_assumed = False
    else:
        from bs4.dammit import EncodingDetector, UnicodeDammit

        declared = EncodingDetector.find_declared_encoding(data) or "utf-8"
        found = UnicodeDammit(data, user_encodings=["utf-8", declared, *_ASSUMED])
        text = found.unicode_markup or ""
        is_assumed = found.original_encoding in _ASSUMED and found.original_encoding != declared
    return Decoded(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, is_assumed)


def _exactly(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise FormatError(f"it is not in the encoding {encoding}: {error}") from None
    except (LookupError, TypeError, ValueError):
        raise FormatError(f"there is no encoding {encoding!r}; some are cp1250, gbk and shift_jis") from None
