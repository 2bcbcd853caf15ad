"""Lone nodes whose evidence, tables and neighbours change."""

import copy
from collections import deque

import numpy as np
import pytest
import trio
from oracle import YN, enumerate_beliefs, random_network
from recorded_runs import random_table, rebuilt
from tracking_networks import COPY, NOISY, leaning, ring

import pearlnet as pn


def started(net, **options):
    nodes = {name: copy.deepcopy(net.node(name, **options)) for name in [*net, *net.factors]}
    return nodes, [message for node in nodes.values() for message in node.start()]


def carry(nodes, messages):
    """Deliver over the wire until all is quiet, and count. Messages for a missing node are lost."""
    queue = deque(messages)
    count = 0
    while queue or any(node.pending for node in nodes.values()):
        while queue:
            message = pn.Message.from_bytes(queue.popleft().to_bytes())
            count += 1
            if message.receiver in nodes:
                queue += nodes[message.receiver].receive(message)
        queue += [message for node in nodes.values() if node.pending for message in node.tick()]
    return count


def test_a_nudge_costs_under_a_tenth_of_a_cold_start():
    net = pn.generators.spin_glass(10, coupling=1.5)
    nodes, first = started(net, method="loopy")
    cold = carry(nodes, first + nodes["X5_5"].observe(pn.Likelihood({"0": 0.61, "1": 0.39})))
    nudged = pn.Likelihood({"0": 0.6101, "1": 0.3899})
    assert 0 < carry(nodes, nodes["X5_5"].observe(nudged)) < cold / 10
    for name, belief in pn.infer(net, {"X5_5": nudged}, method="loopy").items():
        np.testing.assert_allclose(nodes[name].belief, belief, rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_tables_gates_and_factors_replace_each_other(seed):
    net = random_network(seed, loops=False, factors=True)
    nodes, first = started(net)
    carry(nodes, first)
    for change, name in enumerate(2 * [*nodes]):
        table = random_table(net, name, seed + change, zeros=0.2)
        net = rebuilt(net, {name: table})
        carry(nodes, nodes[name].set_table(table))
        nodes[name] = copy.deepcopy(nodes[name])
        for each, belief in enumerate_beliefs(net)[0].items():
            np.testing.assert_allclose(nodes[each].belief, belief, rtol=0, atol=1e-12)


def test_a_table_by_labelled_rows_and_one_that_is_refused():
    wet = pn.examples.rain().node("Wet")
    wet.set_table({"no": [0.3, 0.7], "yes": [0.6, 0.4]})
    with pytest.raises(pn.ModelError, match="needs shape"):
        wet.set_table([[0.5, 0.5]] * 3)
    assert wet.cpt.tolist() == [[0.6, 0.4], [0.3, 0.7]]
    wet.families = ()  # as after opening a node that was saved in format 1
    with pytest.raises(pn.ModelError, match="as an array"):
        wet.set_table({"no": [0.3, 0.7], "yes": [0.6, 0.4]})
    wet.set_table([[0.1, 0.9], [0.2, 0.8]])
    assert wet.cpt.tolist() == [[0.1, 0.9], [0.2, 0.8]]


@pytest.mark.parametrize("zeros_come_later", [False, True])
@pytest.mark.parametrize("first", ["y", leaning(0.9)])
def test_a_loop_of_copies_does_not_cling_to_what_it_was_told(zeros_come_later, first):
    nodes, messages = started(ring(NOISY if zeros_come_later else COPY), method="loopy")
    carry(nodes, messages + nodes["A"].observe(first))
    if zeros_come_later:
        carry(nodes, [message for name in ("AB", "BC", "CA") for message in nodes[name].set_table(COPY)])
    assert nodes["C"].belief["y"] == pytest.approx(1)
    nodes = copy.deepcopy(nodes)
    carry(nodes, nodes["A"].observe(leaning(0.1)))
    assert nodes["C"].belief["n"] == pytest.approx(1)


def test_a_zero_ends_with_the_neighbour_that_sent_it():
    net = ring(COPY, prior=0.3)
    net.add("Sensor", YN, ["A"], COPY)
    nodes, messages = started(net, method="loopy")
    carry(nodes, messages + nodes["Sensor"].observe("y"))
    del nodes["Sensor"]
    carry(nodes, nodes["A"].forget("Sensor"))
    carry(nodes, nodes["B"].observe(leaning(0.4)))
    assert (nodes["C"].belief["n"], nodes["A"].unheard) == (pytest.approx(1), [])


@pytest.mark.parametrize("method", ["pearl", "loopy"])
def test_a_forgotten_neighbour_counts_again_once_it_resends(method):
    nodes, messages = started(pn.examples.rain(), method=method)
    carry(nodes, messages + nodes["Wet"].observe("yes"))
    carry(nodes, nodes["Rain"].forget("Wet"))
    assert nodes["Rain"].belief["yes"] == pytest.approx(0.4)
    carry(nodes, nodes["Wet"].resend())
    assert nodes["Rain"].belief["yes"] == pytest.approx(0.75)
    with pytest.raises(pn.UnknownName, match="did you mean 'Wet'"):
        nodes["Rain"].forget("wet")


async def test_a_served_program_is_told_of_both(nursery, autojump_clock):
    events = []

    async def watching(node, inbox, channels):
        async for event in inbox:
            events.append((event.kind, event.neighbour or (event.table and event.table.name)))
            for message in node.handle(event):
                channels[message.receiver].send_nowait(message)

    flu = pn.examples.flu().node("Flu")
    _, silence = trio.open_memory_channel(0)
    send, sent = trio.open_memory_channel(9)
    await nursery.start(
        lambda task_status: pn.serve(flu, silence, send, program=watching, task_status=task_status)
    )
    flu.set_table([0.3, 0.7])
    flu.forget("Fever")
    message = await sent.receive()
    assert (message.receiver, message.values[0]) == ("Myalgia", pytest.approx(0.3))
    await trio.sleep(1)
    assert events == [("start", None), ("table", "Flu"), ("forget", "Fever")]
