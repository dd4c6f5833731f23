"""Nothing is left behind, or else it ends by itself and `cleanup` finds it."""

import json
import signal
import subprocess
import sys
import time

import pytest

from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.scripts import script_command
from tests.harness.cluster.waiting import wait_until

WAIT = ("--", "sh", "-c", "echo up; sleep 300")
SESSIONS = {
    "shell": ("shell", *WAIT),
    "run": ("run", "job", "--image=lab.invalid/numeric:1", "--rm", "--attach", *WAIT),
}


def start(namespace, *arguments):
    process = namespace.spawn(*arguments)
    assert process.stdout.readline() == b"up\n"
    return process


def ended(namespace):
    return [pod["metadata"]["name"] for pod in namespace.pods() if lifetime.has_ended(pod)]


@pytest.mark.parametrize("session", SESSIONS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_removes_the_pod(namespace, session, number):
    process = start(namespace, *SESSIONS[session])
    process.send_signal(number)
    assert (process.wait(30), process.stderr.read(), namespace.pods()) == (128 + number, b"", [])


def test_a_signal_during_the_create_removes_the_pod(namespace, proxy):
    through = namespace.through(proxy)
    proxy.latency = 0.2
    process = through.spawn(*SESSIONS["shell"])
    wait_until(lambda: any(line.startswith("POST /api/v1") and "dryRun" not in line for line in proxy.lines))
    process.terminate()
    assert (process.wait(30), namespace.pods()) == (143, [])


@pytest.mark.parametrize("session", SESSIONS)
def test_a_closed_stdout_removes_the_pod(namespace, session):
    process = start(namespace, *SESSIONS[session][:-1], "while echo up; do sleep 0.1; done")
    process.stdout.close()
    assert (process.wait(30), namespace.pods()) == (141, [])


@pytest.mark.parametrize("session", SESSIONS)
def test_a_timeout_removes_the_pod(namespace, session):
    done = namespace.secure(SESSIONS[session][0], "--timeout=2s", *SESSIONS[session][1:])
    assert (done.returncode, namespace.pods()) == (124, [])


def test_a_credential_that_expired_meanwhile_is_renewed_for_the_removal(namespace, proxy):
    through = namespace.through(proxy)
    token = namespace.home / "token"
    token.write_text(namespace.token)
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    plugin = f"import json; print(json.dumps({answer} | {{'status': {{'token': open({str(token)!r}).read()}}}}))"
    config = json.loads(through.kubectl("config", "view", "--raw", "-o", "json").stdout)
    stanza = {"apiVersion": answer["apiVersion"], "command": sys.executable, "args": ["-c", plugin]}
    config["users"][0]["user"] = {"exec": stanza | {"interactiveMode": "Never"}}
    through.kubeconfig.write_text(json.dumps(config))

    process = start(through, "shell", "--", "sh", "-c", "echo up; cat")
    token.write_text(
        namespace.cluster.kubectl("create", "token", "user", "-n", namespace.name, "--duration=11m").stdout.strip()
    )
    proxy.answer("^DELETE", 401, times=1)
    process.stdin.close()
    assert (process.wait(30), namespace.pods()) == (0, [])
    assert proxy.requests[-1].header("Authorization") == f"Bearer {token.read_text()}"


def test_a_failed_removal_is_reported_and_keeps_the_exit_code(namespace, proxy):
    proxy.answer("^DELETE", 500)
    done = namespace.through(proxy).secure("shell", "--report=report.json", "--", "sh", "-c", "exit 3")
    assert (done.returncode, json.loads((namespace.home / "report.json").read_text())["removed"]) == (3, False)
    assert b"kubectl delete pod" in done.stderr
    assert wait_until(lambda: ended(namespace), 10)


@pytest.mark.parametrize("image", ["root", "dash"])
def test_after_sigkill_the_container_stops_and_cleanup_removes_the_pod(namespace, image):
    start(namespace, "shell", f"--image=lab.invalid/{image}:1", *WAIT).kill()
    [name] = wait_until(lambda: ended(namespace), 10)
    assert namespace.secure("cleanup", "--dry-run").stdout == f"pod/{name} deleted (dry run)\n".encode()
    assert (namespace.secure("cleanup").stdout, namespace.pods()) == (f"pod/{name} deleted\n".encode(), [])


def test_after_sigkill_on_an_old_server(psp_namespace):
    start(psp_namespace, *SESSIONS["shell"]).kill()
    [name] = wait_until(lambda: ended(psp_namespace), 10)
    assert psp_namespace.secure("cleanup", "-o", "name").stdout == f"pod/{name}\n".encode()


def test_with_no_keepalive_the_server_holds_a_deadline(make_namespace):
    namespace = make_namespace(
        rules=[{"apiGroups": [""], "resources": ["pods", "pods/exec", "pods/log"], "verbs": ["*"]}]
    )
    start(namespace, *SESSIONS["shell"]).kill()
    start(namespace, "run", "--timeout=90s", *SESSIONS["run"][1:]).kill()
    assert [pod["spec"]["activeDeadlineSeconds"] for pod in namespace.pods()] == [100, 24 * 3600]


@pytest.mark.parametrize("shell", [["dash"], ["bash", "--posix"]])
def test_the_lease_runs_out_unless_it_is_renewed(shell):
    _, *command = (word.replace("sleep 10", "sleep 0.1") for word in script_command("main", 1, "stdin", 120, 100))
    # The script signals every process that has its mount namespace, so it gets a PID namespace of its own.
    alone = ["unshare", "--user", "--map-root-user", "--pid", "--mount-proc", "--kill-child", "setsid"]
    with subprocess.Popen([*alone, *shell, *command], stdin=subprocess.PIPE, bufsize=0) as process:
        for _ in range(10):
            process.stdin.write(b"\n")
            time.sleep(0.25)
        assert process.poll() is None
        assert process.wait(15) == 0


def test_cleanup_spares_what_is_kept_running_or_someone_elses(namespace, cluster):
    kept = namespace.secure("shell", "--keep", "--", "true")
    [kept_name] = [pod["metadata"]["name"] for pod in namespace.pods()]
    assert kept_name.encode() in kept.stderr
    assert (
        namespace.secure("run", "plain", "--image=lab.invalid/numeric:1", "--restart=Never", "--", "true").returncode
        == 0
    )
    live = start(namespace, *SESSIONS["shell"])
    start(namespace, "--kubeconfig", str(cluster.admin_kubeconfig), "-n", namespace.name, *SESSIONS["shell"]).kill()
    wait_until(lambda: len(ended(namespace)) == 2)

    assert (namespace.secure("cleanup").stdout, len(namespace.pods())) == (b"", 4)
    assert namespace.secure("cleanup", "--all-users").stdout.count(b"deleted") == 1
    assert namespace.secure("cleanup", "--running").stdout.count(b"deleted") == 1
    assert live.wait(30) == 69
    assert wait_until(lambda: {pod["metadata"]["name"] for pod in namespace.pods()} == {kept_name, "plain"})
    assert namespace.kubectl("exec", kept_name, "--", "echo", "alive").stdout == "alive\n"


def test_cleanup_does_not_delete_a_new_pod_of_the_same_name(namespace, proxy):
    start(namespace, *SESSIONS["shell"]).kill()
    [name] = wait_until(lambda: ended(namespace), 10)

    def replace_first(request):
        if request.line.startswith("DELETE"):
            namespace.cluster.api("DELETE", f"{namespace.path}/pods/{name}?gracePeriodSeconds=0")
            namespace.secure("run", name, "--image=lab.invalid/distroless:1")

    proxy.hooks.append(replace_first)
    done = namespace.through(proxy).secure("cleanup")
    assert (done.returncode, done.stdout, len(namespace.pods())) == (0, b"", 1)
