"""The compile cache, on a copy of the package with one more kernel, which is quick to compile."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import FunctionType

import pytest

import pearlnet as pn

KERNEL = """
from .numerics import jit
from .constant import ANSWER

@jit.Kernel
def answer():
    return ANSWER
"""


class Install:
    def __init__(self, folder):
        self.folder = folder
        self.package = folder / "pearlnet"
        shutil.copytree(Path(pn.__file__).parent, self.package, ignore=shutil.ignore_patterns("*.nb?"))
        (self.package / "extra.py").write_text(KERNEL)
        (self.package / "constant.py").write_text("ANSWER = 1")

    def run(self, before=""):
        """The kernel's answer, and whether it had to be compiled."""
        code = f"from pearlnet.extra import answer\n{before}\nprint(answer.run())"
        settings = {"PEARLNET_COMPILE": "always", "NUMBA_CACHE_DIR": "cache", "PYTHONPATH": ""}
        done = subprocess.run(
            [sys.executable, "-c", code],
            cwd=self.folder,
            env=os.environ | settings,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return int(done.stdout), "compiling" in done.stderr

    def files(self):
        return [path for path in (self.folder / "cache").rglob("*") if path.is_file()]


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_any_change_renews_the_cache_and_clears_the_old_entries(install):
    assert install.run() == (1, True)
    (install.package / "constant.py").write_text("ANSWER = 22")
    assert install.run() == (22, True)
    assert len(install.files()) == 1


def test_a_damaged_cache_is_rebuilt(install):
    install.run()
    (file,) = install.files()
    stored = bytearray(file.read_bytes())
    stored[len(stored) // 3] ^= 1
    file.write_bytes(stored)
    assert install.run() == (1, True)
    assert install.run() == (1, False)


def test_a_process_that_outlives_an_upgrade_stores_nothing(install):
    upgrade = "import time; time.sleep(0.05); open('pearlnet/constant.py', 'w').write('ANSWER = 22')"
    assert install.run(upgrade) == (1, True)
    assert install.files() == []


def test_a_full_disk_and_a_closed_stderr_lose_nothing(install):
    full = "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); sys.stderr = None"
    assert install.run(full) == (1, False)
    assert install.files() == []


def test_other_users_of_numba_are_left_alone():
    import numba

    import pearlnet.numerics.compiler  # noqa: F401

    double = FunctionType((lambda x: 2 * x).__code__, {})
    assert double.__module__ is None
    assert numba.njit(double)(2) == 4
