"""Whole processes, timed as a user meets them: the first time on a machine, and beside pyAgrum.

Every process starts with an empty compiler cache, and with Python's bytecode cached, as an install has it.
"""

import gzip
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from common import check_agreement, clock

PEARLNET = Path(sys.executable).with_name("pearlnet")
NETWORKS = [
    "asia",
    "hailfinder",
    "alarm",
    "insurance",
    "hepar2",
    "win95pts",
    "andes",
    "pigs",
    "pathfinder",
    "munin",
]
REPEATS = 3

LOAD = "import sys, pearlnet as pn; net = pn.load(sys.argv[1]); "
MARGINALS = LOAD + "result = pn.infer(net); [result[name] for name in result]"
PYAGRUM = """
import sys, pyagrum
net = pyagrum.loadBN(sys.argv[1])
engine = pyagrum.LazyPropagation(net)
engine.setNumberOfThreads(1)
engine.makeInference()
beliefs = {name: engine.posterior(name) for name in net.names()}
"""
PRINTING = "import json; print(json.dumps({name: belief.tolist() for name, belief in beliefs.items()}))"

#: A job for each family of kernels, with a size that is best interpreted and one that is best compiled.
FAMILIES = {
    "loopy rounds": ("pn.infer(net, method='loopy', tol=0, max_rounds={})", 50, 5000),
    "rounds of tasks": ("pn.propagate(net, method='loopy', tol=0, max_rounds={}, log=False)", 50, None),
    "Gibbs sweeps": ("pn.infer(net, method='gibbs', samples={})", 4, 1000),
    "cases in a batch": ("pn.Engine(net).infer_many(pn.sample(net, {}))", 15, None),
    "entries in a join graph": ("pn.infer(net, method='join-graph', max_table={})", 32, None),
    "cases to fit": (
        "pn.fit(net, [dict(list(c.items())[::2]) for c in pn.sample(net, {})], max_rounds=3)",
        4,
        None,
    ),
}


class Machine:
    """Runs commands, each as if pearlnet had just been installed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        unset = ("PYTHONDONTWRITEBYTECODE", "PEARLNET_COMPILE")
        self.environment = {name: value for name, value in os.environ.items() if name not in unset}
        self.environment["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")

    def unpacked(self, name: str) -> Path:
        """A bnlearn network as a plain file, since pyAgrum reads no gzip."""
        packed = Path(os.environ["PEARLNET_NETWORKS"], "bnlearn", f"{name}.bif.gz")
        path = self.folder / f"{name}.bif"
        path.write_bytes(gzip.decompress(packed.read_bytes()))
        return path

    def output(self, command: list, mode: str = "", limit: float | None = None) -> bytes:
        settings = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=self.folder), "PEARLNET_COMPILE": mode}
        environment = self.environment | settings
        return subprocess.run(command, check=True, capture_output=True, env=environment, timeout=limit).stdout

    def time(self, command: list, mode: str = "", limit: float | None = None) -> float:
        """It is infinite if the command outlasts the limit."""
        with suppress(subprocess.TimeoutExpired):
            began = _children_clock()
            self.output(command, mode, limit)
            return _children_clock() - began
        return math.inf

    def side_by_side(self, ours: list, peer: list, peer_mode: str = "") -> dict:
        times = [(self.time(ours), self.time(peer, peer_mode)) for _ in range(REPEATS)]
        return dict(zip(["ours", "peer"], map(min, zip(*times, strict=True)), strict=True))


def _children_clock() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime if clock is time.process_time else time.perf_counter()


def python(code: str, *arguments: object) -> list:
    return [sys.executable, "-c", code, *arguments]


def all_marginals(path: Path) -> list:
    return [PEARLNET, "run", path, "--compiled", "--json"]


def fresh(machine: Machine, name: str) -> list[dict]:
    """Import, load and all marginals. The peer is pyAgrum, which prints where we do."""
    path = machine.unpacked(name)
    printing = python(PYAGRUM + PRINTING, path)
    ours = json.loads(machine.output(all_marginals(path)))["beliefs"]
    theirs = json.loads(machine.output(printing))
    check_agreement(name, [list(ours[v].values()) for v in ours], [theirs[v] for v in ours], 1e-5)
    pairs = {
        "fresh, in Python": (python(MARGINALS, path), python(PYAGRUM, path)),
        "fresh, on the command line": (all_marginals(path), printing),
    }
    return [{"job": job, "network": name, **machine.side_by_side(*pair)} for job, pair in pairs.items()]


def first_time(machine: Machine, job: str, what: str, command: list, *, is_long: bool = False) -> dict:
    """The peer is the quicker of always interpreting and always compiling. The slower is cut short."""
    if is_long:
        times = {"ours": machine.time(command), "peer": machine.time(command, "always")}
    else:
        times = machine.side_by_side(command, command, "never")
    times["peer"] = min(times["peer"], machine.time(command, "never" if is_long else "always", times["peer"]))
    return {"job": job, "network": what, **times}


def first_times(machine: Machine) -> list[dict]:
    rows = []
    for name in ("andes", "pigs", "pathfinder"):
        path = machine.unpacked(name)
        rows.append(first_time(machine, "first time, in Python", name, python(MARGINALS, path)))
        rows.append(first_time(machine, "first time, on the command line", name, all_marginals(path)))
    path = machine.unpacked("andes")
    for what, (code, *sizes) in FAMILIES.items():
        for size in filter(None, sizes):
            command = python(LOAD + code.format(size), path)
            label = f"andes, {size:,} {what}"
            rows.append(
                first_time(machine, "first time, other jobs", label, command, is_long=size != sizes[0])
            )
    return rows


def measure() -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder))
        flu = [PEARLNET, "run", "flu", "-e", "Temp=high"]
        machine.output(flu)  # to cache the bytecode
        machine.output(python("import pearlnet.numerics.compiler as compiler; compiler.start()"))
        rows = [row for name in NETWORKS for row in fresh(machine, name)] + first_times(machine)
        bare = machine.side_by_side(flu, python("import numpy, trio"))
        rows.append({"job": "pearlnet run, beside importing numpy and trio", "network": "flu", **bare})
    return sorted(rows, key=lambda row: row["job"])
