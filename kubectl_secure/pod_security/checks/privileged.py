"""privileged is unset or false."""

from collections.abc import Iterator

from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    for container in pod.containers:
        if container.privileged:
            yield CheckFailure(
                f"{container} must not set securityContext.privileged=true",
                "Remove privileged, or run it in a namespace at the privileged level.",
                [Edit(container.context_path("privileged"), None)],
            )
