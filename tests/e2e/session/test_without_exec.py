"""`shell` where a policy or a role refuses exec."""

import json
import random
import re
import signal
import subprocess

import pytest

from tests.harness.admission.policy_namespace import each
from tests.harness.cluster.waiting import wait_until

DATA = random.Random(1).randbytes(300_000) + b"\r\n\0 no newline at the end"
ECHO = ("--", "sh", "-c", "cat; echo err >&2; exit 9")
TRAPS = ("--", "sh", "-c", "trap 'echo stopping; exit' TERM; echo up; sleep 300 & wait")
PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "get", "list", "watch", "delete"]}
NO_EXEC = "Exec is not allowed here."


def role(*resources, verbs=("get", "create")):
    return [PODS, {"apiGroups": [""], "resources": list(resources), "verbs": list(verbs)}]


def log_of(namespace):
    [pod] = namespace.pods()
    return namespace.cluster.request("GET", f"{namespace.path}/pods/{pod['metadata']['name']}/log").content


def has_ended(namespace):
    return all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in namespace.pods())


def doctor(namespace):
    done = namespace.secure("doctor", "-ojson")
    return done.returncode, json.loads(done.stdout)["shell"]


def test_a_ban_on_exec_of_shells_leaves_the_streams_exact(policy_namespace):
    name = policy_namespace.stream_vap("exec", message=NO_EXEC, expression="object.command[0] != 'sh'")
    namespace = policy_namespace.namespace
    done = namespace.secure("shell", "-q", "--report=report.json", *ECHO, input=DATA)
    assert (done.returncode, done.stderr, done.stdout == DATA, namespace.pods()) == (9, b"err\n", True, [])
    [repair] = json.loads((namespace.home / "report.json").read_text())["repairs"]
    assert (repair["engine"], repair["policy"], "pod's log" in repair["change"]) == ("vap", name, True)

    assert f"{name}: {NO_EXEC}" in policy_namespace.refused("shell", "--no-repair", "--", "true").stderr
    code, shell = doctor(namespace)
    assert (code, shell["through"], shell["exec"]["allowed"], shell["repairs"]) == (0, "attach", False, [repair])
    assert b"May exec      NO: exec is refused by" in namespace.secure("doctor").stdout


def test_with_attach_banned_too_a_command_runs_once_and_only_without_input(policy_namespace):
    policy_namespace.stream_vap("exec", "attach", message=NO_EXEC)
    namespace = policy_namespace.namespace
    folder = namespace.local_volume("data")
    folder.chmod(0o777)
    (folder / "in").write_bytes(DATA)
    command = ("shell", "--mount=pvc:data:/d", "--", "sh", "-c", "echo ran >>/d/runs; cat /d/in; echo err >&2; exit 9")
    done = namespace.secure("-q", *command)
    assert (done.returncode, done.stderr, done.stdout == DATA, namespace.pods()) == (9, b"err\n", True, [])

    assert doctor(namespace)[1]["through"] == "log"
    outcome = policy_namespace.refused(*command, input=b"needed")
    assert (outcome.stderr.count(NO_EXEC), "--stdin=false" in outcome.hints) == (2, True)
    assert (folder / "runs").read_text() == "ran\n"


def test_an_attach_that_kubectl_finds_refused_has_run_nothing(make_policy_namespace):
    policy_namespace = make_policy_namespace(rules=[*role("pods/attach", verbs=["create"]), *role("pods/log")])
    name = policy_namespace.stream_vap("attach", message="No attach.")
    outcome = policy_namespace.admitted("shell", "--", "echo", "once")
    assert (outcome.stdout, [repair["policy"] for repair in outcome.repairs]) == ("once\n", ["", name])


def test_a_policy_that_cannot_be_evaluated_is_no_ban(policy_namespace):
    policy_namespace.stream_vap("exec", message=NO_EXEC, expression="object.absent == 1")
    outcome = policy_namespace.secure("shell", "--", "echo", "ran")
    assert (outcome.code, outcome.stdout, outcome.repairs) == (69, "", [])
    assert doctor(policy_namespace.namespace)[1]["exec"]["allowed"] is None


