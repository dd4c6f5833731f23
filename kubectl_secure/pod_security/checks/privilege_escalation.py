"""Every container sets allowPrivilegeEscalation to false. Windows pods are exempt from v1.25."""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.pod_security.subject import Breach, Breaches, Scope, Subject, names

FIELD = "allowPrivilegeEscalation"


def check(pod: Subject, minor: int) -> Breaches:
    if pod.windows and minor >= 25:
        return
    groups: dict[bool, list[Scope]] = {}
    for container in pod.containers:
        if (value := container.context.get(FIELD)) is not False:
            harmless = value is None and not pod.windows and not _always_escalates(container)
            groups.setdefault(harmless, []).append(container)
    for harmless, group in groups.items():
        yield Breach(
            f"{names(group)} must set securityContext.{FIELD}=false",
            f"Set securityContext.{FIELD}: false"
            + ("." if harmless else ", which rules out privileged and SYS_ADMIN."),
            [Edit(container.at(FIELD), False) for container in group],
            harmless,
        )


def _always_escalates(container: Scope) -> bool:
    """Kubernetes holds that these contradict `false`. Runtimes take a capability in any case, with or without CAP_."""
    added = (str(name).upper().removeprefix("CAP_") for name in container.added_capabilities)
    return container.privileged or any(name in ("SYS_ADMIN", "ALL") for name in added)
