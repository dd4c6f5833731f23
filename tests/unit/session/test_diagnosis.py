"""Why a container does not start, from its pod's status."""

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