def test_the_new_pod_is_repaired_but_keeps_its_input(make_policy_namespace):
    policy_namespace = make_policy_namespace(rules=role("pods/attach", "pods/log"))
    policy_namespace.namespace.grant([{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]}])
    policy_namespace.vap("has(object.metadata.ownerReferences)", "Bare pods are not allowed.")
    policy_namespace.vap(each("!has(c.stdin) || !c.stdin"), "Interactive containers are not allowed.")
    assert "Interactive containers" in policy_namespace.refused("shell", "--", "cat", input=b"needed").stderr
    outcome = policy_namespace.admitted("shell", "--", "echo", "once")
    assert (outcome.stdout, outcome.engines, policy_namespace.jobs()) == ("once\n", {"vap", "rbac"}, [])


def test_a_mutation_cannot_take_the_input_away(make_policy_namespace):
    policy_namespace = make_policy_namespace(rules=role("pods/attach", "pods/log"))
    policy_namespace.webhook(lambda pod: pod["spec"]["containers"][0].update(stdin=False), mutating=True)
    assert "container's stdin" in policy_namespace.refused("shell", "--", "cat", input=b"needed").stderr


@pytest.mark.parametrize(("image", "resource"), [("dash", "pods/attach"), ("bash", "pods/log")])
def test_the_environment_and_the_signals_are_the_containers(make_namespace, image, resource):
    namespace = make_namespace(rules=role(resource))
    flags = (f"--image=lab.invalid/{image}:1", "--env=my.key=$(HOME)", "--env=pid=7")
    done = namespace.secure("shell", *flags, "--", "cat", "/proc/self/environ", "/proc/self/status")
    *variables, status = done.stdout.split(b"\0")
    assert {b"my.key=$(HOME)", b"pid=7"} <= set(variables), done.stderr
    assert not [each for each in variables if b"secure_" in each.lower()]
    ignored = int(re.search(rb"SigIgn:\t(\w+)", status)[1], 16)
    assert [each for each in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM) if ignored >> (each - 1) & 1] == []


@pytest.mark.parametrize(("resource", "flags"), [("pods/log", ()), ("pods/attach", ("--keep",))])
def test_a_signal_stops_the_command_in_order(make_namespace, resource, flags):
    namespace = make_namespace(rules=[*role(resource), *role("pods", verbs=["patch"])])
    process = namespace.spawn("shell", *flags, *TRAPS, stdin=subprocess.DEVNULL)
    assert process.stdout.readline() == b"up\n", process.stderr.read()
    process.terminate()
    assert (process.wait(20), process.stdout.read()) == (143, b"stopping\n")
    assert (len(namespace.pods()), has_ended(namespace)) == (len(flags), True)


def test_a_killed_client_is_not_the_end_of_the_input(make_namespace):
    namespace = make_namespace(rules=role("pods/attach"))
    process = namespace.spawn("shell", "--", "sh", "-c", "trap 'echo stopped; exit' TERM; cat && echo whole")
    process.stdin.write(b"half\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"half\n", process.stderr.read()
    process.kill()
    wait_until(lambda: has_ended(namespace), 15)
    assert (b"stopped" in log_of(namespace), b"whole" in log_of(namespace)) == (True, False)
    assert namespace.pods()[0]["spec"]["activeDeadlineSeconds"] == 24 * 3600


def test_a_prompt(make_namespace):
    namespace = make_namespace(rules=role("pods/attach"))
    terminal = namespace.terminal("shell", rows=31, columns=97)
    terminal.expect(r"\$ ")
    terminal.send("stty size; sleep 300\n")
    terminal.expect("31 97")
    terminal.send("\x03")
    terminal.expect(r"\$ ")
    terminal.send("exit 7\n")
    assert (terminal.wait(), terminal.attributes(), namespace.pods()) == (7, terminal.attributes_before, [])


@pytest.mark.parametrize("resource", ["pods/attach", "pods/log"])
def test_a_command_may_signal_its_own_process_group(make_namespace, resource):
    namespace = make_namespace(rules=role(resource))
    done = namespace.secure("shell", "-q", "--", "sh", "-c", "trap '' TERM; kill 0; sleep 1; echo after; exit 3")
    assert (done.returncode, done.stdout, done.stderr) == (3, b"after\n", b"")
