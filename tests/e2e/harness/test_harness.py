"""The harness itself: pods run, users are confined, and nothing outlives its owner."""

import contextlib
import os
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from tests.harness.cluster import external
from tests.harness.cluster.programs import NoCluster
from tests.harness.cluster.waiting import wait_until

ROOT = Path(__file__).parents[3]


def processes_naming(folder: Path) -> list[str]:
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path.parts[2]] if bytes(folder) in path.read_bytes() else []
    return found


def start_pod(namespace, image="lab.invalid/root:1"):
    namespace.kubectl("run", "idle", f"--image={image}", "--command", "--", "sleep", "600")
    wait_until(lambda: namespace.pods()[0]["status"]["phase"] == "Running", 60)


@pytest.mark.parametrize("which", ["cluster", "old_cluster"])
def test_a_pod_runs(request, make_namespace, which):
    namespace = make_namespace(request.getfixturevalue(which), level=None)
    start_pod(namespace, "busybox:1.37.0")
    assert namespace.kubectl("exec", "idle", "--", "id", "-u").stdout == "0\n"


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_an_image_has_its_own_sh(make_namespace, shell):
    namespace = make_namespace(level=None)
    start_pod(namespace, f"lab.invalid/{shell}:1")
    assert namespace.kubectl("exec", "idle", "--", "sh", "-c", "readlink /proc/$$/exe; :").stdout == f"/bin/{shell}\n"


@pytest.mark.parametrize("which", ["namespace", "psp_namespace"])
def test_the_user_is_confined(request, which):
    namespace = request.getfixturevalue(which)
    assert "violates PodSecurity" in namespace.kubectl("run", "a", "--image=lab.invalid/root:1", check=False).stderr
    assert namespace.user in namespace.kubectl("get", "pods", "--namespace=default", check=False).stderr


def test_rules_replace_edit(make_namespace):
    namespace = make_namespace(
        rules=[{"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]}],
        cluster_rules=[{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}],
    )
    namespace.kubectl("auth", "can-i", "create", "pods", "--subresource=exec")
    namespace.kubectl("get", "nodes")
    assert namespace.kubectl("get", "pods", check=False).returncode == 1


def test_a_local_volume_is_subject_to_fs_group(make_namespace):
    namespace = make_namespace(level=None)
    folder = namespace.local_volume("data")
    container = {"name": "c", "image": "lab.invalid/distroless:1", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    volume = {"name": "v", "persistentVolumeClaim": {"claimName": "data"}}
    spec = {"securityContext": {"fsGroup": 4321}, "containers": [container], "volumes": [volume]}
    namespace.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
    wait_until(lambda: folder.stat().st_gid == 4321)


def test_a_private_cluster_restarts_its_api_server_and_leaves_nothing(make_cluster, make_namespace):
    cluster = make_cluster(api_flags=["--runtime-config=batch/v1=false"])
    namespace = make_namespace(cluster, level=None)
    start_pod(namespace)
    as_dev = ["--kubeconfig", cluster.directory / "dev.conf", "get", "--raw=/apis/batch/v1"]
    assert "NotFound" in cluster.kubectl(*as_dev, check=False).stderr
    cluster.restart_api_server(api_flags=[])
    cluster.kubectl(*as_dev)
    assert namespace.kubectl("exec", "idle", "--", "echo", "alive").stdout == "alive\n"

    namespace.close()
    assert processes_naming(cluster.directory)
    cluster.stop()
    assert not cluster.directory.exists()
    assert not processes_naming(cluster.directory)


def test_nothing_outlives_a_killed_owner(make_cluster, cluster):
    command = [sys.executable, "-m", "tests.harness.cluster", "up"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, start_new_session=True) as owner:
        try:
            folder = Path(owner.stdout.readline().split()[1].removeprefix("KUBECONFIG=")).parent
            assert processes_naming(folder)
        finally:
            os.killpg(owner.pid, signal.SIGKILL)
    wait_until(lambda: not folder.exists())
    assert not processes_naming(folder)


def test_the_everyday_kubeconfig_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(NoCluster, match="everyday kubeconfig"):
        external.connect(tmp_path / ".kube/config", tmp_path)


def test_the_terminal_is_a_controlling_terminal(workstation):
    workstation.command = ["sh", "-c"]
    terminal = workstation.terminal("stty size </dev/tty; read x; stty size; stty raw; exit 3", rows=30, columns=100)
    terminal.expect("30 100")
    terminal.resize(40, 120)
    terminal.send("\n")
    terminal.expect("40 120")
    assert terminal.wait() == 3
    assert terminal.attributes_before[3] & termios.ICANON
    assert not terminal.attributes()[3] & termios.ICANON


def test_hanging_up_sends_sighup(workstation):
    workstation.command = ["sh", "-c"]
    terminal = workstation.terminal("echo ready; exec sleep 60")
    terminal.expect("ready")
    terminal.hang_up()
    assert terminal.wait() == -signal.SIGHUP
