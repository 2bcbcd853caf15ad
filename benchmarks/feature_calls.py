"""The calls that features.py times in Python. Each function gives some by name, for one size."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyagrum
import trio
import trio.testing
from common import rebuilt, sampled_leaves, to_pyagrum

import pearlnet as pn

ROUNDS = {"method": "loopy", "tol": 0, "max_rounds": 10}


class Inputs:
    """Networks of ``size`` variables, and a small one with ten cases for each of those, also as files."""

    def __init__(self, size: int, folder: Path) -> None:
        self.size = size
        self.folder = folder
        self.tree = pn.generators.polytree(size)
        self.ladder = pn.generators.grid(size // 2, columns=2)  # a loop at every rung, and cliques of three
        self.drawn = pn.generators.polytree(size // 10)  # since a picture holds only 1,500 nodes
        self.qmr = pn.generators.toy_qmr()
        self.seen = sampled_leaves(self.tree)[0]
        self.cases = sampled_leaves(self.qmr, 10 * size)
        self.first, *_, self.last = self.ladder
        self.small = pn.generators.random_dag(20)
        self.complete = pn.sample(self.small, 10 * size)
        self.incomplete = sampled_leaves(self.small, 10 * size)

        pn.propagate(self.tree, self.seen).log.save(folder / "log.jsonl")
        for name, cases in (("cases", self.cases), ("incomplete", self.incomplete)):
            rows = [cases[0], *map(dict.values, cases)]
            (folder / f"{name}.csv").write_text("\n".join(map(",".join, rows)))
        pn.save(self.qmr, folder / "qmr.xdsl")
        pn.save(self.small, folder / "small.bif")
        pn.save(self.drawn, folder / "drawn.bif")
        pn.save(self.tree, folder / "tree.bif")


def models(given: Inputs) -> dict:
    ladder = given.ladder
    folder = given.folder
    calls = {"build a network": partial(rebuilt, ladder), "build from arrays": partial(_chain, given.size)}
    for suffix in ("bif", "xdsl", "uai"):
        calls[f"write .{suffix}"] = partial(pn.save, ladder, folder / f"ladder.{suffix}")
        calls[f"read .{suffix}"] = partial(pn.load, folder / f"ladder.{suffix}")
    for suffix in ("net", "bifxml"):  # formats that only the peer writes
        pyagrum.saveBN(to_pyagrum(ladder), str(folder / f"ladder.{suffix}"))
        calls[f"read .{suffix}"] = partial(pn.load, folder / f"ladder.{suffix}")
    return calls | {
        "with_table": partial(ladder.with_table, given.first, [0.3, 0.7]),
        "do": partial(ladder.do, {given.last: ladder[given.last].states[0]}),
        "d-separation": partial(pn.d_separated, ladder, given.first, given.last),
    }


def methods(given: Inputs) -> dict:
    tree = given.tree
    ladder = given.ladder
    calls = {}
    for run in (pn.infer, pn.propagate):
        name = run.__name__
        calls[f"{name}: pearl"] = partial(run, tree, given.seen)
        calls[f"{name}: cutset, on a polytree"] = partial(run, tree, given.seen, method="cutset")
        calls[f"{name}: junction tree"] = partial(run, ladder)
        calls[f"{name}: one target"] = partial(run, ladder, targets=[given.last])
        calls[f"{name}: join graph"] = partial(run, ladder, **ROUNDS | {"method": "join-graph"}, max_table=4)
        for schedule in ("sequential", "synchronous", "random", "residual"):
            calls[f"{name}: 10 {schedule} rounds"] = partial(run, ladder, schedule=schedule, **ROUNDS)
        for rule in ("max-product", "tree-reweighted", "mean-field"):
            calls[f"{name}: 10 {rule} rounds"] = partial(run, ladder, rule=rule, **ROUNDS)
    return calls | {
        "infer: 10 accelerated rounds": partial(pn.infer, ladder, accelerate=True, **ROUNDS),
        "infer: elimination": partial(pn.infer, ladder, method="elimination"),
        "infer: 200 Gibbs sweeps": partial(pn.infer, ladder, method="gibbs", samples=200),
        "Mooij-Kappen condition": partial(pn.lab.mooij_kappen, ladder),
    }


def questions(given: Inputs) -> dict:
    ladder = given.ladder
    chain = _chain(given.size)
    weights = np.random.default_rng(0).random((16, given.size, 2))
    frames = pn.Likelihoods(list(chain), weights)
    return {
        "most probable explanation": partial(pn.most_probable, ladder),
        "the same, of two variables": partial(pn.most_probable, ladder, variables=[given.first, given.last]),
        "the same, by 10 loopy rounds": partial(pn.most_probable, ladder, **ROUNDS),
        "every family's belief": lambda: [*map(pn.infer(ladder).family, ladder)],
        "sample 100 cases": partial(pn.sample, ladder, 100),
        "the same, given evidence": partial(pn.sample, given.tree, 100, evidence=given.seen),
        "infer_many, 10 cases a variable": partial(pn.Engine(given.qmr).infer_many, given.cases),
        "infer_many, 16 loopy cases as arrays": partial(pn.Engine(chain, **ROUNDS).infer_many, frames),
        "fit by counting": partial(pn.fit, given.small, given.complete),
        "fit by 5 rounds of EM": partial(pn.fit, given.small, given.incomplete, max_rounds=5, tol=0),
    }


def experiments(given: Inputs) -> dict:
    tree = given.tree
    ladder = given.ladder
    on_tree = partial(pn.propagate, tree, given.seen)
    crash = pn.Crash(next(iter(tree)), at=2, until=20, noticed_after=5)
    records = _recorded(tree, given.folder / "records.jsonl")
    return {
        "propagate: 10 asynchronous rounds": partial(pn.propagate, ladder, schedule="asynchronous", **ROUNDS),
        "propagate: lossy links": partial(on_tree, links=pn.Links(delay=(1, 9), loss=0.3)),
        "propagate: a link model of one's own": partial(on_tree, links=pn.Links(model=_late)),
        "propagate: a crash that is noticed": partial(on_tree, links=pn.Links(script=[crash])),
        "propagate: a program of one's own": partial(on_tree, program=_rounding),
        "propagate: a schedule of one's own": partial(pn.propagate, ladder, schedule=_widest, **ROUNDS),
        "live: a new table, and 10 snapshots": partial(_live, ladder, given.first),
        "ship every lone node": lambda: [pn.Node.from_bytes(tree.node(name).to_bytes()) for name in tree],
        "lone clusters, to the end": partial(_lone, ladder),
        "serve every node, with a record": partial(_recorded, tree, given.folder / "again.records"),
        "merge the records": partial(pn.Log.merge, records),
    }


def views(given: Inputs) -> dict:
    tree = given.tree
    ladder = given.ladder
    folder = given.folder
    run = partial(pn.propagate, tree, given.seen)
    root = next(iter(tree))
    return {
        "run and save the log": lambda: run().log.save(folder / "again.jsonl"),
        "load the log": partial(pn.Log.load, folder / "log.jsonl"),
        "run and explain a belief": lambda: str(run().explain(root)),
        "the same, unnormalised": lambda: str(run().explain(root, normalise=False)),
        "run and write the replay": lambda: run().save_html(folder / "replay.html"),
        "draw a tenth of the variables": partial(given.drawn.save_svg, folder / "drawn.svg"),
        "steps: junction tree": lambda: str(pn.junction_tree(ladder)),
        "steps: cut the loops": lambda: str(pn.cut_loops(ladder)),
        "steps: paths": lambda: str(pn.paths(ladder, given.first, given.last)),
        "steps: Gibbs sweeps": lambda: str(pn.gibbs_sweeps(ladder, sweeps=2)),
        "steps: free parameters": lambda: str(pn.free_parameters(ladder)),
    }


GROUPS = [models, methods, questions, experiments, views]


def _chain(size):
    net = pn.Network()
    names = [f"X{i}" for i in range(size)]
    net.add_variables(names, ["off", "on"])
    net.add_factors(pairwise(names), [[2, 1], [1, 2]])
    return net


def _late(message, time, rng):
    return [rng.randint(1, 9)]


async def _rounding(node, inbox, channels):
    async for event in inbox:
        for message in node.handle(event):
            channels[message.receiver].send_nowait(message.with_values(message.values.round(6)))


def _widest(state):
    while True:
        yield {state.widest[0]}


def _live(net, root):
    with pn.open_blocking_simulation(net, method="loopy", schedule="asynchronous") as simulation:
        simulation.run_until(5)
        simulation.set_table(root, [0.3, 0.7])
        for tick in range(6, 16):
            simulation.run_until(tick)
            simulation.snapshot()


def _lone(net):
    nodes = net.nodes()
    waiting = [message for node in nodes.values() for message in node.start()]
    while waiting:
        message = waiting.pop()
        waiting += nodes[message.receiver].receive(message)


def _recorded(net, path):
    """Serve all the nodes in one process until each has heard from all its neighbours."""
    path.unlink(missing_ok=True)
    nodes = net.nodes()
    mailboxes = {name: trio.open_memory_channel(np.inf) for name in nodes}
    post, posted = trio.open_memory_channel(np.inf)

    async def main():
        async with trio.open_nursery() as nursery:
            for name, node in nodes.items():
                nursery.start_soon(partial(pn.serve, node, mailboxes[name][1], post.clone(), record=path))
            for _ in range(sum(len(node.neighbours) for node in nodes.values())):
                message = await posted.receive()
                mailboxes[message.receiver][0].send_nowait(message)
            await trio.testing.wait_all_tasks_blocked(cushion=0.01)
            nursery.cancel_scope.cancel()

    trio.run(main)
    return path
