"""Only sysctls that are namespaced and isolated from the rest of the node."""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import entries
from kubectl_secure.pod_security.subject import Breach, Breaches, Subject

# Each with the version that first allows it.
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


def check(pod: Subject, minor: int) -> Breaches:
    sysctls = entries(pod.top.context.get("sysctls"))
    named = {index: str(sysctl.get("name")) for index, sysctl in sysctls}
    if forbidden := {index: name for index, name in named.items() if name not in SAFE or SAFE[name] > minor}:
        yield Breach(
            f"pod must not set these sysctls: {', '.join(forbidden.values())}",
            "Remove them from securityContext.sysctls.",
            [Edit(pod.top.at("sysctls"), [sysctl for index, sysctl in sysctls if index not in forbidden] or None)],
            paths=[pod.top.at("sysctls", index, "name") for index in forbidden],
        )
