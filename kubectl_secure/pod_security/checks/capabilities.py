"""Baseline may add only what runtimes grant anyway, less NET_RAW. Restricted drops ALL and may add NET_BIND_SERVICE."""

from collections.abc import Iterator

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import list_or_empty, mapping_or_empty
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView, Scope, name_containers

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


def baseline(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    return _check_added(pod, BASELINE)


def restricted(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    if pod.is_windows and minor >= 25:
        return
    yield from _check_dropped(pod)
    yield from _check_added(pod, ("NET_BIND_SERVICE",))


def _check_dropped(pod: PodView) -> Iterator[CheckFailure]:
    """One failure for the containers that `fix` may edit, and one for the others."""
    edits_by_harmless: dict[bool, dict[Scope, Edit]] = {}
    for container in pod.containers:
        stated = mapping_or_empty(container.security_context.get("capabilities")).get("drop")
        dropped = list_or_empty(stated)
        if "ALL" in dropped:
            continue
        has_right_type = stated is None or isinstance(stated, list)
        harmless = has_right_type and not container.privileged and not pod.is_windows
        edit = Edit(container.context_path("capabilities", "drop"), [*dropped, "ALL"])
        edits_by_harmless.setdefault(harmless, {})[container] = edit
    for harmless, edits in edits_by_harmless.items():
        yield CheckFailure(
            f'{name_containers(list(edits))} must set securityContext.capabilities.drop=["ALL"]',
            "Add ALL to securityContext.capabilities.drop.",
            list(edits.values()),
            harmless,
        )


def _check_added(pod: PodView, allowed: tuple[str, ...]) -> Iterator[CheckFailure]:
    for container in pod.containers:
        added = container.added_capabilities
        forbidden = {index: name for index, name in enumerate(added) if name not in allowed}
        if not forbidden:
            continue
        listed = ", ".join(f'"{name}"' for name in forbidden.values())
        kept = [name for name in added if name in allowed]
        yield CheckFailure(
            f"{container} must not include {listed} in securityContext.capabilities.add",
            f"Add nothing but {', '.join(allowed)}.",
            [Edit(container.context_path("capabilities", "add"), kept or None)],
            paths=[container.context_path("capabilities", "add", index) for index in forbidden],
        )
