"""procMount is unset or Default. From v1.35, baseline allows any in a user namespace, and restricted does not."""

from collections.abc import Iterator

from kubectl_secure.objects.api_schema import intended_value
from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView


def baseline(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    if not (pod.has_user_namespace and minor >= 35):
        yield from restricted(pod, minor)


def restricted(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    for container in pod.containers:
        value = container.security_context.get("procMount")
        if value not in (None, "Default"):
            yield CheckFailure(
                f'{container} must not set securityContext.procMount to "{value}"',
                "Remove procMount, or set it to Default.",
                [Edit(container.context_path("procMount"), "Default")],
                harmless=intended_value("procMount", value) == "Default",
            )
