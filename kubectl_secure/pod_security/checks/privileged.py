"""privileged is unset or false."""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject


def check(pod: Subject, minor: int) -> Breaches:
    for container in pod.containers:
        if container.privileged:
            yield Breach(
                f"{container} must not set securityContext.privileged=true",
                "Remove privileged, or run it in a namespace at the privileged level.",
                [Edit(container.at("privileged"), None)],
            )
