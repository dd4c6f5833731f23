"""Pods that meet `restricted` but for a few random changes, so that each check gets to decide a verdict alone."""

import random

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import apply_edits

PROFILES = [None, {"type": "RuntimeDefault"}, {"type": "Unconfined"}, {"type": "Localhost", "localhostProfile": "p"}]
SYSCTLS = [
    "kernel.msgmax",
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_rmem",
]
VOLUME_SOURCES = [
    {},
    {"emptyDir": {}},
    {"hostPath": {"path": "/a"}},
    {"nfs": {"server": "a", "path": "/"}},
    {"secret": {"secretName": "a"}},
]
POD_OR_CONTAINER = {
    ("securityContext",): [None],
    ("securityContext", "runAsNonRoot"): [None, True, False],
    ("securityContext", "runAsUser"): [0, 1000],
    ("securityContext", "seccompProfile"): PROFILES,
    ("securityContext", "appArmorProfile"): PROFILES,
    ("securityContext", "seLinuxOptions"): [
        {"type": "spc_t"},
        {"type": "container_t"},
        {"type": "container_engine_t"},
        {"user": "u"},
        {"role": "r"},
        {"level": "s0"},
    ],
}
POD = POD_OR_CONTAINER | {
    **{(field,): [True, False] for field in ("hostNetwork", "hostPID", "hostIPC", "hostUsers")},
    ("securityContext", "sysctls"): [[{"name": name, "value": "1"}] for name in SYSCTLS],
    ("volumes",): [[{"name": "v", **source}] for source in VOLUME_SOURCES],
}
CONTAINER = POD_OR_CONTAINER | {
    ("securityContext",): [None, {"privileged": True}, {"privileged": False}],
    ("securityContext", "allowPrivilegeEscalation"): [None, True],
    ("securityContext", "capabilities", "drop"): [None, ["all"], ["NET_RAW"], ["NET_RAW", "ALL"]],
    ("securityContext", "capabilities", "add"): [["NET_BIND_SERVICE"], ["CHOWN"], ["NET_RAW", "KILL"], ["SYS_ADMIN"]],
    ("securityContext", "procMount"): ["Default", "Unmasked"],
    ("ports",): [
        [{"containerPort": 80}],
        [{"containerPort": 80, "hostPort": 80}],
        [{"containerPort": 80, "hostPort": 0}],
    ],
}
PROBES = {
    ("livenessProbe",): [{"tcpSocket": {"port": 80}}, {"tcpSocket": {"port": 80, "host": "a.invalid"}}],
    ("lifecycle",): [{"preStop": {"httpGet": {"port": 80, "host": "a.invalid"}}}],
}
ANNOTATIONS = (
    "seccomp.security.alpha.kubernetes.io/pod",
    "container.seccomp.security.alpha.kubernetes.io/app",
    "container.apparmor.security.beta.kubernetes.io/app",
)
ANNOTATION_VALUES = {(key,): ["unconfined", "runtime/default", "localhost/p"] for key in ANNOTATIONS}


def _under(root: tuple, values_by_path: dict) -> list[tuple[tuple, list]]:
    return [(root + path, values) for path, values in values_by_path.items()]


# Each is a path from the root of the pod, and the values that it may be given.
CHANGES = [
    *_under(("spec",), POD),
    *_under(("spec", "containers", 0), CONTAINER | PROBES),
    *_under(("spec", "initContainers", 0), CONTAINER),
    *_under(("metadata", "annotations"), ANNOTATION_VALUES),
]


def restricted_pod() -> dict:
    def container(name: str) -> dict:
        context = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        return {"name": name, "image": "lab.invalid/numeric:1", "securityContext": context}

    context = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"securityContext": context, "containers": [container("app")], "initContainers": [container("init")]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}


def generate(rng: random.Random, max_changes: int = 5) -> dict:
    pod = restricted_pod()
    if rng.random() < 0.08:
        pod["spec"] |= {"os": {"name": "windows"}, "securityContext": {"runAsNonRoot": True}}
        for container in (*pod["spec"]["containers"], *pod["spec"]["initContainers"]):
            del container["securityContext"]
        max_changes = 1
    changes = rng.sample(CHANGES, rng.randint(0, max_changes))
    apply_edits(pod, [Edit(path, rng.choice(values)) for path, values in changes])
    return pod
