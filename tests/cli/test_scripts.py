"""Scripted observations, noticed crashes and link models on the command line."""

import json
import subprocess
import sys

import pytest


def run(*arguments):
    command = [sys.executable, "-m", "pearlnet", "run", "flu", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_script_over_links_of_ones_own(tmp_path):
    (tmp_path / "slow.py").write_text("def slow(message, time, rng):\n    return [2]\n")
    script = ["--observe", "Temp=high:9,low:1@10", "--observe", "Temp=high@20", "--retract", "Myalgia@30"]
    done = run("-e", "Myalgia=yes", *script, "--link-model", f"{tmp_path}/slow.py:slow", "--json")
    answer = json.loads(done.stdout)
    assert (answer["status"], answer["ticks"]) == ("exact", 30 + 3 * 2)
    assert answer["beliefs"]["Flu"]["yes"] == pytest.approx(0.655768, abs=1e-6)
    assert sum(answer["bytes_by_node"].values()) == answer["bytes"]
    assert sum(answer["messages_by_node"].values()) == answer["messages"]


def test_a_noticed_crash_is_shown():
    done = run("--crash", "Temp@0", "--noticed-after", "3", "--kind", "forget")
    assert done.returncode == 3
    assert "Temp is down" in done.stdout
    assert "Down: Temp" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--observe", "Temp=high"], "@10"), (["--noticed-after", "3"], "goes with --crash")],
)
def test_mistakes_are_named(arguments, words):
    done = run(*arguments)
    assert (done.returncode, words in done.stderr) == (2, True)
