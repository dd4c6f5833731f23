"""Security settings that the API server finds invalid, and similar ones that it accepts.

Each case maps paths, with spaces between their parts, to values.
"""

from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import Workload

POD_CONTEXT = "spec securityContext"
APP = "spec containers 0"
APP_CONTEXT = f"{APP} securityContext"
SECCOMP = "metadata annotations seccomp.security.alpha.kubernetes.io/pod"
APP_ARMOR = "metadata annotations container.apparmor.security.beta.kubernetes.io/"
WINDOWS = {"spec os name": "windows"}


def sysctls(*names):
    return {f"{POD_CONTEXT} sysctls": [{"name": name, "value": "1"} for name in names]}


def localhost_profile(name):
    return {"type": "Localhost", "localhostProfile": name}


INVALID = [
    {f"{POD_CONTEXT} seccompProfile type": "Localhost"},
    {f"{APP_CONTEXT} seccompProfile": {}},
    {f"{APP_CONTEXT} seccompProfile": localhost_profile("/etc/p.json")},
    {f"{POD_CONTEXT} seccompProfile": localhost_profile("a/../p.json")},
    {f"{POD_CONTEXT} seccompProfile": {"type": "RuntimeDefault", "localhostProfile": "p"}},
    {f"{APP_CONTEXT} appArmorProfile type": "Localhost"},
    {f"{APP_CONTEXT} appArmorProfile": localhost_profile("")},
    {f"{POD_CONTEXT} appArmorProfile": localhost_profile(" p")},
    {f"{POD_CONTEXT} appArmorProfile": {"type": "RuntimeDefault", "localhostProfile": "p"}},
    {f"{POD_CONTEXT} runAsUser": -1},
    {f"{APP_CONTEXT} runAsUser": 2**31},
    {f"{APP_CONTEXT} runAsGroup": -1},
    {f"{POD_CONTEXT} fsGroup": 2**32},
    {f"{POD_CONTEXT} supplementalGroups": [1, -2]},
    {f"{APP_CONTEXT} privileged": True, f"{APP_CONTEXT} allowPrivilegeEscalation": False},
    {f"{APP_CONTEXT} capabilities add": ["CAP_SYS_ADMIN"], f"{APP_CONTEXT} allowPrivilegeEscalation": False},
    {f"{APP_CONTEXT} procMount": "Unmasked"},
    sysctls("net.ipv4.tcp_syncookies", "net.ipv4.tcp_syncookies"),
    sysctls("Net..x"),
    sysctls(""),
    sysctls("net/ipv4/tcp_syncookies") | {"spec hostNetwork": True},
    sysctls("kernel.shm_rmid_forced") | {"spec hostIPC": True},
    {"spec hostUsers": False, "spec hostPID": True},
    {"spec hostUsers": False, "spec hostNetwork": True},
    {"spec shareProcessNamespace": True, "spec hostPID": True},
    {"spec hostNetwork": True, f"{APP} ports": [{"containerPort": 80, "hostPort": 81}]},
    {f"{APP} volumeMounts": [{"name": "v", "mountPath": "/v", "mountPropagation": "Bidirectional"}]},
    {"spec os name": "Linux"},
    {"spec os name": "linux", f"{POD_CONTEXT} windowsOptions runAsUserName": "u"},
    WINDOWS | {f"{POD_CONTEXT} seccompProfile type": "RuntimeDefault"},
    WINDOWS | {f"{APP_CONTEXT} allowPrivilegeEscalation": False},
    WINDOWS | {"spec hostUsers": True},
    {f"{POD_CONTEXT} windowsOptions runAsUserName": "a\\b\\c"},
    {f"{POD_CONTEXT} windowsOptions runAsUserName": ""},
    {f"{APP_CONTEXT} windowsOptions gmsaCredentialSpecName": "Not_A_Name"},
    {f"{POD_CONTEXT} windowsOptions hostProcess": True},
    {
        f"{POD_CONTEXT} windowsOptions hostProcess": False,
        f"{APP_CONTEXT} windowsOptions hostProcess": True,
        "spec hostNetwork": True,
    },
    {SECCOMP: "default"},
    {SECCOMP: "localhost/../p"},
    {SECCOMP: "unconfined", f"{POD_CONTEXT} seccompProfile type": "RuntimeDefault"},
    {SECCOMP: "localhost/q", f"{POD_CONTEXT} seccompProfile": localhost_profile("p")},
    {f"{APP_ARMOR}absent": "runtime/default"},
    {f"{APP_ARMOR}app": "docker-default"},
    {f"{APP_ARMOR}app": "localhost/p", f"{APP_CONTEXT} appArmorProfile type": "RuntimeDefault"},
]
VALID = [
    {f"{POD_CONTEXT} seccompProfile": localhost_profile("profiles/a..b.json"), SECCOMP: "localhost/profiles/a..b.json"},
    {SECCOMP: "docker/default", f"{POD_CONTEXT} seccompProfile type": "RuntimeDefault"},
    {f"{APP_CONTEXT} appArmorProfile": localhost_profile("/usr/bin/p")},
    {f"{APP_ARMOR}app": ""},
    {f"{APP_ARMOR}app": "localhost/p", f"{POD_CONTEXT} appArmorProfile type": "RuntimeDefault"},
    {f"{POD_CONTEXT} runAsUser": 2**31 - 1, f"{POD_CONTEXT} fsGroup": 0},
    {f"{APP_CONTEXT} capabilities add": ["SYS_ADMIN"], f"{APP_CONTEXT} allowPrivilegeEscalation": False},
    {f"{APP_CONTEXT} procMount": "Unmasked", "spec hostUsers": False},
    sysctls("net/ipv4/tcp_syncookies", "kernel.shm_rmid_forced"),
    sysctls("kernel.shm_rmid_forced") | {"spec hostNetwork": True},
    {"spec hostNetwork": True, f"{APP} ports": [{"containerPort": 80}]},
    WINDOWS | {f"{POD_CONTEXT} runAsNonRoot": True, f"{POD_CONTEXT} sysctls": [], "spec hostPID": False},
    WINDOWS
    | {f"{POD_CONTEXT} windowsOptions": {"hostProcess": True, "runAsUserName": "NT AUTHORITY\\Local service"}}
    | {"spec hostNetwork": True},
]


def pod_with(settings):
    spec = {"containers": [{"name": "app", "image": "i"}], "volumes": [{"name": "v", "emptyDir": {}}]}
    pod = Workload({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
    paths = (tuple(int(part) if part == "0" else part for part in path.split()) for path in settings)
    return pod.edited(map(Edit, paths, settings.values()))
