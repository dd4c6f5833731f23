"""runAsUser is not 0. A user namespace is exempt from v1.35."""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject


def check(pod: Subject, minor: int) -> Breaches:
    if pod.user_namespace and minor >= 35:
        return
    for scope in pod.scopes:
        if scope.context.get("runAsUser") == 0:
            yield Breach(
                f"{scope} must not set runAsUser=0",
                "Set runAsUser to another UID, or remove it.",
                [Edit(scope.at("runAsUser"), None)],
            )
