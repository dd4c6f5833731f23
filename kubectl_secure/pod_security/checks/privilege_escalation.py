"""Every container sets allowPrivilegeEscalation to false. Windows pods are exempt from v1.25."""

from collections.abc import Iterator

from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView, Scope, name_containers

FIELD = "allowPrivilegeEscalation"


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    if pod.is_windows and minor >= 25:
        return
    # One failure for the containers that `fix` may edit, and one for the others.
    containers_by_harmless: dict[bool, list[Scope]] = {}
    for container in pod.containers:
        value = container.security_context.get(FIELD)
        if value is not False:
            harmless = value is None and not pod.is_windows and not _always_escalates(container)
            containers_by_harmless.setdefault(harmless, []).append(container)
    for harmless, containers in containers_by_harmless.items():
        consequence = "" if harmless else ", which rules out privileged and SYS_ADMIN"
        yield CheckFailure(
            f"{name_containers(containers)} must set securityContext.{FIELD}=false",
            f"Set securityContext.{FIELD}: false{consequence}.",
            [Edit(container.context_path(FIELD), False) for container in containers],
            harmless,
        )


def _always_escalates(container: Scope) -> bool:
    """Kubernetes holds that these contradict `false`. Runtimes take a capability in any case, with or without CAP_."""
    added = (str(name).upper().removeprefix("CAP_") for name in container.added_capabilities)
    return container.privileged or any(name in ("SYS_ADMIN", "ALL") for name in added)
