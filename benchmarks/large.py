"""All exact marginals of large problems, planning included, beside cotengra with KaHyPar.

cotengra searches for an order of contraction and then gives ln Z alone. All marginals would cost it about
three contractions, so it is charged for its search and for three times the one contraction that is run.
"""

import math
import os
import resource
from itertools import combinations
from pathlib import Path

import numpy as np
from common import clock, in_own_process, one_core

import pearlnet as pn

SEARCH_SECONDS = 5
PEER_SECONDS, OUR_SECONDS = 45, 90
BYTES = 8 * 2**30
MOST_OPERATIONS = 1e11  # more would not be done within the peer's time
AGAIN_UNDER = 20  # seconds; a problem that takes longer on one core is not run again on all


def our_marginals(net, threads, pipe):
    began = clock()
    try:
        result = pn.infer(net, threads=threads, max_memory=BYTES)
    except pn.TooLarge:
        pipe.send(None)
        return
    for name in net:
        np.asarray(result[name])
    pipe.send((clock() - began, result.log_evidence))


def peer_contraction(net, pipe):
    """Sends the seconds of the search and of the contraction, and ln Z; or why it has none."""
    import cotengra
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    resource.setrlimit(resource.RLIMIT_AS, (2 * BYTES, 2 * BYTES))
    index = {name: cotengra.get_symbol(i) for i, name in enumerate(net)}
    sizes = {index[name]: len(net[name].states) for name in net}
    parts = [(factor.variables, factor.table) for factor in net.factors.values()]
    parts += [((*v.parents, v.name), v.table()) for v in net.variables.values() if v.cpt is not None]
    scopes = [[index[name] for name in scope] for scope, _ in parts]
    tables = [table for _, table in parts]

    began = clock()
    optimizer = cotengra.HyperOptimizer(
        methods=["kahypar", "greedy"],
        minimize="combo",
        reconf_opts={},
        max_time=SEARCH_SECONDS,
        parallel=False,
    )
    tree = optimizer.search(scopes, (), sizes)
    searched = clock()
    if 8 * tree.peak_size() > BYTES or tree.total_flops() > MOST_OPERATIONS:
        pipe.send(f"found no order that fits ({tree.total_flops():.2g} operations)")
        return
    try:
        mantissa, exponent = tree.contract(tables, strip_exponent=True)
    except MemoryError:
        pipe.send("ran out of memory")
        return
    pipe.send((searched - began, clock() - searched, math.log(mantissa) + exponent * math.log(10)))


def warm_up() -> None:
    """Import the peer and compile our kernels once, before the forks."""
    import cotengra.parallel
    import kahypar  # noqa: F401

    cotengra.parallel.set_parallel_backend("loky")  # after which a fork starts no workers of its own
    pn.infer(pn.generators.grid(19))
    dense = pn.Network()  # one clique that is large enough to be shared among threads
    dense.add_variables(range(26), ["off", "on"])
    dense.add_factors(combinations(range(26), 2), [[2, 1], [1, 2]])
    pn.infer(dense)


def compare(name: str, net: pn.Network) -> dict | None:
    with one_core():
        ours = in_own_process(our_marginals, net, 1, limit=OUR_SECONDS)
        peer = in_own_process(peer_contraction, net, limit=PEER_SECONDS)
    if ours is None:
        rival = "did" if isinstance(peer, tuple) else "gave none either"
        print(f"{name}: pearlnet gave no answer in {OUR_SECONDS} s, and cotengra {rival}")
        return None
    seconds, log_z = ours
    shared = in_own_process(our_marginals, net, None, limit=OUR_SECONDS) if seconds < AGAIN_UNDER else None
    if shared and shared[1] != log_z:
        raise SystemExit(f"{name}: ln Z depends on the number of threads")
    if not isinstance(peer, tuple):
        on_all = f" ({shared[0]:.3g} s on all cores)" if shared else ""
        excuse = peer or f"gave no answer in {PEER_SECONDS} s"
        print(f"{name}: ln Z = {log_z:.9f} in {seconds:.3g} s{on_all}; cotengra {excuse}")
        return None
    search, contraction, peer_log_z = peer
    if not math.isclose(log_z, peer_log_z, rel_tol=1e-9):
        raise SystemExit(f"{name}: ln Z is {log_z} here and {peer_log_z} for the peer")
    return {
        "network": name,
        "ours": seconds,
        "on all cores": shared[0] if shared else None,
        "search": search,
        "contraction": contraction,
        "peer": search + 3 * contraction,
    }


def measure(only=None) -> list[dict]:
    if "PEARLNET_NETWORKS" not in os.environ:
        raise SystemExit("set PEARLNET_NETWORKS to a folder that holds more/uai-large/*.uai.gz")
    warm_up()
    rows = []
    for path in sorted(Path(os.environ["PEARLNET_NETWORKS"], "more", "uai-large").glob("*.uai.gz")):
        name = path.name.partition(".")[0]
        if (not only or name in only) and (row := compare(name, pn.load(path))):
            rows.append(row)
    return rows
