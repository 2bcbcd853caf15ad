"""Limits that have no peer: threads, the log, live evidence, and very large networks."""

import json
import subprocess
import sys

from common import best_time, bnlearn, clock, one_core, peak_megabytes, sampled_leaves

import pearlnet as pn


def row(what: str, value: float, unit: str) -> dict:
    return {"what": what, "value": value, "unit": unit}


def threads() -> list[dict]:
    def speed_up(what, net, action, **options):
        one, two = (pn.Engine(net, threads=count, **options) for count in (1, 2))
        return row(
            f"two threads: {what}",
            best_time(lambda: action(one), budget=2)[0] / best_time(lambda: action(two), budget=2)[0],
            "x",
        )

    rows = []
    for size in (200, 500):
        net = pn.generators.grid(size)
        options = {"method": "loopy", "schedule": "synchronous", "tol": 0, "max_rounds": 200}
        rows.append(speed_up(f"200 rounds on a {size}×{size} grid", net, pn.Engine.infer, **options))
    for name, net, _ in bnlearn(["alarm", "insurance", "hailfinder"]):
        cases = sampled_leaves(net, 20_000)
        rows.append(
            speed_up(f"20,000 cases of {name}", net, lambda engine, cases=cases: engine.infer_many(cases))
        )
    return rows


def logging() -> list[dict]:
    def cost(what, net, **options):
        on, off = (
            best_time(lambda log=log: pn.propagate(net, log=log, **options), budget=2)[0]
            for log in (True, False)
        )
        return row(f"keeping the log: {what}", 100 * (on / off - 1), "%")

    return [
        cost("a polytree of 10,000", pn.generators.polytree(10_000)),
        cost("50 rounds on a 20×20 grid", pn.generators.grid(20), method="loopy", tol=0, max_rounds=50),
    ]


def live() -> list[dict]:
    """Observing a leaf whose parent is already observed changes the same few messages at any size."""
    rows = []
    for size in (1000, 100_000):
        net = pn.generators.chain(size)
        *_, parent, leaf = net
        sim = pn.open_blocking_simulation(net, {parent: net[parent].states[0]}, log=False)
        sim.settle()

        def change(sim=sim, leaf=net[leaf]):
            for state in leaf.states:
                sim.observe(leaf.name, state)
                sim.settle()[leaf.name]

        rows.append(row(f"a live observation in a chain of {size:,}", best_time(change)[0] / 2 * 1e3, "ms"))
    return rows


def large() -> list[dict]:
    rows = []
    for run, sizes in (("propagate", (10_000, 100_000)), ("infer", (100_000, 1_000_000))):
        for size in sizes:
            seconds, peak = json.loads(subprocess.check_output([sys.executable, __file__, run, str(size)]))
            rows += [
                row(f"{run} on a polytree of {size:,}", seconds, "s"),
                row("its peak memory", peak, "MB"),
            ]
    return rows


def measure() -> list[dict]:
    with one_core():
        rows = [*logging(), *live(), *large()]
    return rows + threads()


if __name__ == "__main__":  # one large run, in a process of its own so that its memory can be read
    run, net = getattr(pn, sys.argv[1]), pn.generators.polytree(int(sys.argv[2]))
    pn.use_compiler()
    run(pn.examples.flu())
    began = clock()
    run(net, {name: net[name].states[0] for name in list(net)[::10]})
    print([clock() - began, peak_megabytes()])
