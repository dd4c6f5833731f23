"""Toolforge's move from PodSecurityPolicy to Kyverno, on the Kubernetes of the day."""

import pytest

from tests.harness.admission.policy_namespace import SHELL, effective, pod_level
from tests.harness.admission.stand_ins import kyverno
from tests.harness.cluster.waiting import wait_until

TOOL = 54005
PINNED = {"rule": "MustRunAs", "ranges": [{"min": TOOL, "max": TOOL}]}
PSP = {
    "allowPrivilegeEscalation": False,
    "requiredDropCapabilities": ["ALL"],
    "runAsUser": PINNED,
    "runAsGroup": PINNED,
    "fsGroup": PINNED,
    "supplementalGroups": {"rule": "MustRunAs", "ranges": [{"min": 1, "max": 65535}]},
    "seLinux": {"rule": "RunAsAny"},
    "volumes": ["configMap", "downwardAPI", "emptyDir", "projected", "secret", "hostPath", "persistentVolumeClaim"],
}
IDS = ("runAsUser", "runAsGroup", "fsGroup")
PATTERN = {"spec": {"securityContext": dict.fromkeys(IDS, TOOL)}}
MESSAGE = "pod security configuration must be correct"
WHO = ("shell", "--", "sh", "-c", "id -u; id -g")


@pytest.fixture
def under_psp(make_policy_namespace, old_cluster):
    policy_namespace = make_policy_namespace(old_cluster, level=None, psp=PSP)
    keys = (f"seccomp.security.alpha.kubernetes.io/{key}" for key in ("allowedProfileNames", "defaultProfileName"))
    change = {"metadata": {"annotations": dict.fromkeys(keys, "runtime/default")}}
    old_cluster.api("PATCH", f"/apis/policy/v1beta1/podsecuritypolicies/{policy_namespace.namespace.name}", change)
    pod = {"metadata": {"name": "canary"}, "spec": {"containers": [{"name": "app", "image": "lab.invalid/root:1"}]}}
    path = f"{policy_namespace.namespace.path}/pods?dryRun=All"
    wait_until(
        lambda: '"runtime/default"' in old_cluster.request("POST", path, pod, policy_namespace.namespace.token).text
    )
    return policy_namespace


@pytest.fixture
def under_kyverno(make_policy_namespace, old_cluster):
    return make_policy_namespace(old_cluster, level=None)


def test_under_the_pod_security_policy(under_psp):
    outcome = under_psp.admitted(*WHO)
    assert (outcome.stdout.split(), outcome.engines, under_psp.namespace.pods()) == ([str(TOOL)] * 2, {"psp"}, [])


def test_under_both_engines(under_psp):
    kyverno(under_psp, PATTERN, MESSAGE)
    outcome = under_psp.admitted(*WHO)
    assert (outcome.stdout.split(), under_psp.namespace.pods()) == ([str(TOOL)] * 2, [])
    pod = under_psp.admitted().pod
    assert [pod_level(pod, field) for field in IDS] == [TOOL] * 3
    assert effective(pod, "seccompProfile") == {"type": "RuntimeDefault"}
    assert not effective(pod, "readOnlyRootFilesystem")


def test_the_fs_group_that_the_policy_injects_does_not_reach_a_writable_claim(under_psp):
    assert "--fs-group" in under_psp.refused(*SHELL, "--mount=pvc:data").hints
    assert pod_level(under_psp.admitted(*SHELL, "--mount=pvc:data:/data:ro").pod, "fsGroup") == TOOL


@pytest.mark.parametrize("kind", ["Policy", "ClusterPolicy"])
def test_kyverno_alone_with_a_policy_that_the_user_can_read(under_kyverno, kind):
    name = kyverno(under_kyverno, PATTERN, MESSAGE, publish=kind)
    outcome = under_kyverno.admitted(*WHO)
    assert (outcome.stdout.split(), outcome.engines) == ([str(TOOL)] * 2, {"kyverno"})
    assert all(name in repair["policy"] for repair in outcome.repairs)


def test_the_readable_policy_outranks_older_pods(under_kyverno):
    under_kyverno.add_other_pod("old", 1000)
    kyverno(under_kyverno, PATTERN, MESSAGE, publish="Policy")
    assert effective(under_kyverno.admitted().pod, "runAsUser") == TOOL


def test_kyverno_alone_with_only_other_pods_to_go_by(under_kyverno):
    kyverno(under_kyverno, PATTERN, MESSAGE)
    for name in ("web", "cron"):
        under_kyverno.add_other_pod(name, TOOL)
    assert under_kyverno.admitted(*WHO).stdout.split() == [str(TOOL)] * 2


@pytest.mark.parametrize("mount", ["pvc:data", "pvc:data:/data:ro", "host:/data/project"])
def test_other_pods_ids_are_not_borrowed_to_reach_files(under_kyverno, mount):
    kyverno(under_kyverno, PATTERN, MESSAGE)
    under_kyverno.add_other_pod("web", TOOL)
    assert f"--uid {TOOL}" in under_kyverno.refused(*SHELL, f"--mount={mount}").hints


def test_ids_that_other_pods_disagree_on_are_not_borrowed(under_kyverno):
    under_kyverno.add_other_pod("old", 1000)
    under_kyverno.add_other_pod("web", TOOL)
    kyverno(under_kyverno, PATTERN, MESSAGE)
    assert MESSAGE in under_kyverno.refused().stderr


def test_with_nothing_to_go_by_the_flags_are_named_and_work(under_kyverno):
    kyverno(under_kyverno, PATTERN, MESSAGE)
    assert "--fs-group" in under_kyverno.refused().hints
    pod = under_kyverno.admitted(*SHELL, f"--uid={TOOL}", f"--fs-group={TOOL}").pod
    assert [pod_level(pod, field) for field in IDS] == [TOOL] * 3
