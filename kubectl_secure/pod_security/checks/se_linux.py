"""seLinuxOptions has no user or role, and its type is one of those made for containers."""

from collections.abc import Iterator

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import mapping_or_empty
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView

# Each with the minor version that first allows it.
TYPES = {"container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    for scope in pod.scopes:
        options = mapping_or_empty(scope.security_context.get("seLinuxOptions"))
        if not options:
            continue
        types = [name for name, since in TYPES.items() if since <= minor]
        for field, allowed in (("type", types), ("user", []), ("role", [])):
            value = options.get(field)
            if value and value not in allowed:
                yield CheckFailure(
                    f'{scope} must not set securityContext.seLinuxOptions.{field} to "{value}"',
                    f"Remove it, or use one of {', '.join(allowed)}." if allowed else "Remove it.",
                    [Edit(scope.context_path("seLinuxOptions", field), None)],
                )
