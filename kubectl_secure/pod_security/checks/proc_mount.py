"""procMount is unset or Default. From v1.35, baseline allows any in a user namespace, and restricted does not."""

from kubectl_secure.objects.api_values import respell
from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject


def baseline(pod: Subject, minor: int) -> Breaches:
    if not (pod.user_namespace and minor >= 35):
        yield from restricted(pod, minor)


def restricted(pod: Subject, minor: int) -> Breaches:
    for container in pod.containers:
        if (value := container.context.get("procMount")) not in (None, "Default"):
            yield Breach(
                f'{container} must not set securityContext.procMount to "{value}"',
                "Remove procMount, or set it to Default.",
                [Edit(container.at("procMount"), "Default")],
                harmless=respell("procMount", value) == "Default",
            )
