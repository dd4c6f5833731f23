"""Some other exec plugin, which counts its runs and answers as a file tells it to."""

import json
import sys
from pathlib import Path

_SCRIPT = """
import json, os, sys, time
folder = os.path.dirname(__file__)
with open(folder + "/runs", "a") as runs:
    runs.write(os.environ["KUBERNETES_EXEC_INFO"] + "\\n")
plan = json.load(open(folder + "/plan"))
time.sleep(plan.get("delay", 0))
if plan.get("fail"):
    sys.exit("the plugin failed")
count = sum(1 for _ in open(folder + "/runs"))
status = plan.get("status") or {"token": f"secret-token-{count}"}
if life := plan.get("life", 900):
    status["expirationTimestamp"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + life))
print(json.dumps({"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/v1beta1", "status": status}))
"""


class Plugin:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        (folder / "plugin.py").write_text(_SCRIPT)
        (folder / "runs").touch()
        self.command = [sys.executable, "-SE", str(folder / "plugin.py")]
        # Without some such flag, a plugin that `cache` does not know is run each time.
        self.watched = [f"--watch={folder}/account"]
        self.plan()

    def plan(self, **plan) -> None:
        (self._folder / "plan").write_text(json.dumps(plan))

    @property
    def runs(self) -> list[dict]:
        """What it was told in each run."""
        return [json.loads(line) for line in (self._folder / "runs").read_text().splitlines()]
