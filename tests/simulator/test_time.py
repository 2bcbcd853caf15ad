"""Running to a tick, looking at a run under way, scripted observations, traffic and links of one's own."""

from collections import Counter

import numpy as np
import pytest
from oracle import assert_matches_enumeration

import pearlnet as pn

HIGH = {"Temp": "high"}
SCHEDULES = ["sequential", "synchronous", "random", "residual", "asynchronous"]
RUNS = [{}, {"method": "junction-tree"}, *({"method": "loopy", "schedule": name} for name in SCHEDULES)]
every_run = pytest.mark.parametrize("options", RUNS, ids=lambda options: " ".join(options.values()))
ASYNCHRONOUS = {"method": "loopy", "schedule": "asynchronous"}


@every_run
def test_looking_at_every_tick_changes_nothing(options):
    net = pn.examples.flu()
    whole = pn.open_blocking_simulation(net, HIGH, **options).settle()
    sim = pn.open_blocking_simulation(net, HIGH, **options)
    looks = [sim.snapshot()]
    for tick in range(whole.details["ticks"] + 2):
        sim.run_until(tick)
        assert sim.time == tick
        looks.append(sim.snapshot())
    assert (looks[0].status, looks[0].messages, looks[1].status) == ("incomplete", 0, "incomplete")
    assert (looks[-1].status, looks[-1].log.events) == (whole.status, whole.log.events)
    for look in looks:
        assert look.log == whole.log[: look.messages]
        assert look.details["bytes"] <= whole.details["bytes"]
        np.testing.assert_allclose(look.explain("Flu").values, look["Flu"], atol=1e-12)
        if look.status != "incomplete":
            assert_matches_enumeration(look, net, HIGH, 1e-7)


@every_run
async def test_a_script_observes_and_retracts_on_time(options):
    net = pn.examples.flu()
    script = [pn.Observe("Temp", "high", at=200), pn.Observe("Temp", None, at=400)]
    async with pn.open_simulation(net, links=pn.Links(script=script), **options) as sim:
        await sim.run_until(199)
        assert_matches_enumeration(sim.snapshot(), net, {}, 1e-7)
        await sim.run_until(200)
        assert sim.snapshot().status == "incomplete"
        await sim.run_until(399)
        assert_matches_enumeration(sim.snapshot(), net, HIGH, 1e-7)
        result = await sim.settle()
    assert_matches_enumeration(result, net, {}, 1e-7)
    changes = [
        (entry.kind, entry.time) for entry in result.log.events if entry.kind in ("observe", "retract")
    ]
    assert changes == [("observe", 200), ("retract", 400)]


def test_a_change_that_has_yet_to_take_effect_makes_a_snapshot_incomplete():
    sim = pn.open_blocking_simulation(pn.examples.flu(), links=pn.Links())
    for change in (lambda: sim.observe("Temp", "high"), lambda: sim.set_table("Flu", [0.3, 0.7])):
        assert sim.settle().status == "exact"
        change()
        assert sim.snapshot().status == "incomplete"
    sim.settle()
    sim.crash("Flu")
    assert sim.snapshot().status == "incomplete"


def test_a_script_may_change_evidence_that_a_junction_tree_would_cut_out():
    net = pn.examples.flu()
    links = pn.Links(script=[pn.Observe("Fever", "no", at=5), pn.Observe("Temp", "high")])
    result = pn.propagate(net, {"Fever": "yes"}, method="junction-tree", links=links)
    assert_matches_enumeration(result, net, {"Fever": "no", "Temp": "high"})


def test_an_observation_at_the_start_revives_no_node():
    links = pn.Links(script=[pn.Crash("Temp"), pn.Observe("Temp", "high")])
    result = pn.propagate(pn.examples.flu(), links=links)
    assert (result.details["down"], result.details["messages_by_node"]["Temp"]) == (["Temp"], 0)


async def test_a_timer_keeps_a_snapshot_from_calling_a_run_unconverged():
    async def late(node, inbox, channels):
        held = []
        async for event in inbox:
            held += node.handle(event)
            if event.kind == "evidence":
                inbox.wake_after(10)
                continue
            while held:
                channels[held[0].receiver].send_nowait(held.pop(0))

    async with pn.open_simulation(pn.examples.flu(), program=late) as sim:
        await sim.run_until(20)
        sim.observe("Temp", "high")
        await sim.run_until(25)
        assert sim.snapshot().status == "incomplete"
        await sim.run_until(40)
        assert sim.snapshot().status == "exact"


