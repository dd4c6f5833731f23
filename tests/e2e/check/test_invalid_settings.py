"""Security settings that are invalid, offline and on the real API server."""

import pytest

from kubectl_secure.check.schema import check_schema
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import Workload

POD, APP = "spec securityContext", "spec containers 0"
OWN = f"{APP} securityContext"
SECCOMP = "metadata annotations seccomp.security.alpha.kubernetes.io/pod"
APP_ARMOR = "metadata annotations container.apparmor.security.beta.kubernetes.io/"
WINDOWS = {"spec os name": "windows"}


def sysctls(*names):
    return {f"{POD} sysctls": [{"name": name, "value": "1"} for name in names]}


def local(name):
    return {"type": "Localhost", "localhostProfile": name}


INVALID = [
    {f"{POD} seccompProfile type": "Localhost"},
    {f"{OWN} seccompProfile": {}},
    {f"{OWN} seccompProfile": local("/etc/p.json")},
    {f"{POD} seccompProfile": local("a/../p.json")},
    {f"{POD} seccompProfile": {"type": "RuntimeDefault", "localhostProfile": "p"}},
    {f"{OWN} appArmorProfile type": "Localhost"},
    {f"{OWN} appArmorProfile": local("")},
    {f"{POD} appArmorProfile": local(" p")},
    {f"{POD} appArmorProfile": {"type": "RuntimeDefault", "localhostProfile": "p"}},
    {f"{POD} runAsUser": -1},
    {f"{OWN} runAsUser": 2**31},
    {f"{OWN} runAsGroup": -1},
    {f"{POD} fsGroup": 2**32},
    {f"{POD} supplementalGroups": [1, -2]},
    {f"{OWN} privileged": True, f"{OWN} allowPrivilegeEscalation": False},
    {f"{OWN} capabilities add": ["CAP_SYS_ADMIN"], f"{OWN} allowPrivilegeEscalation": False},
    {f"{OWN} procMount": "Unmasked"},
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
    {"spec os name": "linux", f"{POD} windowsOptions runAsUserName": "u"},
    WINDOWS | {f"{POD} seccompProfile type": "RuntimeDefault"},
    WINDOWS | {f"{OWN} allowPrivilegeEscalation": False},
    WINDOWS | {"spec hostUsers": True},
    {f"{POD} windowsOptions runAsUserName": "a\\b\\c"},
    {f"{POD} windowsOptions runAsUserName": ""},
    {f"{OWN} windowsOptions gmsaCredentialSpecName": "Not_A_Name"},
    {f"{POD} windowsOptions hostProcess": True},
    {f"{POD} windowsOptions hostProcess": False, f"{OWN} windowsOptions hostProcess": True, "spec hostNetwork": True},
    {SECCOMP: "default"},
    {SECCOMP: "localhost/../p"},
    {SECCOMP: "unconfined", f"{POD} seccompProfile type": "RuntimeDefault"},
    {SECCOMP: "localhost/q", f"{POD} seccompProfile": local("p")},
    {f"{APP_ARMOR}absent": "runtime/default"},
    {f"{APP_ARMOR}app": "docker-default"},
    {f"{APP_ARMOR}app": "localhost/p", f"{OWN} appArmorProfile type": "RuntimeDefault"},
]
VALID = [
    {f"{POD} seccompProfile": local("profiles/a..b.json"), SECCOMP: "localhost/profiles/a..b.json"},
    {SECCOMP: "docker/default", f"{POD} seccompProfile type": "RuntimeDefault"},
    {f"{OWN} appArmorProfile": local("/usr/bin/p")},
    {f"{APP_ARMOR}app": ""},
    {f"{APP_ARMOR}app": "localhost/p", f"{POD} appArmorProfile type": "RuntimeDefault"},
    {f"{POD} runAsUser": 2**31 - 1, f"{POD} fsGroup": 0},
    {f"{OWN} capabilities add": ["SYS_ADMIN"], f"{OWN} allowPrivilegeEscalation": False},
    {f"{OWN} procMount": "Unmasked", "spec hostUsers": False},
    sysctls("net/ipv4/tcp_syncookies", "kernel.shm_rmid_forced"),
    sysctls("kernel.shm_rmid_forced") | {"spec hostNetwork": True},
    {"spec hostNetwork": True, f"{APP} ports": [{"containerPort": 80}]},
    WINDOWS | {f"{POD} runAsNonRoot": True, f"{POD} sysctls": [], "spec hostPID": False},
    WINDOWS
    | {f"{POD} windowsOptions": {"hostProcess": True, "runAsUserName": "NT AUTHORITY\\Local service"}}
    | {"spec hostNetwork": True},
]


def pod_with(settings):
    spec = {"containers": [{"name": "app", "image": "i"}], "volumes": [{"name": "v", "emptyDir": {}}]}
    pod = Workload({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
    paths = (tuple(int(part) if part == "0" else part for part in path.split()) for path in settings)
    return pod.edited(map(Edit, paths, settings.values()))


@pytest.mark.parametrize("settings", INVALID + VALID, ids=lambda settings: str(settings)[-60:])
def test_offline(settings):
    rules = [finding.rule for finding in check_schema(pod_with(settings))]
    assert rules == (["invalid-value"] if settings in INVALID else [])


def test_the_server_agrees(make_namespace):
    namespace = make_namespace(level=None)
    wrong = []
    for settings in INVALID + VALID:
        answer = namespace.cluster.request("POST", f"{namespace.path}/pods?dryRun=All", pod_with(settings).manifest)
        if answer.status_code != (422 if settings in INVALID else 201):
            wrong.append((settings, answer.text[:300]))
    assert wrong == []
