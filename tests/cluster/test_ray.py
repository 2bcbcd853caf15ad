"""A real Ray, which is only ever started where it can reach nothing but loopback."""

import ipaddress
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
BENCHMARKS = TESTS.parent / "benchmarks"
LOOPBACK = runpy.run_path(str(BENCHMARKS / "loopback.py"))

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")


@pytest.fixture
def play(tmp_path):
    """Runs one of ray_scenarios.py with an empty home and an empty temporary folder."""
    if not (prefix := LOOPBACK["prefix"]()):
        pytest.skip(LOOPBACK["UNAVAILABLE"])

    def run(scenario, *wrapper):
        (tmp_path / "home").mkdir()
        with tempfile.TemporaryDirectory(dir="/tmp") as temporary:  # short, for Ray's sockets
            places = {"HOME": str(tmp_path / "home"), "TMPDIR": temporary, "PYTHONPATH": str(BENCHMARKS)}
            command = [*prefix, *wrapper, sys.executable, TESTS / "ray_scenarios.py", scenario]
            done = subprocess.run(
                command, env=os.environ | places, cwd=tmp_path, capture_output=True, text=True, timeout=300
            )
        assert done.returncode == 0, done.stderr

    return run


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_private_ray_tries_only_loopback_and_survives_a_killed_worker(play, tmp_path):
    trace = tmp_path / "trace"
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    play("private_ray_with_a_killed_worker", "strace", "-f", "--seccomp-bpf", "-e", calls, "-o", trace)
    used = re.findall(r'_port=htons\((\d+)\)[^"]*"([^"]+)"', trace.read_text())
    assert len(used) > 20
    for port, text in set(used):
        address = ipaddress.ip_address(text.removeprefix("::ffff:"))
        assert address.is_loopback and port != "53", f"{text} port {port}"


@pytest.mark.parametrize(
    "scenario",
    [
        "bad_addresses",
        "interrupted_and_then_a_ray_of_ones_own",
        "bench",
        "the_manual",
        pytest.param("impossible_evidence", marks=pytest.mark.slow),
        pytest.param("interrupted_during_start_up", marks=pytest.mark.slow),
        pytest.param("other_rules", marks=pytest.mark.slow),
        pytest.param("killed_caller", marks=pytest.mark.slow),
        pytest.param("killed_ray", marks=pytest.mark.slow),
    ],
)
def test_scenario(play, scenario):
    play(scenario)


def test_a_private_ray_does_not_go_through_uv(tmp_path, monkeypatch):
    from pearlnet.cluster.ray.launch import private_environment

    monkeypatch.setenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "1")
    look = "from ray._private.ray_constants import RAY_ENABLE_UV_RUN_RUNTIME_ENV as hook; print(hook)"
    assert (
        subprocess.check_output([sys.executable, "-c", look], env=private_environment(tmp_path), text=True)
        == "False\n"
    )
