"""runAsNonRoot is true for every container, and false nowhere. A user namespace is exempt from v1.35."""

from typing import Any

from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.subject import (
    Breach,
    Breaches,
    Scope,
    Subject,
    names,
)

FIELD = "runAsNonRoot"


def check(pod: Subject, minor: int) -> Breaches:
    if pod.user_namespace and minor >= 35:
        return
    unset = [container for container in pod.containers if container.context.get(FIELD) is None]
    for scope in pod.scopes:
        if (value := scope.context.get(FIELD)) is not None and value is not True:
            yield Breach(
                f"{scope} must not set securityContext.{FIELD}={str(value).lower()}",
                f"Set {FIELD}: true, and run as a user other than root.",
                [Edit(scope.at(FIELD), True)],
            )
    if not unset or pod.top.context.get(FIELD) is not None:
        return
    roots = [container for container in unset if _user(pod, container) == 0]
    others = [container for container in unset if container not in roots]
    for group in filter(None, (others, roots)):
        # On the pod, the field would also stop the containers that chose root.
        edits = [Edit(scope.at(FIELD), True) for scope in (group if roots and others else [pod.top])]
        yield Breach(
            f"pod or {names(group)} must set securityContext.{FIELD}=true",
            f"Set securityContext.{FIELD}: true" + (", and a runAsUser other than 0." if group is roots else "."),
            edits,
            harmless=group is others,
        )


def _user(pod: Subject, container: Scope) -> Any:
    own = container.context.get("runAsUser")
    return pod.top.context.get("runAsUser") if own is None else own
