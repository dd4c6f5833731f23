"""Use the disposable cluster that KUBECTL_SECURE_TEST_KUBECONFIG names."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import requests

from tests.harness.cluster.admin import Cluster
from tests.harness.cluster.programs import NoCluster

VARIABLE = "KUBECTL_SECURE_TEST_KUBECONFIG"


def named() -> Path | None:
    return Path(os.environ[VARIABLE]).expanduser() if os.environ.get(VARIABLE) else None


def connect(source: Path, folder: Path) -> Cluster:
    if source.resolve() == (Path.home() / ".kube/config").resolve():
        raise NoCluster(f"{VARIABLE} names your everyday kubeconfig: give the disposable cluster a file of its own")
    if not (kubectl := shutil.which("kubectl")):
        raise NoCluster(f"{VARIABLE} needs kubectl on PATH")
    view = [kubectl, f"--kubeconfig={source}", "config", "view", "--minify", "--flatten", "--output=json"]
    done = subprocess.run(view, capture_output=True, text=True)
    if done.returncode:
        raise NoCluster(f"{VARIABLE}: {done.stderr.strip()}")
    document = json.loads(done.stdout)
    user = document["users"][0]["user"] if document.get("users") else {}
    if "certificate-authority-data" not in document["clusters"][0]["cluster"] or not (
        user.keys() & {"client-key-data", "token"}
    ):
        raise NoCluster(f"{VARIABLE} must hold a certificate authority, and a client certificate or a token")
    (folder / "admin.conf").write_text(done.stdout)
    Cluster.unpack(folder / "admin.conf")
    cluster = Cluster(folder, kubectl, local=False)
    try:
        cluster.request("GET", "/api/v1/nodes").raise_for_status()
    except requests.RequestException as error:
        raise NoCluster(f"{VARIABLE} names a cluster that does not answer its admin: {error}") from error
    return cluster