@pytest.mark.parametrize("schedule", ["sequential", "asynchronous"])
def test_bytes_are_those_on_the_wire_as_the_counters_grow(schedule):
    options = {"method": "loopy", "schedule": schedule, "tol": 0, "max_rounds": 300}
    sim = pn.open_blocking_simulation(pn.examples.rain(), **options)
    sent = []
    for change in range(140):
        sim.observe("Wet", pn.Likelihood({"yes": 1, "no": change + 2}))
        for _ in range(5):
            sent += sim.step()
        if change % 50 == 0:
            assert sim.snapshot().details["bytes"] == sum(len(message.to_bytes()) for message in sent)
    details = sim.snapshot().details
    assert max(message.sequence for message in sent) > 256
    assert details["messages_by_node"] == Counter(message.sender for message in sent)
    for name, size in details["bytes_by_node"].items():
        assert size == sum(len(message.to_bytes()) for message in sent if message.sender == name)


def test_a_model_loses_repeats_and_delays_and_resends_are_counted():
    carried = []

    def first_try_fails(message, time, rng):
        carried.append(message)
        return [3, 8.5] if carried.count(message) > 1 else []

    result = pn.propagate(pn.examples.flu(), HIGH, links=pn.Links(model=first_try_fails))
    assert_matches_enumeration(result, pn.examples.flu(), HIGH)
    assert [result.details[key] for key in ("dropped", "resent", "duplicated")] == [8, 8, 8]
    assert result.details["bytes"] == sum(len(message.to_bytes()) for message in carried)
    assert {message.arrived - message.time for message in result.log} == {2 + 3}
    assert result.details["ticks"] == 2 * (2 + 3) + 2 + 9


def test_the_built_in_links_are_a_model():
    links = pn.Links(delay=(1, 9), loss=0.3, duplicate=0.2, reorder=0.2, resend=False)
    twin = pn.Links(model=links.as_model(), resend=False)
    one, other = (pn.propagate(pn.examples.fire(), links=each, seed=4) for each in (links, twin))
    assert one.log.events == other.log.events
    assert one.details["dropped"]


@pytest.mark.parametrize("schedule", ["sequential", "asynchronous"])
def test_error_is_tracked_against_time_and_bytes(schedule):
    net = pn.generators.spin_glass(3, coupling=1)
    exact = pn.infer(net)
    result = pn.propagate(net, method="loopy", schedule=schedule, reference=exact, track=True)
    ticks = result.details["round_ticks"]
    sizes = result.details["round_bytes"]
    assert len(result.errors) == len(result.free_energies) == len(ticks) == len(sizes) == result.rounds
    assert (ticks, sizes, sizes[-1]) == (sorted(ticks), sorted(sizes), result.details["bytes"])
    distances = [np.linalg.norm(np.sqrt(result[name]) - np.sqrt(exact[name])) / 2**0.5 for name in net]
    assert result.errors[0] > result.errors[-1] == pytest.approx(np.mean(distances))
    assert result.error(exact) == pytest.approx(result.errors[-1])
    assert result.free_energies[-1] == pytest.approx(-result.log_evidence)


def test_an_asynchronous_run_that_swings_for_ever_is_oscillating():
    net = pn.examples.oscillator()
    causes = {"S0": "yes", "S1": "yes", "S2": "yes"}
    result = pn.propagate(net, causes, max_rounds=200, links=pn.Links(delay=1), method="loopy")
    assert result.status == "oscillating"
    assert result.period >= 2
    slow = pn.propagate(net, causes, max_rounds=200, damping=0.99, **ASYNCHRONOUS)
    assert (slow.status, slow.period) == ("unconverged", None)


def run_flu(**options):
    return pn.propagate(pn.examples.flu(), **options)


def go_back():
    sim = pn.open_blocking_simulation(pn.examples.flu())
    sim.run_until(9)
    sim.run_until(8)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (go_back, "from now, 9, not 8"),
        (lambda: pn.open_blocking_simulation(pn.examples.flu()).run_until(1.5), "whole number"),
        (lambda: pn.Observe("Temp", "high", at=-1), "whole number"),
        (lambda: pn.Crash("Temp", noticed_after=0.5), "whole number"),
        (lambda: pn.Links(model=3), "must be a function"),
        (lambda: pn.Links(model=print, loss=0.1), "does not go with loss"),
        (lambda: run_flu(links=pn.Links(model=lambda *_: 3)), "list of delays"),
        (lambda: run_flu(links=pn.Links(model=lambda *_: [-1])), "list of delays"),
        (lambda: run_flu(links=pn.Links(script=[pn.Observe("Temp", "hihg", at=9)])), "did you mean 'high'"),
        (
            lambda: run_flu(links=pn.Links(script=[pn.Observe("Temp", "high")]), method="cutset"),
            "cannot follow",
        ),
        (lambda: run_flu(links=pn.Links(loss=0.1), method="loopy", schedule="random"), "asynchronous"),
    ],
)
def test_mistakes_are_named(mistake, words):
    with pytest.raises(pn.PearlnetError, match=words):
        mistake()
