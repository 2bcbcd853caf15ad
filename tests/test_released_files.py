"""What each released version wrote still opens, whole."""

import shutil
from collections import deque
from pathlib import Path

import pytest

import pearlnet as pn

FIRST = Path(__file__).parent / "released" / "0.1.0"


@pytest.mark.parametrize("path", sorted(FIRST.glob("[!s]*.jsonl")), ids=lambda path: path.stem)
def test_logs(path, tmp_path):
    log = pn.Log.load(path)
    assert len(log) == path.read_text().count('"type":"message"') > 0
    assert all("other values" not in str(message.explain()) for message in log)
    log.save_html(tmp_path / "page.html")
    log.save(tmp_path / "again.jsonl")
    assert pn.Log.load(tmp_path / "again.jsonl").events == log.events


def test_the_flu_run_is_as_it_was():
    assert (
        pn.propagate(pn.examples.flu(), {"Temp": "high"}).log.events
        == pn.Log.load(FIRST / "flu.jsonl").events
    )


def test_a_message():
    data = (FIRST / "lambda.message").read_bytes()
    message = pn.Message.from_bytes(data)
    assert (message.values.tolist(), message.version, message.generation) == ([0.25, 0.75], (2, 99), 1)
    assert message.to_bytes() == data


def test_nodes():
    fever = pn.Node.from_bytes((FIRST / "Fever.node").read_bytes())
    assert fever.belief["yes"] == pytest.approx(0.92796, abs=1e-6)
    assert fever.heard.keys() == fever.said.keys() == {"Flu", "Pneumonia", "Temp"}
    gate = pn.Node.from_bytes((FIRST / "gate.node").read_bytes())
    assert gate.cpt[0, 0, 0] == pytest.approx(1 - 0.2 * 0.7)


def test_loopy_nodes_that_were_saved_in_mid_run_carry_on():
    nodes = {
        path.stem: pn.Node.from_bytes(path.read_bytes()) for path in sorted(FIRST.glob("oscillator/*.node"))
    }
    assert [name for name, node in nodes.items() if node.pending] == list(nodes)
    queue = deque(message for node in nodes.values() for message in node.resend())
    while queue:
        queue += nodes[queue[0].receiver].receive(queue.popleft())
        if not queue:
            queue += [message for node in nodes.values() if node.pending for message in node.tick()]
    assert not any(node.gave_up for node in nodes.values())
    assert min(abs(nodes["A"].belief["yes"] - p) for p in (0.639173, 0.960383, 0.213923)) < 1e-6


def test_a_sweep_is_read_and_resumed_with_nothing_run_again(tmp_path):
    for path in FIRST.glob("sweep.*"):
        shutil.copy(path, tmp_path)
    rows, counts = pn.lab.read_sweep(tmp_path / "sweep.csv").rows, []
    sweep = pn.bench(
        "spin_glass",
        sizes=3,
        coupling=1,
        seeds=1,
        schedules="sequential",
        links=[None, pn.Links(loss=0.1)],
        out=tmp_path / "sweep.csv",
        progress=lambda *count: counts.append(count),
    )
    assert counts == [(4, 4)]
    assert sorted(row["seconds"] for row in sweep.rows) == sorted(row["seconds"] for row in rows)


def test_mqtt_topics():
    assert pn.mqtt.topic_prefix(pn.examples.flu(), "ward") == "pearlnet/ward/d4f410e80f11"
