"""Nothing is left behind, or else it ends by itself and `cleanup` finds it."""

import json
import signal
import subprocess
import sys
import time

import pytest

from kubectl_secure.policy import lifetime
from kubectl_secure.policy.scripts import script_command
from tests.cluster.waiting import wait_until

WAIT = ("--", "sh", "-c", "echo up; sleep 300")
SESSIONS = {
    "shell": ("shell", *WAIT),
    "run": ("run", "job", "--image=lab.invalid/numeric:1", "--rm", "--attach", *WAIT),
}


def start(space, *arguments):
    process = space.spawn(*arguments)
    assert process.stdout.readline() == b"up\n"
    return process


def ended(space):
    return [pod["metadata"]["name"] for pod in space.pods() if lifetime.has_ended(pod)]


@pytest.mark.parametrize("session", SESSIONS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_removes_the_pod(space, session, number):
    process = start(space, *SESSIONS[session])
    process.send_signal(number)
    assert (process.wait(30), process.stderr.read(), space.pods()) == (128 + number, b"", [])


def test_a_signal_during_the_create_removes_the_pod(space, proxy):
    through = space.through(proxy)
    proxy.latency = 0.2
    process = through.spawn(*SESSIONS["shell"])
    wait_until(lambda: any(line.startswith("POST /api/v1") and "dryRun" not in line for line in proxy.lines))
    process.terminate()
    assert (process.wait(30), space.pods()) == (143, [])


@pytest.mark.parametrize("session", SESSIONS)
def test_a_closed_stdout_removes_the_pod(space, session):
    process = start(space, *SESSIONS[session][:-1], "while echo up; do sleep 0.1; done")
    process.stdout.close()
    assert (process.wait(30), space.pods()) == (141, [])


@pytest.mark.parametrize("session", SESSIONS)
def test_a_timeout_removes_the_pod(space, session):
    done = space.secure(SESSIONS[session][0], "--timeout=2s", *SESSIONS[session][1:])
    assert (done.returncode, space.pods()) == (124, [])


def test_a_credential_that_expired_meanwhile_is_renewed_for_the_removal(space, proxy):
    through = space.through(proxy)
    token = space.home / "token"
    token.write_text(space.token)
    answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    plugin = f"import json; print(json.dumps({answer} | {{'status': {{'token': open({str(token)!r}).read()}}}}))"
    config = json.loads(through.kubectl("config", "view", "--raw", "-o", "json").stdout)
    stanza = {"apiVersion": answer["apiVersion"], "command": sys.executable, "args": ["-c", plugin]}
    config["users"][0]["user"] = {"exec": stanza | {"interactiveMode": "Never"}}
    through.kubeconfig.write_text(json.dumps(config))

    process = start(through, "shell", "--", "sh", "-c", "echo up; cat")
    token.write_text(
        space.cluster.kubectl("create", "token", "user", "-n", space.name, "--duration=11m").stdout.strip()
    )
    proxy.answer("^DELETE", 401, times=1)
    process.stdin.close()
    assert (process.wait(30), space.pods()) == (0, [])
    assert proxy.requests[-1].header("Authorization") == f"Bearer {token.read_text()}"


def test_a_failed_removal_is_reported_and_keeps_the_exit_code(space, proxy):
    proxy.answer("^DELETE", 500)
    done = space.through(proxy).secure("shell", "--report=report.json", "--", "sh", "-c", "exit 3")
    assert (done.returncode, json.loads((space.home / "report.json").read_text())["removed"]) == (3, False)
    assert b"kubectl delete pod" in done.stderr
    assert wait_until(lambda: ended(space), 10)


@pytest.mark.parametrize("image", ["root", "dash"])
def test_after_sigkill_the_container_stops_and_cleanup_removes_the_pod(space, image):
    start(space, "shell", f"--image=lab.invalid/{image}:1", *WAIT).kill()
    [name] = wait_until(lambda: ended(space), 10)
    assert space.secure("cleanup", "--dry-run").stdout == f"pod/{name} deleted (dry run)\n".encode()
    assert (space.secure("cleanup").stdout, space.pods()) == (f"pod/{name} deleted\n".encode(), [])


def test_after_sigkill_on_an_old_server(old_space):
    start(old_space, *SESSIONS["shell"]).kill()
    [name] = wait_until(lambda: ended(old_space), 10)
    assert old_space.secure("cleanup", "-o", "name").stdout == f"pod/{name}\n".encode()


def test_with_no_lifeline_the_server_holds_a_deadline(make_space):
    space = make_space(rules=[{"apiGroups": [""], "resources": ["pods", "pods/exec", "pods/log"], "verbs": ["*"]}])
    start(space, *SESSIONS["shell"]).kill()
    start(space, "run", "--timeout=90s", *SESSIONS["run"][1:]).kill()
    assert [pod["spec"]["activeDeadlineSeconds"] for pod in space.pods()] == [100, 24 * 3600]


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


def test_cleanup_spares_what_is_kept_running_or_someone_elses(space, cluster):
    kept = space.secure("shell", "--keep", "--", "true")
    [kept_name] = [pod["metadata"]["name"] for pod in space.pods()]
    assert kept_name.encode() in kept.stderr
    assert (
        space.secure("run", "plain", "--image=lab.invalid/numeric:1", "--restart=Never", "--", "true").returncode == 0
    )
    live = start(space, *SESSIONS["shell"])
    start(space, "--kubeconfig", str(cluster.admin_kubeconfig), "-n", space.name, *SESSIONS["shell"]).kill()
    wait_until(lambda: len(ended(space)) == 2)

    assert (space.secure("cleanup").stdout, len(space.pods())) == (b"", 4)
    assert space.secure("cleanup", "--all-users").stdout.count(b"deleted") == 1
    assert space.secure("cleanup", "--running").stdout.count(b"deleted") == 1
    assert live.wait(30) == 69
    assert wait_until(lambda: {pod["metadata"]["name"] for pod in space.pods()} == {kept_name, "plain"})
    assert space.kubectl("exec", kept_name, "--", "echo", "alive").stdout == "alive\n"


def test_cleanup_does_not_delete_a_new_pod_of_the_same_name(space, proxy):
    start(space, *SESSIONS["shell"]).kill()
    [name] = wait_until(lambda: ended(space), 10)

    def replace_first(request):
        if request.line.startswith("DELETE"):
            space.cluster.api("DELETE", f"{space.path}/pods/{name}?gracePeriodSeconds=0")
            space.secure("run", name, "--image=lab.invalid/distroless:1")

    proxy.hooks.append(replace_first)
    done = space.through(proxy).secure("cleanup")
    assert (done.returncode, done.stdout, len(space.pods())) == (0, b"", 1)
