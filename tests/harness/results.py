"""What a finished run of the plugin must look like."""

import json
from subprocess import CompletedProcess

OUR_LABELS = {"app.kubernetes.io/name": "kubectl-secure", "app.kubernetes.io/managed-by": "kubectl-secure"}


def output(done: CompletedProcess) -> str:
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def drafted(workstation, command: str, *args, **options) -> dict:
    return json.loads(output(workstation.secure(command, "--dry-run=client", "-ojson", *args, **options)))


def usage_error(done: CompletedProcess) -> str:
    """The one line of the error. Only hints may follow it."""
    first, *rest = done.stderr.decode().splitlines() or [""]
    assert (done.returncode, done.stdout) == (64, b""), done.stderr.decode()
    assert first.startswith("error: ")
    assert all(line.startswith("hint: ") for line in rest)
    return first


def main_container(pod: dict) -> dict:
    return pod["spec"]["containers"][0]


def variables(pod: dict) -> dict[str, str]:
    return {variable["name"]: variable.get("value", "") for variable in main_container(pod).get("env", [])}
