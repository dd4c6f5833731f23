"""`--dry-run=client`, with no kubeconfig."""

import json

import yaml

from tests.harness.results import OUR_LABELS, drafted, main_container, output, variables


def test_the_default_pod(workstation):
    pod = yaml.safe_load(output(workstation("shell", "--dry-run=client", "-o", "yaml")))
    shared = {"runAsNonRoot": True, "runAsUser": 65532, "runAsGroup": 65532}
    shared["seccompProfile"] = {"type": "RuntimeDefault"}
    own = {"allowPrivilegeEscalation": False, "privileged": False, "capabilities": {"drop": ["ALL"]}}
    assert pod["metadata"]["labels"] == OUR_LABELS
    assert pod["spec"]["securityContext"] == shared
    assert pod["spec"]["automountServiceAccountToken"] is False
    assert main_container(pod)["securityContext"] == shared | own
    assert main_container(pod)["image"] == "docker.io/library/busybox:1.37.0"
    assert variables(pod)["HOME"] == "/tmp"
    assert not {"volumes", "resources"} & {*pod["spec"], *main_container(pod)}


def test_a_group_alone_stays_off_the_pod_level(workstation):
    pod = drafted(workstation, "shell", "--uid=image", "--gid=7")
    assert main_container(pod)["securityContext"]["runAsGroup"] == 7
    assert not {"runAsUser", "runAsGroup"} & set(pod["spec"]["securityContext"])


def test_overrides_merge_by_container_name_and_are_hardened(workstation):
    patch = {"spec": {"containers": [{"name": "side", "image": "j"}, {"name": "web", "workingDir": "/w"}]}}
    pod = drafted(workstation, "run", "web", "--image=i", "--env=A=1", "--overrides", json.dumps(patch))
    web, side = pod["spec"]["containers"]
    assert (web["image"], web["workingDir"], variables(pod)) == ("i", "/w", {"A": "1"})
    assert side["securityContext"]["capabilities"] == {"drop": ["ALL"]}


def test_an_account_from_overrides_is_said_to_have_no_token(workstation):
    done = workstation("run", "web", "--image=i", "--dry-run", '--overrides={"spec":{"serviceAccountName":"a"}}')
    assert b"gets no token; --service-account" in done.stderr


def test_privileged_and_save_config(workstation):
    pod = drafted(workstation, "run", "web", "--image=i", "--privileged", "--uid=0", "--save-config")
    saved = json.loads(pod["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"])
    context = main_container(pod)["securityContext"]
    assert saved["spec"] == pod["spec"]
    assert context["privileged"]
    assert not {"allowPrivilegeEscalation", "runAsNonRoot"} & set(context)
