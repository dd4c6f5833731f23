"""Baseline may add only what runtimes grant anyway, less NET_RAW. Restricted drops ALL and may add NET_BIND_SERVICE."""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import list_or_empty, mapping_or_empty
from kubectl_secure.pod_security.subject import Breach, Breaches, Scope, Subject, names

BASELINE = (
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
)


def baseline(pod: Subject, minor: int) -> Breaches:
    return _added(pod, BASELINE)


def restricted(pod: Subject, minor: int) -> Breaches:
    if pod.windows and minor >= 25:
        return
    groups: dict[bool, dict[Scope, Edit]] = {}
    for container in pod.containers:
        dropped = mapping_or_empty(container.context.get("capabilities")).get("drop")
        if "ALL" not in list_or_empty(dropped):
            harmless = not (container.privileged or pod.windows) and (dropped is None or isinstance(dropped, list))
            edit = Edit(container.at("capabilities", "drop"), [*list_or_empty(dropped), "ALL"])
            groups.setdefault(harmless, {})[container] = edit
    for harmless, edits in groups.items():
        yield Breach(
            f'{names(list(edits))} must set securityContext.capabilities.drop=["ALL"]',
            "Add ALL to securityContext.capabilities.drop.",
            list(edits.values()),
            harmless,
        )
    yield from _added(pod, ("NET_BIND_SERVICE",))


def _added(pod: Subject, allowed: tuple[str, ...]) -> Breaches:
    for container in pod.containers:
        added = container.added_capabilities
        if added and (forbidden := {index: name for index, name in enumerate(added) if name not in allowed}):
            listed = ", ".join(f'"{name}"' for name in forbidden.values())
            yield Breach(
                f"{container} must not include {listed} in securityContext.capabilities.add",
                f"Add nothing but {', '.join(allowed)}.",
                [Edit(container.at("capabilities", "add"), [name for name in added if name in allowed] or None)],
                paths=[container.at("capabilities", "add", index) for index in forbidden],
            )
