"""Which edits `fix` adds to keep a workload running, and which it leaves to a person. No cluster is needed."""

import pytest

from kubectl_secure.check.fix.plan import plan_fix
from kubectl_secure.check.fix.side_effects import PORT_SYSCTL, OwnerChoices
from kubectl_secure.check.offline import OfflineChecker
from kubectl_secure.objects.workload import Workload
from kubectl_secure.pod_security.levels import Level

MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
CLAIM = [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]
SECRET = [{"name": "v", "secret": {"defaultMode": 0o400}}]
CHOWN = {"exec": {"command": ["chown", "5", "/v"]}}
PORT = {"ports": [{"containerPort": 8080}, {"containerPort": 443}, {"containerPort": 80}]}


def pod(*containers, **spec):
    listed = [{"name": f"c{index}", "image": "i", **each} for index, each in enumerate(containers or [{}])]
    metadata = {"name": "p", "labels": {"app": "p"}}
    return Workload({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": listed, **spec}})


def plan(workload, services=(), **choices):
    return plan_fix(workload, OfflineChecker(Level("restricted")), OwnerChoices(**choices), services)


def fixed(workload, services=(), **choices):
    made = plan(workload, services, **choices)
    assert made.edits, made.obstacles
    return workload.edited(made.edits).manifest["spec"]


def low_ports(value):
    return [{"name": PORT_SYSCTL, "value": value}]


@pytest.mark.parametrize(
    ("workload", "choices", "advice"),
    [
        (pod(), {}, "--uid image"),
        (pod({"securityContext": {"runAsUser": 5}}, {}), {}, "--uid N"),
        (pod(os={"name": "windows"}), {"uid": 9}, "runAsUserName"),
        (pod(MOUNT, volumes=CLAIM), {}, "--fs-group N"),
        (pod(MOUNT, volumes=CLAIM), {"uid": 9}, "--fs-group N"),
        (pod(MOUNT, volumes=CLAIM), {"fs_group": 9}, "--uid N"),
        (pod(MOUNT, volumes=[{"name": "v", "ephemeral": {}}]), {"uid": 9}, "--fs-group N"),
        (pod(MOUNT, volumes=[{"name": "v", "secret": {"defaultMode": 0o400}}]), {"uid": 9}, "--fs-group N"),
        (pod(MOUNT, volumes=[{"name": "v", "configMap": {"items": [{"mode": 0o700}]}}]), {"uid": 9}, "--fs-group N"),
        (
            pod(MOUNT, volumes=CLAIM, securityContext={"fsGroup": 5, "fsGroupChangePolicy": "OnRootMismatch"}),
            {"uid": 9},
            "to their owner",
        ),
        (pod({"volumeDevices": [{"name": "v"}]}, volumes=CLAIM), {"uid": 9, "fs_group": 9}, "to their owner"),
        (pod(PORT, securityContext={"sysctls": low_ports("443")}), {"uid": 9}, "Lower its sysctl"),
        (pod({"command": ["chown", "5", "/v"]}), {"uid": 9}, "runs chown"),
        (pod({"command": ["sh", "-ec"], "args": ["cd /; /sbin/apk add jq"]}), {"uid": 9}, "runs apk"),
        (pod({"command": ["sh", "-ce", "chown 5 /v"]}), {"uid": 9}, "runs chown"),
        (pod({"command": ["sh", "-c", "-e", "--", "chown 5 /v"]}), {"uid": 9}, "runs chown"),
        (pod({"args": ["bash", "-ceo", "pipefail", "chown 5 /v"]}), {"uid": 9}, "runs chown"),
        (pod({"lifecycle": {"preStop": CHOWN}}), {"uid": 9}, "runs chown"),
        (pod({"startupProbe": CHOWN}), {"uid": 9}, "runs chown"),
        (pod({}, initContainers=[{"image": "i", **CHOWN["exec"]}]), {"uid": "image"}, "runs chown"),
        (pod({"args": ["mount", "/v"]}), {"uid": 9}, "if the image has no entrypoint"),
        (pod(MOUNT, volumes=CLAIM, securityContext={"fsGroup": 5}), {"uid": 9}, "--fs-group 5"),
        (
            pod(MOUNT, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c", "readOnly": True}}]),
            {"uid": 9, "fs_group": 9},
            "would not change them",
        ),
        (
            pod(MOUNT, volumes=[*SECRET, CLAIM[0] | {"name": "other"}]),
            {"uid": 9, "fs_group": 9},
            "also change those of volume other",
        ),
        (pod({"command": ["sudo", "id"]}), {"uid": "image"}, "runs sudo"),
        (pod({}, initContainers=[{"image": "i", "securityContext": {"runAsUser": 0}}]), {"uid": 9}, "still fail"),
        (pod({"securityContext": {"runAsNonRoot": False}}), {"uid": 9}, "still fail runAsNonRoot"),
        (pod(securityContext=[]), {"uid": 9}, "still fail"),
    ],
)
def test_left_with_what_to_decide(workload, choices, advice):
    made = plan(workload, **choices)
    assert (made.edits, made.before.status) == ([], "fail")
    assert advice in " ".join(made.obstacles)


@pytest.mark.parametrize(
    ("workload", "choices", "added"),
    [
        (pod(), {"uid": "image"}, {}),
        (pod(), {"uid": 9, "fs_group": 7}, {"runAsUser": 9, "runAsGroup": 9}),
        (pod({"args": ["mount", "--help"], "command": ["app"]}), {"uid": 9}, {"runAsUser": 9, "runAsGroup": 9}),
        (pod({"securityContext": {"runAsUser": 5}} | MOUNT, volumes=CLAIM), {"uid": 9, "fs_group": 7}, {}),
        (pod(securityContext={"runAsNonRoot": True}), {"uid": 9}, {}),
        (pod(MOUNT, volumes=CLAIM), {"uid": "image", "fs_group": 7}, {}),
        (pod(MOUNT, volumes=CLAIM), {"uid": 9, "fs_group": 7}, {"runAsUser": 9, "runAsGroup": 9, "fsGroup": 7}),
        (
            pod(MOUNT, volumes=CLAIM, securityContext={"fsGroup": 5}),
            {"uid": 9, "fs_group": 7},
            {"runAsUser": 9, "runAsGroup": 9, "fsGroup": 5},
        ),
        (
            pod(MOUNT, volumes=SECRET, securityContext={"fsGroup": 5}),
            {"uid": 9},
            {"runAsUser": 9, "runAsGroup": 9, "fsGroup": 5},
        ),
        (pod({"securityContext": {"runAsUser": 5}, **CHOWN["exec"]}), {"uid": 9}, {}),
        (pod({"command": ["sh", "-c", "app $0", "mount"]}), {"uid": "image"}, {}),
        (pod(PORT), {"uid": "image"}, {"sysctls": low_ports("80")}),
        (pod({"livenessProbe": {"tcpSocket": {"port": 25}}}), {"uid": "image"}, {"sysctls": low_ports("25")}),
        (pod(PORT, securityContext={"sysctls": low_ports("0")}), {"uid": "image"}, {"sysctls": low_ports("0")}),
        (pod({"ports": [{"containerPort": 1024}]}), {"uid": "image"}, {}),
    ],
)
def test_the_pod_gets_what_it_needs_and_no_more(workload, choices, added):
    restricted = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    assert fixed(workload, **choices)["securityContext"] == restricted | added


def test_a_workload_that_passes_keeps_its_user():
    passing = pod(**fixed(pod(), uid="image"))
    assert plan(passing, uid=9, fs_group=9).edits == []


def test_the_user_goes_only_to_the_containers_that_have_none():
    spec = fixed(pod({"securityContext": {"runAsNonRoot": True}}, {"securityContext": {"runAsUser": 5}}, {}), uid=9)
    users = [each["securityContext"].get("runAsUser") for each in (spec, *spec["containers"])]
    assert users == [None, None, 5, 9]


@pytest.mark.parametrize(
    ("selector", "port", "expected"),
    [
        ({"app": "p"}, {"port": 80}, low_ports("80")),
        ({"app": "p"}, {"port": 80, "targetPort": 8080}, None),
        ({"app": "other"}, {"port": 80}, None),
    ],
)
def test_a_service_declares_a_port_too(selector, port, expected):
    service = {"spec": {"selector": selector, "ports": [port]}}
    assert fixed(pod(), [service], uid=9)["securityContext"].get("sysctls") == expected
