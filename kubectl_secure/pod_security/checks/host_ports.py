"""Every hostPort is unset or 0."""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import entries
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject


def check(pod: Subject, minor: int) -> Breaches:
    # On the host's network, the server defaults a pod's hostPort to its containerPort, though not a template's.
    on_host = pod.spec.get("hostNetwork") is True
    leave_host = [Edit(("spec", "hostNetwork"), None)] if on_host else []
    for container in pod.containers:
        for index, port in entries(container.body.get("ports")):
            if port.get("hostPort"):
                path = (*container.path, "ports", index, "hostPort")
                yield Breach(
                    f"{container} must not use hostPort {port['hostPort']}",
                    "Remove hostPort, and reach the pod through a Service.",
                    [Edit(path, None), *leave_host],
                    paths=[path],
                )
            elif on_host and port.get("containerPort"):
                yield Breach(
                    f"{container} must not use hostPort {port['containerPort']}, which hostNetwork makes of its port",
                    "Remove hostNetwork, and reach the pod through a Service.",
                    leave_host,
                    paths=[(*container.path, "ports", index, "containerPort")],
                )
