"""Run kubectl itself, for the few things that are better left to it."""

import os

from kubectl_secure.api.kubectl_parity import ignored_by_kubectl
from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.kubeconfig.resolve import Target

_LOCAL_SECONDS = 60


def kubectl_path() -> str:
    import shutil

    if path := os.environ.get("KUBECTL_PATH") or shutil.which("kubectl"):
        return path
    raise Unavailable("this needs kubectl, which is not on PATH")


def kubectl_command(target: Target) -> list[str]:
    """kubectl, aimed at the same cluster as the same user."""
    if flag := ignored_by_kubectl(target):
        raise UsageError(f"this step needs kubectl, which would ignore {flag} here", "put that setting in a kubeconfig")
    # The current context may have been switched since this command began.
    pinned = [f"--context={target.context}"] if target.context and not target.flags.context else []
    return [kubectl_path(), *target.flags.as_arguments(), *pinned]


def run_locally(arguments: list[str], stdin: str = "") -> str:
    """For a kubectl command that needs no cluster. It is given no kubeconfig, so it can reach none."""
    import subprocess

    try:
        done = subprocess.run(
            [kubectl_path(), *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"KUBECONFIG": os.devnull, "KUBERC": "off"},
            timeout=_LOCAL_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"cannot run kubectl: {error}") from error
    if done.returncode:
        raise UsageError(done.stderr.strip().partition("\n")[0].removeprefix("error: "))
    return done.stdout
