"""Loopy runs that must not stop early, and engines shared between threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import YN, assert_matches_enumeration

import pearlnet as pn


@pytest.mark.parametrize("schedule", ["sequential", "synchronous", "random", "residual", "asynchronous"])
def test_rare_findings_that_matter_only_together(schedule):
    net = pn.Network()
    net.add("A", YN, cpt=[1, 2e-14])
    for name, parent, a, b in [("B", "A", 5e-18, 2e-4), ("C", "A", 2e-20, 0.16), ("D", "B", 5e-19, 7e-19)]:
        net.add(name, YN, [parent], [[1 - a, a], [b, 1 - b]])
    net.add("E", YN, ["A"], [[1, 2e-17], [2e-20, 1]])
    before, after = dict.fromkeys("CDE", YN[0]), {"C": YN[1], "D": YN[1], "E": YN[0]}
    start = pn.infer(net, before, method="loopy")
    result = pn.propagate(net, after, method="loopy", damping=0.5, schedule=schedule, start=start)
    assert result.status == "converged"
    assert_matches_enumeration(result, net, after, 1e-6)


@pytest.mark.parametrize("schedule", ["sequential", "synchronous", "residual"])
def test_threads_may_share_an_engine(schedule):
    net, usual = pn.generators.grid(12), sys.getswitchinterval()
    cases = [{name: "0"} for name in list(net)[:8]]
    pn.use_compiler()
    alone = [pn.infer(net, case, method="loopy", schedule=schedule).readout.beliefs for case in cases]
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(10):
            with ThreadPoolExecutor(8) as pool:
                results = pool.map(pn.Engine(net, method="loopy", schedule=schedule).infer, cases)
                np.testing.assert_array_equal([result.readout.beliefs for result in results], alone)
    finally:
        sys.setswitchinterval(usual)
