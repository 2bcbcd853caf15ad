"""What the benchmarks share: the public networks, a timer, and the peers' copies of a network."""

import json
import multiprocessing
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import pearlnet as pn

#: Set PEARLNET_BENCH_CLOCK=cpu to count processor time, for tuning on a busy machine.
clock = time.process_time if os.environ.get("PEARLNET_BENCH_CLOCK") == "cpu" else time.perf_counter


def bnlearn(only: list[str] | None = None) -> Iterator[tuple[str, pn.Network, list[dict]]]:
    """Each bnlearn network with its answered cases: no evidence, and then sampled leaves."""
    if "PEARLNET_NETWORKS" not in os.environ:
        raise SystemExit("set PEARLNET_NETWORKS to a folder that holds bnlearn/*.bif.gz and their answers")
    for path in sorted(Path(os.environ["PEARLNET_NETWORKS"], "bnlearn").glob("*.bif.gz")):
        name = path.name.partition(".")[0]
        if not only or name in only:
            yield name, pn.load(path), json.loads(path.with_name(path.name + ".answers.json").read_text())


def best_time(
    action: Callable,
    prepare: Callable | None = None,
    *,
    budget: float = 0.4,
    patience: float = 10,
    warm_up: bool = True,
):
    """The least time of as many calls as fit the budget, and the last outcome.

    There are at least three calls, unless they take ``patience`` times the budget. ``prepare`` makes each
    call's argument, and is not timed.
    """
    if warm_up:
        action(*([prepare()] if prepare else []))
    times, began = [], clock()
    while not times or clock() - began < (budget if len(times) >= 3 else patience * budget):
        arguments = [prepare()] if prepare else []
        start = clock()
        outcome = action(*arguments)
        times.append(clock() - start)
    return min(times), outcome


def peak_megabytes() -> float:
    """Of this process alone. ``getrusage`` would count the peak of the process that started it too."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def in_own_process(job: Callable, *arguments, limit: float):
    """What ``job(*arguments, pipe)`` sends from a forked process, or None after ``limit`` seconds."""
    here, there = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=job, args=(*arguments, there))
    process.start()
    outcome = here.recv() if here.poll(limit) else None
    process.kill()
    process.join()
    return outcome


@contextmanager
def one_core() -> Iterator[None]:
    """Confine this process, and those it starts, to one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def rebuilt(net: pn.Network) -> pn.Network:
    """A new network with the same contents, on which nothing has been planned."""
    copy = pn.Network(net.name)
    for variable in net.variables.values():
        copy.add(variable.name, variable.states, variable.parents, variable.table())
    return copy


def sampled_leaves(net: pn.Network, cases: int = 1, seed: int = 0) -> list[dict[str, str]]:
    """Cases that observe every leaf, drawn from the network."""
    parents = {parent for variable in net.variables.values() for parent in variable.parents}
    leaves = [name for name in net if name not in parents]
    return [{name: case[name] for name in leaves} for case in pn.sample(net, cases, seed=seed)]


def to_pyagrum(net: pn.Network):
    """The same network in pyAgrum, built in memory, with node ids in the same order."""
    import pyagrum as gum

    gum.setNumberOfThreads(1)
    peer = gum.BayesNet()
    for variable in net.variables.values():
        peer.add(gum.LabelizedVariable(variable.name, "", [f"s{i}" for i in range(len(variable.states))]))
        for parent in reversed(variable.parents):
            peer.addArc(parent, variable.name)
        peer.cpt(variable.name).fillWith(variable.table().ravel().tolist())
    return peer


def positions(net: pn.Network, evidence: dict[str, str]) -> dict[str, int]:
    """Evidence as the peers take it."""
    return {name: net[name].index(state) for name, state in evidence.items()}


def check_agreement(name: str, ours, theirs, tolerance: float) -> float:
    """The largest difference between two lists of beliefs; stops the run if it is too large."""
    worst = float(np.abs(np.concatenate(ours, axis=None) - np.concatenate(theirs, axis=None)).max())
    if not worst <= tolerance:
        raise SystemExit(f"{name}: the answers differ by {worst:.3g}")
    return worst
