"""Show kubectl refused and the plugin admitted, on a cluster that lasts as long as the demonstration."""

import contextlib
import os
import shlex
import subprocess
import sys

from tests.harness.cluster.local import LocalCluster
from tests.harness.cluster.namespace import Namespace


def run() -> int:
    print("Starting a throw-away Kubernetes cluster on loopback...", flush=True)
    with LocalCluster() as cluster, contextlib.closing(Namespace(cluster)) as namespace:
        print(f"You are an unprivileged user in {namespace.name}, which enforces Pod Security `restricted`.")
        _show(namespace, "run", "demo", "--image=busybox:1.37.0", "--rm", "-i", "--restart=Never", "--", "id")
        if sys.stdin.isatty() and sys.stdout.isatty():
            print("\nThe same image, through the plugin. Type `exit` to end the demonstration.")
            status = _show(namespace, "secure", "shell")
        else:
            status = _show(namespace, "secure", "shell", "--", "id")
        print("\nRemoving the cluster...", flush=True)
    return status


def _show(namespace: Namespace, *args: str) -> int:
    print(f"\n$ kubectl {shlex.join(args)}", flush=True)
    env = namespace.env | {"TERM": os.environ.get("TERM", "dumb")}
    stdin = None if sys.stdin.isatty() else subprocess.DEVNULL
    with subprocess.Popen([namespace.cluster.kubectl_path, *args], env=env, stdin=stdin) as process:
        try:
            return process.wait()
        except (KeyboardInterrupt, SystemExit):
            # Not SIGKILL: the plugin has a terminal to restore.
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            raise
