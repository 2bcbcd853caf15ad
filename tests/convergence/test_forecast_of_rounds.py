import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
import pearlnet as pn
from pearlnet.compiled import in_place
from pearlnet.numerics import jit, prices

def note_a_slow_round(done, total):
    for kernel in jit.KERNELS:
        if kernel.function.__name__.startswith(("follow_turns", "rounds_alone")) and done == 1:
            kernel.spent += 1000
            prices.price = lambda function: 900

in_place._MOST_CELLS_LAID_OUT = {most_cells}
net, seen = pn.generators.denoising(4, states=2)
jit.Repetition.expect = lambda self, done, to_go: jit._weigh([self._kernel], 0.1, behind=self._kernel.spent)
result = pn.infer(net, seen, method="loopy", progress=note_a_slow_round)
print(result.status, result.rounds > 2, "numba" in sys.modules)
"""


@pytest.mark.parametrize("most_cells", [10**9, 0], ids=["laid out", "in place"])
def test_a_run_that_is_nearly_over_does_not_compile_for_the_rounds_behind_it(most_cells, tmp_path):
    """Its first round is made to have taken longer than compiling, and the forecast to say 0.1 s more."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PEARLNET_COMPILE": ""}
    command = [sys.executable, "-c", SCRIPT.format(most_cells=most_cells)]
    assert subprocess.check_output(command, env=environment, text=True).split() == [
        "converged",
        "True",
        "False",
    ]
