"""An exec stanza in a workstation's kubeconfig, and the programs that call it."""

import json
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import yaml

from tests.harness.cluster.namespace import Namespace
from tests.harness.cluster.workstation import Changes

_PYTHON_CLIENT = """
from kubernetes import client, config
config.load_kube_config(context="plugin")
print(client.AuthenticationV1Api().create_self_subject_review({}).status.user_info.username)"""
_CLOCK = """
import os, time
time.time = lambda real=time.time: real() + float(os.environ["CLOCK_AHEAD"])
time.clock_gettime = lambda clock, real=time.clock_gettime: real(clock) + float(os.environ["CLOCK_UPTIME"])"""


def clock(home: Path, ahead: float, uptime: float = 0) -> Changes:
    """The variables under which the plugin's clock is off. `uptime` is how much of that has really passed."""
    (home / "sitecustomize.py").write_text(_CLOCK)
    return {"PYTHONPATH": home, "CLOCK_AHEAD": str(ahead), "CLOCK_UPTIME": str(uptime)}


class Stanza:
    """The context `plugin`, beside the space's own context `test`."""

    def __init__(self, namespace: Namespace, *arguments: str) -> None:
        self.namespace, self.arguments = namespace, ["credential", *arguments]
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "IfAvailable"}
        self.set_user("plugin", {"exec": plugin | {"command": "kubectl-secure", "args": self.arguments}})

    def set_user(self, name: str, user: dict) -> None:
        config = yaml.safe_load(self.namespace.kubeconfig.read_text())
        context = {"cluster": "test", "user": name, "namespace": self.namespace.name}
        for kind, entry in (("user", user), ("context", context)):
            config[f"{kind}s"] = [item for item in config[f"{kind}s"] if item["name"] != name]
            config[f"{kind}s"].append({"name": name, kind: entry})
        self.namespace.kubeconfig.write_text(yaml.safe_dump(config))

    def status(self, *more: str, env: Changes = None) -> dict:
        """Of a call that must succeed in silence."""
        done = self.namespace.secure(*self.arguments, *more, env=env)
        assert (done.returncode, done.stderr) == (0, b"")
        return json.loads(done.stdout)["status"]

    def failure(self, code: int, *more: str, env: Changes = None) -> str:
        done = self.namespace.secure(*self.arguments, *more, env=env)
        assert (done.returncode, done.stdout) == (code, b""), done.stderr
        return done.stderr.decode()

    def kubectl_user(self) -> dict:
        done = self.namespace.kubectl("--context=plugin", "auth", "whoami", "-ojson")
        assert done.stderr == ""
        return json.loads(done.stdout)["status"]["userInfo"]

    def python_user(self) -> str:
        command = [sys.executable, "-c", _PYTHON_CLIENT]
        done = subprocess.run(command, env=self.namespace.env, input="", capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def clock(self, ahead: float) -> Changes:
        """The variables under which the plugin's clock is off, and the cluster's is not."""
        return clock(self.namespace.home, ahead)

    def accepts(self, token: str, audiences: tuple[str, ...] = ()) -> bool:
        review = {"spec": {"token": token, "audiences": audiences}}
        answer = self.namespace.cluster.api("POST", "/apis/authentication.k8s.io/v1/tokenreviews", review)
        return answer["status"].get("authenticated", False)


def seconds_left(status: dict) -> float:
    return datetime.strptime(status["expirationTimestamp"], "%Y-%m-%dT%H:%M:%S%z").timestamp() - time.time()
