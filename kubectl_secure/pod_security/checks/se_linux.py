"""seLinuxOptions has no user or role, and its type is one of those made for containers."""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import mapping_or_empty
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject

# Each with the version that first allows it.
TYPES = {"container_t": 0, "container_init_t": 0, "container_kvm_t": 0, "container_engine_t": 31}


def check(pod: Subject, minor: int) -> Breaches:
    for scope in pod.scopes:
        if not (options := mapping_or_empty(scope.context.get("seLinuxOptions"))):
            continue
        types = [name for name, since in TYPES.items() if since <= minor]
        for field, allowed in (("type", types), ("user", []), ("role", [])):
            if (value := options.get(field)) and value not in allowed:
                yield Breach(
                    f'{scope} must not set securityContext.seLinuxOptions.{field} to "{value}"',
                    f"Remove it, or use one of {', '.join(allowed)}." if allowed else "Remove it.",
                    [Edit(scope.at("seLinuxOptions", field), None)],
                )
