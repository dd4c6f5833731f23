"""The test process's end of `keeper.py` and `init.py`: start programs that cannot outlive it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from tests.harness.cluster import keeper, programs
from tests.harness.cluster.programs import NoCluster
from tests.harness.cluster.waiting import wait_until

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def check_machine() -> None:
    elsewhere = "or name a disposable cluster in KUBECTL_SECURE_TEST_KUBECONFIG"
    if sys.platform != "linux":
        raise NoCluster(f"the test cluster needs Linux: use Debian, {elsewhere}")
    if os.geteuid() != 0:
        raise NoCluster(f"the test cluster's kubelet needs root: use sudo, {elsewhere}")
    for program in ("mount", "nsenter", "unshare"):
        if not shutil.which(program, path=SYSTEM_PATH):
            raise NoCluster(f"the test cluster needs {program}: install util-linux")
    trial = subprocess.run(
        [*keeper.UNSHARE, "--net", "true"], env={"PATH": SYSTEM_PATH}, capture_output=True, text=True
    )
    if trial.returncode:
        raise NoCluster(f"namespaces are not allowed here ({trial.stderr.strip()}): run privileged, {elsewhere}")
    for variable, path in (("XDG_CACHE_HOME", programs.cache()), ("TMPDIR", Path(tempfile.gettempdir()))):
        if any(path.resolve().is_relative_to(hidden) for hidden in ("/run", "/var/lib", "/var/log")):
            raise NoCluster(
                f"the node cannot see {path}: set {variable} to a folder outside /run, /var/lib and /var/log"
            )


class Sandbox:
    def __init__(self) -> None:
        self._keeper = subprocess.Popen(
            [sys.executable, "-I", keeper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"PATH": SYSTEM_PATH, "TMPDIR": tempfile.gettempdir()},
            start_new_session=True,
        )
        with self._keeper.stdout as answer:
            folder = os.fsdecode(answer.readline()).strip()
        if not folder:
            self.stop()
            raise NoCluster(f"cannot make the cluster's folder in {tempfile.gettempdir()}")
        self.folder = Path(folder)
        self._logs = self.folder / "logs"

    def start(self, name: str, command: list) -> None:
        """Start a server, in place of any that has the same name."""
        for suffix in ("started", "exit"):
            (self._logs / f"{name}.{suffix}").unlink(missing_ok=True)
        self._keeper.stdin.write(json.dumps([name, [str(word) for word in command]]).encode() + b"\n")
        self._keeper.stdin.flush()
        self.wait_for(f"{name} to start", (self._logs / f"{name}.started").exists)

    def run(self, name: str, command: list) -> None:
        self.start(name, command)
        self.wait_for(f"{name} to finish", lambda: self._statuses().get(name) == "0")

    def wait_for(self, what: str, condition: Callable[[], object]) -> None:
        """Like `wait_until`, but gives up as soon as a program has failed."""

        def holds() -> object:
            for name, status in self._statuses().items():
                if status != "0":
                    raise NoCluster(f"{name} ended with status {status}: {self.log(name)[-1000:]}")
            return condition()

        try:
            wait_until(holds, 120)
        except TimeoutError:
            tails = "".join(f"\n{log.stem}: {self.log(log.stem)[-400:]}" for log in sorted(self._logs.glob("*.log")))
            raise NoCluster(f"gave up waiting for {what}{tails}") from None

    def log(self, name: str) -> str:
        return (self._logs / f"{name}.log").read_text(errors="replace").strip()

    def stop(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._keeper.stdin.close()
        self._keeper.wait(60)

    def _statuses(self) -> dict[str, str]:
        return {path.stem: path.read_text() for path in self._logs.glob("*.exit")}
