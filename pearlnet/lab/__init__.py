"""The convergence laboratory: error measures, a convergence certificate, and sweeps over settings."""

from .certificate import Certificate, mooij_kappen
from .measures import Errors, compare, hellinger, total_variation
from .sweep import Sweep, read_sweep
from .sweeping import bench

__all__ = [
    "Certificate",
    "Errors",
    "Sweep",
    "bench",
    "compare",
    "hellinger",
    "mooij_kappen",
    "read_sweep",
    "total_variation",
]
