"""ALARM, split into files and hosted by three processes that keep records."""

import json
import subprocess
import sys

import numpy as np
from lone_runs import assert_explains, beliefs_in

import pearlnet as pn

COMMAND = [sys.executable, "-m", "pearlnet"]
HYPOVOLEMIA = 0.267335  # given BP=LOW


class AlarmHosts:
    """The folder has alarm.bif. Each host's command may be given a prefix."""

    def __init__(self, folder, broker, prefixes=((), (), ())):
        self.folder, self.prefixes = folder, prefixes
        self.joining = ["--run", "icu", *broker]
        self.network = folder / "alarm.bif"
        subprocess.run([*COMMAND, "split", self.network, folder / "parts"], check=True, capture_output=True)
        files = sorted((folder / "parts").iterdir())
        self.shares = [files[i::3] for i in range(3)]
        self.records = [folder / f"host{i}.jsonl" for i in range(3)]
        holds_bp = ["BP" in pn.Node.from_bytes(path.read_bytes()).variables for path in files]
        self.of_bp = holds_bp.index(True) % 3
        self.processes = {}

    def __enter__(self):
        for i in range(3):
            self.start(i)
        return self

    def __exit__(self, *_):
        for i in self.processes:
            self.kill(i)

    def start(self, i):
        arguments = ["node", *self.shares[i], "--record", self.records[i], *self.joining]
        self.processes[i] = subprocess.Popen([*self.prefixes[i], *COMMAND, *arguments])

    def kill(self, i):
        self.processes[i].kill()
        self.processes[i].wait()

    def ask(self, *arguments):
        command = [*COMMAND, "node", self.network, *self.joining, "--wait", "--json", *arguments]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)

    def assert_exact(self, *arguments, **more_evidence):
        answer = self.ask(*arguments)
        assert answer["status"] == "exact", (answer["waiting_for"], answer["problems"], answer["stale"][:5])
        expected = pn.infer(pn.load(self.network), {"BP": "LOW", **more_evidence}, method="elimination")
        for name, belief in expected.items():
            np.testing.assert_allclose(list(answer["beliefs"][name].values()), np.asarray(belief), atol=1e-12)
        assert more_evidence or round(answer["beliefs"]["HYPOVOLEMIA"]["TRUE"], 6) == HYPOVOLEMIA

    def assert_the_log_is_exact(self):
        log = pn.Log.merge(self.records)
        assert (log.status, round(beliefs_in(log, "HYPOVOLEMIA")[0], 6)) == ("exact", HYPOVOLEMIA)
        assert len(log.events.filter(kind="crash")) == len(self.shares[self.of_bp])
        assert_explains(log)
        log.save_html(self.folder / "icu.html")
        return log
