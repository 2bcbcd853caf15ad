"""How much a file may ask for. Each limit is far above any published network."""

import math
from collections.abc import Sequence

from ..errors import FormatError, TooLarge

MAX_BYTES = 2**28  # of one file, unpacked
MAX_ENTRIES = 2**25  # in all the tables together: a few bytes of text can declare a table of any size
MAX_AXES = 60  # of one table; numpy allows 64
MAX_STATES = 2**16  # of a variable that a file declares by its size alone
MAX_TAGS = 2**23  # in an XML file
MAX_DEPTH = 100  # of nested XML elements


def check_states(variable: int, count: int) -> None:
    """Refuse the size that a file declares for a numbered variable, if it is zero or past the limit."""
    if count == 0:
        raise FormatError(f"variable {variable} has no states")
    if count > MAX_STATES:
        raise TooLarge(f"variable {variable} has more than the limit of {MAX_STATES:,} states")


class Allowance:
    """Counts the table entries that a file declares, before any is allocated."""

    def __init__(self) -> None:
        self._left = MAX_ENTRIES

    def take(self, owner: str, shape: Sequence[int]) -> None:
        """Count one table, or refuse it."""
        if len(shape) > MAX_AXES:
            raise TooLarge(f"{owner}: a table over {len(shape)} variables is past the limit of {MAX_AXES}")
        self._left -= math.prod(shape)
        if self._left < 0:
            raise TooLarge(f"{owner}: its table takes the file past the limit of {MAX_ENTRIES:,} entries")
