"""windowsOptions.hostProcess is unset or false."""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import mapping_or_empty
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject


def check(pod: Subject, minor: int) -> Breaches:
    for scope in pod.scopes:
        if mapping_or_empty(scope.context.get("windowsOptions")).get("hostProcess") is True:
            yield Breach(
                f"{scope} must not set securityContext.windowsOptions.hostProcess=true",
                "Remove hostProcess, or run it in a namespace at the privileged level.",
                [Edit(scope.at("windowsOptions", "hostProcess"), None)],
            )
