"""hostNetwork, hostPID and hostIPC are unset or false."""

from collections.abc import Iterator

from kubectl_secure.objects.fields import HOST_NAMESPACES
from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    for field in HOST_NAMESPACES:
        if pod.spec.get(field) is True:
            yield CheckFailure(
                f"pod must not set {field}=true",
                f"Remove {field}, or run it in a namespace at the privileged level.",
                [Edit(("spec", field), None)],
            )
