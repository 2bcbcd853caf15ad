"""Every other feature, through Python and the command line, at a usual size and at ten times that.

The job is ten times as large, so growth should be near 10, plus what outgrowing the cache costs.
"""

import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import best_time
from feature_calls import GROUPS, Inputs

SIZE = 1000  # variables, usually


def commands(given: Inputs) -> dict[str, str]:
    """By a name that is the same for every size: the arguments of a command."""
    first = given.first
    last = given.last
    state = given.ladder[last].states[0]
    fixed = [
        "info ladder.bif",
        "convert ladder.bif converted.xdsl",
        "run ladder.bif",
        "run ladder.bif --compiled --json",
        "run ladder.bif --method loopy",
        "run ladder.bif --compiled --method loopy --rule tree-reweighted",
        "run tree.bif --log --loss 0.3",
        "run qmr.xdsl --cases cases.csv -o beliefs.csv",
        "mpe ladder.bif",
        "fit small.bif incomplete.csv --max-rounds 5 -o fitted.bif",
        "replay log.jsonl",
        "replay records.jsonl",
        "draw drawn.bif drawn.svg",
        "steps junction-tree ladder.bif",
        "split tree.bif nodes",
    ]
    return {command: command for command in fixed} | {
        "run ladder.bif --set … -q …": f"run ladder.bif --set {first}=0.3,0.7 -q {last}",
        "run ladder.bif --do … --family …": f"run ladder.bif --do {last}={state} --family {first}",
        "sample ladder.bif -e … -n 100": f"sample ladder.bif -e {last}={state} -n 100",
        "bench pyramid --seeds …": f"bench pyramid --seeds {given.size // 100}",
    }


def command_time(arguments: str, folder: Path) -> float:
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "pearlnet", *arguments.split()], cwd=folder, capture_output=True
    )
    if done.returncode not in (0, 3):  # 3: it ran, but did not settle
        raise SystemExit(f"pearlnet {arguments}: {done.stderr.decode()}")
    return time.perf_counter() - began


def measure() -> list[dict]:
    times: dict[str, list[float]] = {}
    for size in (SIZE, 10 * SIZE):
        with tempfile.TemporaryDirectory() as folder:
            given = Inputs(size, Path(folder))
            for group in GROUPS:
                for feature, call in group(given).items():
                    seconds, _ = best_time(call, budget=0.05, patience=math.inf)  # three calls at either size
                    times.setdefault(feature, []).append(seconds)
            for name, arguments in commands(given).items():
                times.setdefault(f"`pearlnet {name}`", []).append(command_time(arguments, given.folder))
    return [{"feature": name, "usual": a, "ten times": b, "growth": b / a} for name, (a, b) in times.items()]
