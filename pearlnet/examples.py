"""The public name of ``library.examples``."""

from .library.examples import *  # noqa: F403
from .library.examples import __all__ as __all__
