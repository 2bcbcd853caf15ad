"""The cost of running a junction tree in a quarter of its memory, at two sizes, through each interface."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from common import best_time, check_agreement

import pearlnet as pn

SIDES = (16, 19)  # of a grid; the larger tree has about ten times the entries


def on_the_command_line(net: pn.Network, max_memory: float | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pn.save(net, path := Path(folder, "grid.bif"))
        limit = ["--max-memory", str(max_memory)] if max_memory else []
        command = [sys.executable, "-m", "pearlnet", "run", path, "--compiled", *limit]
        subprocess.run(command, check=True, capture_output=True)


def seconds(job, net: pn.Network, max_memory: float | None) -> float:
    if job is not on_the_command_line:
        return best_time(partial(job, net, max_memory=max_memory), budget=0.05)[0]
    began = time.perf_counter()
    job(net, max_memory)
    return time.perf_counter() - began


def measure() -> list[dict]:
    jobs = {
        "infer": pn.infer,
        "most_probable": pn.most_probable,
        "infer_many, 2 cases": lambda net, **options: pn.Engine(net, **options).infer_many([{}] * 2),
        "pearlnet run": on_the_command_line,
    }
    rows = []
    for side in SIDES:
        net = pn.generators.grid(side)
        whole = pn.infer(net)
        limit = 2.0 * whole.graph.cells  # a cell takes 8 bytes
        parts = pn.infer(net, max_memory=limit)
        check_agreement(net.name, [whole.array(list(net))], [parts.array(list(net))], 1e-12)
        for name, job in jobs.items():
            ours = seconds(job, net, limit)
            slowing = ours / seconds(job, net, None)
            rows.append({"job": name, "side": side, "ours": ours, "over the whole tree's time": slowing})
    return rows
