"""A probe or lifecycle hook names no host, since the kubelet would call it from the node."""

from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.subject import (
    Breach,
    Breaches,
    Subject,
)

HANDLERS = (
    ("livenessProbe",),
    ("readinessProbe",),
    ("startupProbe",),
    ("lifecycle", "postStart"),
    ("lifecycle", "preStop"),
)


def check(pod: Subject, minor: int) -> Breaches:
    for container in pod.containers:
        for handler in HANDLERS:
            if handler[0] not in container.body:
                continue
            for action in ("httpGet", "tcpSocket"):
                if host := dig(container.body, *handler, action, "host"):
                    yield Breach(
                        f'{container} must not set {".".join(handler)}.{action}.host to "{host}"',
                        "Remove host: it defaults to the pod's own address.",
                        [Edit((*container.path, *handler, action, "host"), None)],
                    )
