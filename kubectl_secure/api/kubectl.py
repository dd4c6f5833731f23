"""Run kubectl itself, for the few things that are better left to it."""

import os

from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.kubeconfig.resolve import Target

_LOCAL_SECONDS = 60
# Under in-cluster configuration, kubectl either drops any other flag or turns to localhost:8080.
_HONOURED_IN_POD = ("--kubeconfig", "--kuberc", "--namespace", "--token", "--certificate-authority")


def kubectl_path() -> str:
    import shutil

    path = os.environ.get("KUBECTL_PATH") or shutil.which("kubectl")
    if not path:
        raise Unavailable("this needs kubectl, which is not on PATH")
    return path


def kubectl_command(target: Target) -> list[str]:
    """kubectl, aimed at the same cluster as the same user."""
    flag = ignored_by_kubectl(target)
    if flag:
        raise UsageError(f"this step needs kubectl, which would ignore {flag} here", "put that setting in a kubeconfig")
    # The current context may have been switched since this command began.
    pinned = [f"--context={target.context}"] if target.context and not target.flags.context else []
    return [kubectl_path(), *target.flags.as_arguments(), *pinned]


def ignored_by_kubectl(target: Target) -> str | None:
    """A flag that we honour and kubectl would drop or refuse. With one, kubectl could act as a different user."""
    ignored = _flags_that_lose_to_kubeconfig(target)
    for argument in target.flags.as_arguments():
        flag = argument.partition("=")[0]
        if flag in ignored or (target.in_pod and flag not in _HONOURED_IN_POD):
            return flag
    return None


def _flags_that_lose_to_kubeconfig(target: Target) -> list[str]:
    flags = target.flags
    user = target.identity.entry
    ignored = []
    has_certificate = user.text("client-certificate") or user.text("client-certificate-data")
    if has_certificate and not target.identity.key_pair:
        ignored += ["--token", "--username"]
    # kubectl 1.34 takes a flag beside embedded data for a conflict.
    ignored += [f"--{key}" for key in ("client-certificate", "client-key") if user.text(f"{key}-data")]
    if user.text("tokenFile"):
        ignored.append("--token")
    if flags.insecure_skip_tls_verify is False and target.cluster.boolean("insecure-skip-tls-verify"):
        ignored.append("--insecure-skip-tls-verify")
    server = flags.server or target.cluster.text("server")
    url_has_user = "@" in server.split("://")[-1].split("/")[0]
    if url_has_user:
        ignored += ["--token", "--username", "--user"]
    return ignored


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
        first_line = done.stderr.strip().partition("\n")[0]
        raise UsageError(first_line.removeprefix("error: "))
    return done.stdout
