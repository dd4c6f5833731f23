"""Only sysctls that are namespaced and isolated from the rest of the node."""

from collections.abc import Iterator

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import entries
from kubectl_secure.pod_security.pod_view import CheckFailure, PodView

# Each with the minor version that first allows it.
SAFE = {
    "kernel.shm_rmid_forced": 0,
    "net.ipv4.ip_local_port_range": 0,
    "net.ipv4.ip_unprivileged_port_start": 0,
    "net.ipv4.ping_group_range": 0,
    "net.ipv4.tcp_syncookies": 0,
    "net.ipv4.ip_local_reserved_ports": 27,
    "net.ipv4.tcp_fin_timeout": 29,
    "net.ipv4.tcp_keepalive_intvl": 29,
    "net.ipv4.tcp_keepalive_probes": 29,
    "net.ipv4.tcp_keepalive_time": 29,
    "net.ipv4.tcp_rmem": 32,
    "net.ipv4.tcp_wmem": 32,
    "net.ipv4.tcp_notsent_lowat": 37,
    "net.ipv4.tcp_slow_start_after_idle": 37,
}


def check(pod: PodView, minor: int) -> Iterator[CheckFailure]:
    allowed = []
    forbidden = {}
    for index, sysctl in entries(pod.pod_scope.security_context.get("sysctls")):
        name = str(sysctl.get("name"))
        if name in SAFE and SAFE[name] <= minor:
            allowed.append(sysctl)
        else:
            forbidden[index] = name
    if forbidden:
        yield CheckFailure(
            f"pod must not set these sysctls: {', '.join(forbidden.values())}",
            "Remove them from securityContext.sysctls.",
            [Edit(pod.pod_scope.context_path("sysctls"), allowed or None)],
            paths=[pod.pod_scope.context_path("sysctls", index, "name") for index in forbidden],
        )
