"""The public name of ``library.generators``."""

from .library.generators import *  # noqa: F403
from .library.generators import __all__ as __all__
