"""A pod that cannot start fails fast, with the cause and the remedy."""

import json
import time

import pytest

from tests.harness.cluster.waiting import wait_until

SECRET_VARIABLE = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "a"}}}
RUN = ("run", "job", "--rm", "--attach")


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (
            ("shell", "--image=lab.invalid/absent:1"),
            69,
            ["cannot pull image lab.invalid/absent:1", "--image-pull-secret"],
        ),
        (("shell", "--image=Not/Valid"), 69, ["Not/Valid", "--image"]),
        (("shell", "--cpu=999"), 69, ["Insufficient cpu", "--cpu"]),
        (("shell", "--mount=secret:absent"), 69, ['secret "absent" not found', "kubectl get secrets"]),
        (("shell", "--mount=pvc:absent"), 69, ['persistentvolumeclaim "absent" not found']),
        (("shell", "--image=lab.invalid/distroless:1"), 69, ["has no shell", "kubectl secure run"]),
        (("shell", "--image=lab.invalid/nologin:1"), 69, ["has no shell", "kubectl secure run"]),
        (("shell", "--uid=image"), 69, ["runs as root", "--uid N"]),
        ((*RUN, "--image=lab.invalid/numeric:1", "--command", "--", "absent"), 127, ["absent: not found"]),
        ((*RUN, "--image=lab.invalid/numeric:1", "--command", "--", "/etc/passwd"), 126, ["permission denied"]),
        (
            (
                *RUN,
                "--image=lab.invalid/numeric:1",
                "--overrides",
                json.dumps({"spec": {"containers": [{"name": "job", "env": [SECRET_VARIABLE]}]}}),
            ),
            69,
            ['secret "absent" not found'],
        ),
    ],
)
def test_the_cause_is_named_and_the_pod_removed(namespace, arguments, code, words):
    done = namespace.secure(*arguments, timeout=40)
    assert (done.returncode, done.stdout, namespace.pods()) == (code, b"", [])
    assert [word for word in words if word not in done.stderr.decode()] == []


def test_the_status_is_enough_when_events_cannot_be_read(make_namespace):
    namespace = make_namespace(rules=[{"apiGroups": [""], "resources": ["pods", "pods/exec"], "verbs": ["*"]}])
    assert b"has no shell" in namespace.secure("shell", "--image=lab.invalid/distroless:1").stderr
    assert b"runs as root" in namespace.secure("shell", "--uid=image").stderr


def test_the_cause_is_named_when_the_status_changes_during_an_exec(make_namespace, proxy):
    namespace = make_namespace(rules=[{"apiGroups": [""], "resources": ["pods", "pods/exec"], "verbs": ["*"]}])

    def until_it_has_failed(request):
        if "/exec?" in request.line:
            wait_until(lambda: namespace.pods()[0]["status"]["phase"] == "Failed")
            time.sleep(0.3)

    proxy.hooks.append(until_it_has_failed)
    assert b"has no shell" in namespace.through(proxy).secure("shell", "--image=lab.invalid/distroless:1").stderr


def test_a_pod_deleted_under_a_session(namespace):
    process = namespace.spawn("shell", "--", "sh", "-c", "echo up; sleep 100")
    assert process.stdout.readline() == b"up\n"
    namespace.kubectl("delete", "pods", "--all", "--wait=false")
    assert process.wait(30) == 69
    assert b"deleted by someone else" in process.stderr.read()


def test_a_selector_that_no_node_matches_is_named(namespace):
    done = namespace.secure("shell", "--node-selector=pool=absent", "--pod-running-timeout=2s")
    assert (done.returncode, namespace.pods()) == (69, [])
    assert (b"labels pool=absent" in done.stderr, b"--cpu" in done.stderr) == (True, False), done.stderr
