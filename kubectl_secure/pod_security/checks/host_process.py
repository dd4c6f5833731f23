"""windowsOptions.hostProcess is unset or false."""

from collections.abc import Iterator

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import mapping_or_empty
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    for scope in pod.scopes:
        if mapping_or_empty(scope.security_context.get("windowsOptions")).get("hostProcess") is True:
            yield CheckFailure(
                f"{scope} must not set securityContext.windowsOptions.hostProcess=true",
                "Remove hostProcess, or run it in a namespace at the privileged level.",
                [Edit(scope.context_path("windowsOptions", "hostProcess"), None)],
            )
