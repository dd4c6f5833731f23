"""runAsNonRoot is true for every container, and false nowhere. A user namespace is exempt from v1.35."""

from collections.abc import Iterator
from typing import Any

from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView, Scope, name_containers

FIELD = "runAsNonRoot"


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    if pod.has_user_namespace and minor >= 35:
        return
    for scope in pod.scopes:
        value = scope.security_context.get(FIELD)
        if value is not None and value is not True:
            yield CheckFailure(
                f"{scope} must not set securityContext.{FIELD}={str(value).lower()}",
                f"Set {FIELD}: true, and run as a user other than root.",
                [Edit(scope.context_path(FIELD), True)],
            )
    if pod.pod_scope.security_context.get(FIELD) is None:
        yield from _check_unset(pod)


def _check_unset(pod: PodView) -> Iterator[CheckFailure]:
    unset = [container for container in pod.containers if container.security_context.get(FIELD) is None]
    as_root = [container for container in unset if _run_as_user(pod, container) == 0]
    others = [container for container in unset if container not in as_root]
    for containers, harmless in ((others, True), (as_root, False)):
        if not containers:
            continue
        # On the pod, the field would also stop the containers that chose root.
        scopes_to_edit = containers if as_root and others else [pod.pod_scope]
        also_needed = "" if harmless else ", and a runAsUser other than 0"
        yield CheckFailure(
            f"pod or {name_containers(containers)} must set securityContext.{FIELD}=true",
            f"Set securityContext.{FIELD}: true{also_needed}.",
            [Edit(scope.context_path(FIELD), True) for scope in scopes_to_edit],
            harmless,
        )


def _run_as_user(pod: PodView, container: Scope) -> Any:
    own = container.security_context.get("runAsUser")
    return pod.pod_scope.security_context.get("runAsUser") if own is None else own
