"""Every hostPort is unset or 0."""

from collections.abc import Iterator

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import entries
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    # On the host's network, the server defaults a pod's hostPort to its containerPort, though not a template's.
    on_host_network = pod.spec.get("hostNetwork") is True
    remove_host_network = [Edit(("spec", "hostNetwork"), None)] if on_host_network else []
    for container in pod.containers:
        for index, port in entries(container.fields.get("ports")):
            if port.get("hostPort"):
                path = (*container.path, "ports", index, "hostPort")
                yield CheckFailure(
                    f"{container} must not use hostPort {port['hostPort']}",
                    "Remove hostPort, and reach the pod through a Service.",
                    [Edit(path, None), *remove_host_network],
                    paths=[path],
                )
            elif on_host_network and port.get("containerPort"):
                yield CheckFailure(
                    f"{container} must not use hostPort {port['containerPort']}, which hostNetwork makes of its port",
                    "Remove hostNetwork, and reach the pod through a Service.",
                    remove_host_network,
                    paths=[(*container.path, "ports", index, "containerPort")],
                )
