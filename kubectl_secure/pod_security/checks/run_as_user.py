"""runAsUser is not 0. A user namespace is exempt from v1.35."""

from collections.abc import Iterator

from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    if pod.has_user_namespace and minor >= 35:
        return
    for scope in pod.scopes:
        if scope.security_context.get("runAsUser") == 0:
            yield CheckFailure(
                f"{scope} must not set runAsUser=0",
                "Set runAsUser to another UID, or remove it.",
                [Edit(scope.context_path("runAsUser"), None)],
            )
