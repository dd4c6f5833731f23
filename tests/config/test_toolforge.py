"""The example in docs/, with only its images and host paths swapped."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.cli.results import output

EXAMPLE = Path(__file__).parents[2] / "docs/toolforge.yaml"
TOOL = 52503
# The plugin sees the tool's IDs as its own, and can still read the test's files.
AS_TOOL = ["unshare", f"--map-user={TOOL}", f"--map-group={TOOL}"]


def test_the_tool_gets_its_uid_label_mounts_and_home(make_space):
    space = make_space(level=None)
    node = space.cluster.directory / f"node-{space.name}"
    if subprocess.run([*AS_TOOL, "true"], capture_output=True).returncode:
        pytest.skip("this test needs a user namespace")
    for folder in ("data/project/demo", "data/scratch", "public/dumps"):
        (node / folder).mkdir(parents=True)
        os.chown(node / folder, TOOL, TOOL)
    text = re.sub(r"docker-registry\S+", "lab.invalid/bash:1", EXAMPLE.read_text())
    config = space.home / "system.yaml"
    config.write_text(re.sub(r"host:(/[\w/]+)", rf"host:{node}\1:\1", text))
    namespace = f"tool-{space.name}"
    space.cluster.api("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
    space.command = [*AS_TOOL, *space.command]
    try:
        space.cluster.request(
            "POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}}
        )
        env = {"KUBECTL_SECURE_SYSTEM_CONFIG": config, "HOME": "/data/project/demo"}
        env["KUBECONFIG"] = space.cluster.admin_kubeconfig
        script = "id -u; id -G; pwd; touch ~/made /data/scratch/made && ! touch /public/dumps/made"
        line = ["shell", "python3.11", "--mount=all", "-n", namespace, "--keep", "--", "sh", "-c", script]
        assert output(space.secure(*line, env=env)).split() == [str(TOOL), str(TOOL), "/data/project/demo"]
        (pod,) = space.cluster.api("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]
    finally:
        space.cluster.request("DELETE", f"/api/v1/namespaces/{namespace}")
    assert pod["metadata"]["labels"]["toolforge"] == "tool"
    assert {pod["spec"]["securityContext"][key] for key in ("runAsUser", "runAsGroup", "fsGroup")} == {TOOL}
    assert (node / "data/project/demo/made").stat().st_uid == TOOL
    assert (node / "data/scratch/made").exists()
