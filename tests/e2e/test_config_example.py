"""The example in docs/, with only its images and host paths swapped."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.harness.results import output

EXAMPLE = Path(__file__).parents[2] / "docs/toolforge.yaml"
TOOL = 52503
# The plugin sees the tool's IDs as its own, and can still read the test's files.
AS_TOOL = ["unshare", f"--map-user={TOOL}", f"--map-group={TOOL}"]


def test_the_tool_gets_its_uid_label_mounts_and_home(make_namespace):
    namespace = make_namespace(level=None)
    node = namespace.cluster.directory / f"node-{namespace.name}"
    if subprocess.run([*AS_TOOL, "true"], capture_output=True).returncode:
        pytest.skip("this test needs a user namespace")
    for folder in ("data/project/demo", "data/scratch", "public/dumps"):
        (node / folder).mkdir(parents=True)
        os.chown(node / folder, TOOL, TOOL)
    text = re.sub(r"docker-registry\S+", "lab.invalid/bash:1", EXAMPLE.read_text())
    config = namespace.home / "system.yaml"
    config.write_text(re.sub(r"host:(/[\w/]+)", rf"host:{node}\1:\1", text))
    tool = f"tool-{namespace.name}"
    namespace.cluster.api("POST", "/api/v1/namespaces", {"metadata": {"name": tool}})
    namespace.command = [*AS_TOOL, *namespace.command]
    try:
        namespace.cluster.request(
            "POST", f"/api/v1/namespaces/{tool}/serviceaccounts", {"metadata": {"name": "default"}}
        )
        env = {"KUBECTL_SECURE_SYSTEM_CONFIG": config, "HOME": "/data/project/demo"}
        env["KUBECONFIG"] = namespace.cluster.admin_kubeconfig
        script = "id -u; id -G; pwd; touch ~/made /data/scratch/made && ! touch /public/dumps/made"
        line = ["shell", "python3.11", "--mount=all", "-n", tool, "--keep", "--", "sh", "-c", script]
        assert output(namespace.secure(*line, env=env)).split() == [str(TOOL), str(TOOL), "/data/project/demo"]
        (pod,) = namespace.cluster.api("GET", f"/api/v1/namespaces/{tool}/pods")["items"]
    finally:
        namespace.cluster.request("DELETE", f"/api/v1/namespaces/{tool}")
    assert pod["metadata"]["labels"]["toolforge"] == "tool"
    assert {pod["spec"]["securityContext"][key] for key in ("runAsUser", "runAsGroup", "fsGroup")} == {TOOL}
    assert (node / "data/project/demo/made").stat().st_uid == TOOL
    assert (node / "data/scratch/made").exists()
