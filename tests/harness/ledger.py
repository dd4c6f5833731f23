"""A command that counts its own runs, and what must hold of it however its session ends."""

import json

from tests.harness.cluster.namespace import Namespace

# Short lines of text, because the node's log keeps neither every byte nor the end of a long burst.
INPUT = b"".join(b"line %d\n" % number for number in range(200))


class Ledger:
    """A volume on which each run of a command leaves a line."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.folder = namespace.local_volume("ledger")
        self.folder.chmod(0o777)

    def words(self, command: str, name: str, script: str, *flags: str) -> list[str]:
        start = ["shell"] if command == "shell" else ["run", name, "--rm", "-i"]
        common = ["--image=lab.invalid/numeric:1", "--mount=pvc:ledger:/ledger", f"--report={name}.json"]
        return [*start, *common, *flags, "--", "sh", "-c", f"echo >> /ledger/{name}; {script}"]

    def report(self, name: str) -> dict:
        return json.loads((self.namespace.home / f"{name}.json").read_text())

    def runs(self, name: str) -> int:
        file = self.folder / name
        return len(file.read_bytes()) if file.exists() else 0


def left(namespace: Namespace) -> set[str]:
    return {pod["metadata"]["name"] for pod in namespace.pods() if "deletionTimestamp" not in pod["metadata"]}


def assert_cleanup_finds_the_rest(namespace: Namespace) -> None:
    ended = {pod["metadata"]["name"] for pod in namespace.pods() if pod["status"]["phase"] in ("Succeeded", "Failed")}
    assert namespace.secure("cleanup").returncode == 0
    assert not ended & left(namespace)
    assert namespace.secure("cleanup", "--running").returncode == 0
    assert left(namespace) == set()
