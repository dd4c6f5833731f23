"""Why a container does not start, from its pod's status."""

import pytest

from kubectl_secure.podspec.volumes import pin_to_node
from kubectl_secure.session import diagnosis


def pod_with(*statuses, **status):
    containers = [
        {"name": each["name"], "image": "i", "resources": {"limits": {"memory": "64Mi"}}} for each in statuses
    ]
    return {"spec": {"nodeName": "n", "containers": containers}, "status": {"containerStatuses": statuses, **status}}


def test_an_oom_kill_names_the_limit():
    """The test node has no cgroups, so this is the status as the kubelet writes it."""
    pod = pod_with({"name": "shell", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}})
    fault = diagnosis.fatal_fault(pod, [], "shell")
    assert (fault.exit_code, "64Mi" in fault.message, "--memory" in fault.hints[0]) == (69, True, True)


def test_passing_trouble_is_waited_out():
    message = "failed to sync secret cache: timed out waiting for the condition"
    pod = pod_with(
        {"name": "shell", "state": {"waiting": {"reason": "CreateContainerConfigError", "message": message}}}
    )
    assert diagnosis.fatal_fault(pod, [{"reason": "FailedMount", "message": message}], "shell") is None


def unschedulable(reasons, **spec):
    message = f"0/3 nodes are available: {reasons}. preemption: 0/3 nodes are available: 1 Insufficient memory."
    condition = {"type": "PodScheduled", "reason": "Unschedulable", "message": message}
    return {"spec": spec, "status": {"conditions": [condition]}}


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        ("3 Insufficient cpu", ["with --cpu, or wait"]),
        ("1 Insufficient cpu, 3 Insufficient memory", ["--cpu and --memory"]),
        ("3 Insufficient nvidia.com/gpu", ["less nvidia.com/gpu with --overrides"]),
        ("3 Too many pods", ["as many pods"]),
        ("3 node(s) didn't match Pod's node affinity/selector", ["labels pool=a:"]),
        ("3 node(s) had untolerated taint {a.io/team: data}", ["--toleration a.io/team=data"]),
        ("3 node(s) had taint {gpu: }, that the pod didn't tolerate", ["add --toleration gpu"]),
        ("3 node(s) had untolerated taint(s)", ["TAINTS:.spec.taints"]),
        ("3 node(s) had untolerated taint {a: $(id)}", ["--toleration KEY[=VALUE]"]),
        (
            "1 node(s) had untolerated taint {node.kubernetes.io/not-ready: }, 2 node(s) were unschedulable",
            ["cordoned"],
        ),
        ("pod has unbound immediate PersistentVolumeClaims", ["describe pvc"]),
        ("3 node(s) didn't find available persistent volumes to bind", ["describe pvc"]),
        ("3 node(s) had volume node affinity conflict", ["only from certain nodes"]),
        ("3 node(s) didn't match PersistentVolume's node affinity", ["only from certain nodes"]),
        ("3 node(s) exceed max volume count", ["no more volumes"]),
        ("3 node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode", ["holds"]),
        ('persistentvolumeclaim "data" is being deleted', ["another claim"]),
        ("3 node(s) didn't match pod anti-affinity rules", ["between pods"]),
        ("3 node(s) didn't have free ports for the requested pod ports", ["hostPort"]),
        ("3 node(s) failed a plugin of our own", ["if that can change"]),
        (
            "1 node(s) had untolerated taint {a: b}, 1 node(s) didn't match Pod's node affinity/selector, "
            "1 Insufficient cpu",
            ["--cpu", "--node-selector", "--toleration a=b"],
        ),
    ],
)
def test_each_of_the_schedulers_reasons_has_its_hint(reasons, expected):
    hints = diagnosis.scheduling_hints(unschedulable(reasons, nodeSelector={"pool": "a"}))
    assert all(words in hint for words, hint in zip(expected, hints, strict=True)), hints


def test_a_pod_that_follows_its_claim_is_told_so():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    pod = unschedulable("1 Too many pods, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]", volumes=volumes)
    pin_to_node(pod, "node-1")
    assert "only on node node-1, where" in diagnosis.scheduling_hints(pod)[1]
