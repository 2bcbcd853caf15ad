"""The check on the counts that users give to tables, worked steps and sweeps."""

from numbers import Integral

from ..errors import OptionError


def check_whole(name: str, value: object, least: int, *, or_none: bool = False) -> None:
    if (value is None and or_none) or (isinstance(value, Integral) and int(value) >= least):
        return
    alternative = ", or None" if or_none else ""
    raise OptionError(f"{name} must be a whole number from {least}{alternative}, not {value!r}")
