"""``net.nodes()``: every message-passing method on lone nodes, clusters included."""

import random

import msgspec
import numpy as np
import pytest
from lone_runs import drive
from oracle import YN, add, enumerate_beliefs, public_cases, random_evidence, random_network

import pearlnet as pn


def shipped(net, **options):
    return {name: pn.Node.from_bytes(node.to_bytes()) for name, node in net.nodes(**options).items()}


def observe(nodes, evidence):
    homes = {variable: node for node in nodes.values() for variable in node.variables}
    return [m for name, seen in evidence.items() for m in homes[name].observe(seen, variable=name)]


def start(nodes):
    return [message for node in nodes.values() for message in node.start()]


def assert_believe(nodes, expected, tolerance=1e-12):
    held = [variable for node in nodes.values() for variable in node.variables]
    assert sorted(held) == sorted(expected)
    for node in nodes.values():
        for name, belief in node.beliefs.items():
            np.testing.assert_allclose(np.asarray(belief), np.asarray(expected[name]), rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(25))
def test_the_default_is_exact_in_any_order_across_saves_and_a_restart(seed):
    net, rng = random_network(seed, factors=True), random.Random(seed)
    options = rng.choice([{}, {"method": "junction-tree"}, {"method": "join-graph"}])
    nodes, evidence = shipped(net, **options), random_evidence(net, seed)
    drive(nodes, observe(nodes, evidence) + start(nodes), rng=rng)
    assert_believe(nodes, enumerate_beliefs(net, evidence)[0])

    name = rng.choice(list(nodes))
    nodes[name] = net.nodes(**options)[name]
    evidence = {
        variable: seen for variable, seen in evidence.items() if variable not in nodes[name].variables
    }
    again = [message for other in nodes[name].neighbours for message in nodes[other].resend(name)]
    drive(nodes, nodes[name].restart(1) + again, rng=rng)
    assert_believe(nodes, enumerate_beliefs(net, evidence)[0])


def test_a_polytree_keeps_pearls_nodes():
    net = pn.examples.flu()
    assert [node.to_bytes() for node in net.nodes().values()] == [net.node(name).to_bytes() for name in net]


def test_alarm_is_exact_and_each_table_is_in_one_cluster():
    net, _ = public_cases("alarm")
    nodes = shipped(net)
    drive(nodes, observe(nodes, {"BP": "LOW"}) + start(nodes))
    beliefs = {name: belief for node in nodes.values() for name, belief in node.beliefs.items()}
    assert beliefs["HYPOVOLEMIA"]["TRUE"] == pytest.approx(0.267335, abs=1e-6)
    assert sum(node.vertex.table.size for node in nodes.values()) == sum(net[v].table().size for v in net)


def test_a_join_graph_with_loops_reaches_the_compiled_fixed_point():
    net, options = pn.generators.grid(5), {"method": "join-graph", "max_table": 8, "tol": 1e-11}
    nodes, evidence = shipped(net, damping=0.2, **options), {"X4_4": net["X4_4"].states[0]}
    assert {node.method for node in nodes.values()} == {"loopy"}
    drive(nodes, observe(nodes, evidence) + start(nodes))
    assert_believe(nodes, pn.Engine(net, **options).infer(evidence), 1e-8)


def test_large_gates_and_variables_of_a_single_state():
    net = pn.Network()
    net.add("Sure", ["so"], cpt=[1])
    net.add("Root", YN, ["Sure"], [[0.3, 0.7]])
    causes = [f"C{i}" for i in range(8)]
    for cause in causes:
        add(net, cause, ["Root"], 0.4, 0.1)
    net.add("Gate", YN, causes, pn.NoisyOr(dict.fromkeys(causes, 0.3), leak=0.01))
    nodes, evidence = shipped(net), {"Gate": YN[0], "Sure": "so"}
    drive(nodes, observe(nodes, evidence) + start(nodes))
    assert_believe(nodes, enumerate_beliefs(net, evidence)[0])


@pytest.mark.parametrize("method", ["junction-tree", "loopy"])
def test_a_saved_node_keeps_a_new_table_a_forgotten_neighbour_and_its_labels(method):
    net = pn.examples.flu()
    nodes = shipped(net, method=method)
    drive(nodes, observe(nodes, {"Temp": "high"}) + start(nodes))
    holder = next(node for node in nodes.values() for own in node.families if own.name == "Myalgia")
    messages = holder.set_table({"yes": [0.5, 0.5], "no": [0.5, 0.5]}, variable="Myalgia")
    messages += observe(nodes, {"Myalgia": "yes"})  # which now says nothing
    nodes[holder.name] = pn.Node.from_bytes(holder.to_bytes())
    drive(nodes, messages)
    flu = next(node for node in nodes.values() if "Flu" in node.variables)
    assert flu.beliefs["Flu"]["yes"] == pytest.approx(0.655768, abs=1e-6)

    for neighbour in flu.neighbours:
        flu.forget(neighbour)
    copy = pn.Node.from_bytes(flu.to_bytes())
    assert copy.settings == flu.settings
    assert all(port.is_forgotten for port in copy.mailbox.in_order)
    copy.receive([message for name in copy.neighbours for message in nodes[name].resend(copy.name)])
    assert copy.beliefs["Flu"]["yes"] == pytest.approx(0.655768, abs=1e-6)


def test_a_damaged_cluster_is_rejected_or_works():
    """Interpreted kernels check their bounds, so a spec that pointed outside its arrays would raise."""
    rng, outcomes = random.Random(0), set()
    saves = [
        node.to_bytes() for node in random_network(3, factors=True).nodes(method="junction-tree").values()
    ]
    for _ in range(1500):
        *rest, cluster = msgspec.msgpack.decode(rng.choice(saves))
        shape = bytearray(msgspec.msgpack.encode(cluster))
        shape[rng.randrange(len(shape))] = rng.choice([0, 1, 2, 3, rng.randrange(256)])
        try:
            node = pn.Node.from_bytes(msgspec.msgpack.encode([*rest, msgspec.Raw(bytes(shape))]))
        except pn.MessageError:
            outcomes.add("rejected")
            continue
        outcomes.add("accepted")
        assert all(sum(belief.values()) == pytest.approx(1) for belief in node.beliefs.values())
    assert outcomes == {"accepted", "rejected"}


def test_a_short_description_cannot_ask_for_all_memory():
    *rest, _ = msgspec.msgpack.decode(next(iter(pn.examples.oscillator().nodes().values())).to_bytes())
    huge = [[[f"V{i}", YN] for i in range(40)], [], [], [["Other", list(range(40))]], []]
    with pytest.raises(pn.MessageError, match="too large"):
        pn.Node.from_bytes(msgspec.msgpack.encode([*rest, huge]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "gibbs"}, "one of auto, pearl"),
        ({"method": "pearl"}, "a loop through"),
        ({"damping": 0.5}, "cannot use damping"),
        ({"schedule": "random"}, "no option 'schedule'"),
    ],
)
def test_what_nodes_refuses(options, words):
    with pytest.raises(pn.OptionError, match=words):
        pn.examples.oscillator().nodes(**options)
