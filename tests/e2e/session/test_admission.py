"""What the server's dry-run says, and what is shown of it."""

import json

import pytest

from tests.harness.cluster.namespace import PERMISSIVE_PSP
from tests.harness.results import main_container, output

RUN = ("run", "web", "--image=lab.invalid/numeric:1")


def changes(done) -> list[str]:
    assert done.returncode == 0, done.stderr
    prefix = "note: the server "
    return [line.removeprefix(prefix) for line in done.stderr.decode().splitlines() if line.startswith(prefix)]


@pytest.mark.parametrize("command", [("shell",), (*RUN, "--port=80", "--expose")])
def test_the_servers_own_defaults_are_not_shown_as_changes(namespace, command):
    flags = "--cpu=:0.5 --memory=1024Mi --service-account=user --mount=cm:a --mount=pvc:b --env=A= --dry-run=server"
    done = namespace.secure(*command, *flags.split())
    assert changes(done) == []
    assert done.stdout.endswith(b" created (server dry run)\n")
    assert namespace.kubectl("get", "pods,services", "-oname").stdout == ""


def test_what_a_limit_range_adds_is_shown(namespace):
    limits = [{"type": "Container", "default": {"memory": "64Mi"}}]
    namespace.apply({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l"}, "spec": {"limits": limits}})
    done = namespace.secure("shell", "--dry-run=server", "-ojson")
    assert [line for line in changes(done) if "limit-ranger" not in line] == [
        f'added spec.containers[shell].resources.{side}.memory: "64Mi"' for side in ("limits", "requests")
    ]
    assert main_container(json.loads(done.stdout))["resources"]["limits"] == {"memory": "64Mi"}
    assert namespace.pods() == []


def test_what_a_pod_security_policy_adds_is_shown(make_namespace, old_cluster):
    group = {"rule": "MustRunAs", "ranges": [{"min": 7, "max": 7}]}
    namespace = make_namespace(old_cluster, psp=PERMISSIVE_PSP | {"fsGroup": group})
    assert changes(namespace.secure("shell", "--dry-run=server")) == [
        f'added metadata.annotations.kubernetes.io/psp: "{namespace.name}"',
        "added spec.securityContext.fsGroup: 7",
    ]
    assert namespace.pods() == []


def test_a_warning_is_shown_once_even_when_quiet(make_namespace):
    namespace = make_namespace(level=None, labels={"pod-security.kubernetes.io/warn": "restricted"})
    done = namespace.secure("shell", "-q", "--uid=0", "--", "id", "-u")
    assert output(done) == "0\n"
    assert done.stderr.count(b"Warning: would violate PodSecurity") == len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (("shell", "--uid=0"), b"runAsUser=0"),
        (("shell", "--cap-add=net_raw", "--dry-run=server"), b"NET_RAW"),
        (("shell", "--mount=host:/srv"), b"hostPath"),
        ((*RUN, "--privileged", "--port=80", "--expose"), b"privileged"),
    ],
)
def test_a_refusal_is_77_with_the_servers_reason(namespace, line, reason):
    done = namespace.secure(*line)
    assert (done.returncode, done.stdout) == (77, b"")
    assert reason in done.stderr.partition(b"refused by Pod Security restricted")[2]
    assert namespace.kubectl("get", "pods,services", "-oname").stdout == ""


def test_a_misspelt_field_in_overrides_is_refused(namespace):
    done = namespace.secure(*RUN, '--overrides={"spec":{"nodeSelecter":{"a":"b"}}}')
    assert (done.returncode, namespace.pods()) == (64, [])
    assert b"nodeSelecter" in done.stderr
