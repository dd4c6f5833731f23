"""A probe or lifecycle hook names no host, since the kubelet would call it from the node."""

from collections.abc import Iterator

from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView

HANDLERS = (
    ("livenessProbe",),
    ("readinessProbe",),
    ("startupProbe",),
    ("lifecycle", "postStart"),
    ("lifecycle", "preStop"),
)


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    for container in pod.containers:
        for handler in HANDLERS:
            if handler[0] not in container.fields:
                continue
            for action in ("httpGet", "tcpSocket"):
                host = dig(container.fields, *handler, action, "host")
                if host:
                    yield CheckFailure(
                        f'{container} must not set {".".join(handler)}.{action}.host to "{host}"',
                        "Remove host: it defaults to the pod's own address.",
                        [Edit((*container.path, *handler, action, "host"), None)],
                    )
