"""Pods that hold other containers beside the one that runs the command."""

import json

import pytest

ROOT = "lab.invalid/root:1"
NUMERIC = "lab.invalid/numeric:1"


def overrides(**spec):
    return "--overrides=" + json.dumps({"spec": spec})


@pytest.mark.parametrize("command", [("shell",), ("run", "once", "--rm", "-i", "--command")])
def test_a_program_that_another_container_lacks_is_put_down_to_it(policy_namespace, command):
    setup = {"name": "setup", "image": ROOT, "command": ["absent"]}
    flags = (f"--image={NUMERIC}", "--uid=1234", overrides(initContainers=[setup]))
    outcome = policy_namespace.secure(*command, *flags, "--", "true")
    assert (outcome.code, outcome.stderr) == (
        69,
        "error: container setup cannot start: absent: not found in the image\n",
    )


@pytest.mark.parametrize(("image", "code", "runs"), [(NUMERIC, 69, ["", "1234\n"]), (ROOT, 0, ["65532\n"])])
def test_a_refused_sidecar_that_starts_first_does_not_run_the_command_twice(policy_namespace, image, code, runs):
    folder = policy_namespace.namespace.local_volume("data")
    folder.chmod(0o777)
    (folder / "runs").touch()
    (folder / "runs").chmod(0o666)
    hardened = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    proxy = {"name": "proxy", "image": ROOT, "command": ["sleep", "300"], "securityContext": hardened}
    policy_namespace.webhook(lambda pod: pod["spec"]["containers"].insert(0, proxy), mutating=True)
    flags = ("--rm", "-i", f"--image={image}", "--mount=pvc:data:/d", "--command")
    outcome = policy_namespace.secure("run", "once", *flags, "--", "sh", "-c", "id -u >>/d/runs")
    assert (outcome.code, f"image {ROOT} runs as root" in outcome.stderr) == (code, True)
    assert (folder / "runs").read_text() in runs


@pytest.mark.parametrize("banned", [("exec",), ("exec", "attach")])
def test_an_init_container_runs_once_where_exec_is_banned(policy_namespace, banned):
    policy_namespace.stream_vap(*banned, message="Not here.")
    folder = policy_namespace.namespace.local_volume("data")
    folder.chmod(0o777)
    mounts = [{"name": "mount-0", "mountPath": "/d"}]
    setup = {"name": "setup", "image": ROOT, "command": ["sh", "-c", "echo ran >>/d/runs"], "volumeMounts": mounts}
    flags = ("--mount=pvc:data:/d", overrides(initContainers=[setup]))
    assert policy_namespace.admitted("shell", *flags, "--", "cat", "/d/runs").stdout == "ran\n"


def test_a_ban_that_is_found_late_makes_no_second_pod_with_an_init_container(policy_namespace):
    # The pod's name is not known beforehand, since a Job makes it.
    policy_namespace.namespace.grant([{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]}])
    policy_namespace.vap("has(object.metadata.ownerReferences)", "Bare pods are not allowed.")
    policy_namespace.stream_vap("exec", message="Not here.", expression="request.name == 'mine'")
    setup = {"name": "setup", "image": ROOT, "command": ["true"]}
    outcome = policy_namespace.secure("shell", "--name=mine", overrides(initContainers=[setup]), "--", "echo", "ran")
    assert (outcome.code, outcome.stdout, "setup from --overrides again" in outcome.stderr) == (77, "", True)


def test_the_log_is_read_though_a_sidecar_is_never_ready(policy_namespace):
    policy_namespace.stream_vap("exec", "attach", message="Not here.")
    never_ready = {"exec": {"command": ["false"]}}
    proxy = {"name": "proxy", "image": ROOT, "command": ["sleep", "300"], "readinessProbe": never_ready}
    flags = ("--pod-running-timeout=20s", overrides(containers=[proxy]))
    assert policy_namespace.admitted("shell", *flags, "--", "echo", "ran").stdout == "ran\n"
