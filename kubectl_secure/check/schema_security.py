"""Security settings that the API server finds invalid, though each has the right type.

The rules are those of pkg/apis/core/validation in Kubernetes 1.34.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from kubectl_secure.objects.fields import SECCOMP_ANNOTATION, Object
from kubectl_secure.objects.findings import Path
from kubectl_secure.objects.shapes import entries, list_or_empty, mapping_or_empty
from kubectl_secure.pod_security.checks.app_armor import PREFIX as APP_ARMOR_ANNOTATION
from kubectl_secure.pod_security.checks.seccomp import CONTAINER_ANNOTATION, annotation_key
from kubectl_secure.pod_security.subject import Scope, Subject

_MAX_ID = 2**31 - 1
_HOST_NAMESPACES = ("hostNetwork", "hostPID", "hostIPC")
_SYSCTL_SEGMENT = r"[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?"
_SYSCTL = re.compile(rf"{_SYSCTL_SEGMENT}(?:[./]{_SYSCTL_SEGMENT})*")
# The sysctls of the kernel namespace that each field shares with the node.
_SHARED_SYSCTLS = {
    "hostNetwork": re.compile(r"net\..*"),
    "hostIPC": re.compile(r"kernel\.(sem|shm|shmall|shmmax|shmmni|shm_rmid_forced|msg|msgm(ax|nb|ni))|fs\.mqueue\..*"),
}
_LINUX_ONLY = (
    *("allowPrivilegeEscalation", "appArmorProfile", "capabilities", "fsGroup", "fsGroupChangePolicy", "privileged"),
    *("procMount", "readOnlyRootFilesystem", "runAsGroup", "runAsUser", "seLinuxChangePolicy", "seLinuxOptions"),
    *("seccompProfile", "supplementalGroups", "supplementalGroupsPolicy", "sysctls"),
)
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_WINDOWS_DOMAIN = r'[^\\/:*?"<>|.][^\\/:*?"<>|]{0,14}|[a-zA-Z0-9][-.a-zA-Z0-9]{0,254}'
_WINDOWS_USER = r'(?![. ]+$)[^"/\\:;|=,+*?<>@\[\]\x00-\x1f\x7f]{1,104}'
# Field: its form, and that in words.
_WINDOWS_OPTIONS = {
    "runAsUserName": (rf"(?:(?:{_WINDOWS_DOMAIN})\\)?{_WINDOWS_USER}", "USER or DOMAIN\\USER"),
    "gmsaCredentialSpecName": (rf"(?=.{{1,253}}$){_DNS_LABEL}(?:\.{_DNS_LABEL})*", "an object's name"),
    "gmsaCredentialSpec": (r"(?s).{1,65536}", "text of at most 64 KiB"),
}


class Invalid(NamedTuple):
    """`problem` follows the field's path in a sentence."""

    path: Path
    problem: str
    remedy: str


def invalid_settings(template: Object) -> Iterator[Invalid]:
    """Paths start at the template. A value of the wrong type is passed over, since the schema reports it."""
    pod = Subject(template)
    for scope in pod.scopes:
        if scope.context:
            yield from _ids(scope)
            yield from _profile(scope, "seccompProfile")
            yield from _profile(scope, "appArmorProfile")
            yield from _windows_options(scope)
    for container in pod.containers:
        yield from _privileges(pod, container)
    yield from _sysctls(pod)
    yield from _host_namespaces(pod)
    yield from _operating_system(pod)
    yield from _host_process(pod)
    if pod.annotations:
        yield from _annotation_values(pod)
        yield from _annotations_against_fields(pod)


def _ids(scope: Scope) -> Iterator[Invalid]:
    ids: dict[Path, Any] = {(field,): scope.context.get(field) for field in ("runAsUser", "runAsGroup", "fsGroup")}
    for index, group in enumerate(list_or_empty(scope.context.get("supplementalGroups"))):
        ids["supplementalGroups", index] = group
    for path, value in ids.items():
        if isinstance(value, int | float) and not 0 <= value <= _MAX_ID:
            yield Invalid(scope.at(*path), f"cannot be {value}", f"Use a number from 0 to {_MAX_ID}.")


def _profile(scope: Scope, field: str) -> Iterator[Invalid]:
    profile = scope.context.get(field)
    if not isinstance(profile, dict):
        return
    kind, name = profile.get("type"), profile.get("localhostProfile")
    path = scope.at(field, "localhostProfile")
    if kind is None:
        yield Invalid(scope.at(field, "type"), "is missing", "Set it to RuntimeDefault or Localhost.")
    elif kind != "Localhost":
        if name is not None:
            yield Invalid(path, "may be set only when the type is Localhost", "Remove it, or change the type.")
    elif name is None:
        yield Invalid(path, "must be set when the type is Localhost", "Name the profile, or use type: RuntimeDefault.")
    elif field == "seccompProfile":
        if not _is_descending(str(name)):
            yield Invalid(path, "must be a relative path with no ..", "Give it from the kubelet's seccomp directory.")
    elif not 0 < len(str(name)) < 4096 or str(name) != str(name).strip():
        yield Invalid(path, "is empty, too long or padded with spaces", "Give the name of a profile on the node.")


def _is_descending(path: str) -> bool:
    return not path.startswith("/") and ".." not in path.split("/")


def _windows_options(scope: Scope) -> Iterator[Invalid]:
    options = mapping_or_empty(scope.context.get("windowsOptions"))
    for field, (form, words) in _WINDOWS_OPTIONS.items():
        value = options.get(field)
        if isinstance(value, str) and not re.fullmatch(form, value):
            yield Invalid(scope.at("windowsOptions", field), "is not valid", f"Make it {words}.")


def _privileges(pod: Subject, container: Scope) -> Iterator[Invalid]:
    escalates = container.privileged or "CAP_SYS_ADMIN" in container.added_capabilities
    if escalates and container.context.get("allowPrivilegeEscalation") is False:
        path = container.at("allowPrivilegeEscalation")
        yield Invalid(path, "cannot be false beside privileged or CAP_SYS_ADMIN", "Remove one of the two.")
    if container.context.get("procMount") == "Unmasked" and not pod.user_namespace:
        yield Invalid(
            container.at("procMount"), "can be Unmasked only with hostUsers: false", "Set that, or remove it."
        )
    for index, mount in entries(container.body.get("volumeMounts")):
        if mount.get("mountPropagation") == "Bidirectional" and not container.privileged:
            path = (*container.path, "volumeMounts", index, "mountPropagation")
            yield Invalid(path, "can be Bidirectional only in a privileged container", "Use HostToContainer or None.")
    if pod.user_namespace and container.body.get("volumeDevices"):
        yield Invalid((*container.path, "volumeDevices"), "cannot go with hostUsers: false", "Remove one of the two.")


def _sysctls(pod: Subject) -> Iterator[Invalid]:
    seen = set()
    for index, sysctl in entries(pod.top.context.get("sysctls")):
        name, path = str(sysctl.get("name") or ""), pod.top.at("sysctls", index, "name")
        if len(name) > 253 or not _SYSCTL.fullmatch(name):
            yield Invalid(path, "is not the name of a sysctl", "Write it as in net.ipv4.tcp_syncookies.")
        elif name in seen:
            yield Invalid(path, f"repeats {name}", "Set it once.")
        seen.add(name)
        for field, shared in _SHARED_SYSCTLS.items():
            if pod.spec.get(field) is True and shared.fullmatch(name.replace("/", ".")):
                yield Invalid(path, f"cannot be {name} with {field}: true", "Remove one of the two.")


def _host_namespaces(pod: Subject) -> Iterator[Invalid]:
    shared = [field for field in _HOST_NAMESPACES if pod.spec.get(field) is True]
    if pod.user_namespace:
        for field in shared:
            yield Invalid(("spec", field), "cannot go with hostUsers: false", "Remove one of the two.")
    if "hostPID" in shared and pod.spec.get("shareProcessNamespace") is True:
        yield Invalid(("spec", "shareProcessNamespace"), "cannot go with hostPID", "Remove one of the two.")
    if "hostNetwork" in shared:
        for container_index, container in entries(pod.spec.get("containers")):
            for index, port in entries(container.get("ports")):
                if port.get("hostPort") not in (None, 0, port.get("containerPort")):
                    path = ("spec", "containers", container_index, "ports", index, "hostPort")
                    yield Invalid(path, "must equal containerPort with hostNetwork: true", "Remove it.")


def _operating_system(pod: Subject) -> Iterator[Invalid]:
    if not isinstance(pod.spec.get("os"), dict):
        return
    name = pod.spec["os"].get("name")
    if name not in ("linux", "windows"):
        yield Invalid(("spec", "os", "name"), "must be linux or windows", "Use one of those, or remove os.")
        return
    paths = []
    for scope in pod.scopes:
        fields = _LINUX_ONLY if pod.windows else ("windowsOptions",)
        paths += [scope.at(field) for field in fields if scope.context.get(field) is not None]
    if pod.windows:
        paths += [
            ("spec", field) for field in ("hostUsers", "shareProcessNamespace") if pod.spec.get(field) is not None
        ]
        paths += [("spec", field) for field in ("hostPID", "hostIPC") if pod.spec.get(field)]
    if pod.top.context.get("sysctls") == []:
        paths = [path for path in paths if path != pod.top.at("sysctls")]
    for path in paths:
        yield Invalid(path, f"cannot be set when os.name is {name}", "Remove it.")


def _host_process(pod: Subject) -> Iterator[Invalid]:
    def stated(scope: Scope) -> Any:
        return mapping_or_empty(scope.context.get("windowsOptions")).get("hostProcess")

    asking = [scope for scope in pod.scopes if stated(scope) is True]
    if not asking:
        return
    path = asking[0].at("windowsOptions", "hostProcess")
    denied = any(stated(scope) is False for scope in pod.scopes)
    unset = stated(pod.top) is None and any(stated(container) is None for container in pod.containers)
    if denied or unset:
        yield Invalid(path, "must be the same for the pod and every container", "Set it on the pod alone.")
    elif pod.spec.get("hostNetwork") is not True:
        yield Invalid(path, "needs hostNetwork: true", "Set that, or remove it.")


def _annotation_values(pod: Subject) -> Iterator[Invalid]:
    names = [container.body.get("name") for container in pod.containers]
    for key, given in pod.annotations.items():
        path, value = ("metadata", "annotations", str(key)), str(given or "")
        valid = value in ("runtime/default", "unconfined")
        if key == SECCOMP_ANNOTATION or str(key).startswith(CONTAINER_ANNOTATION):
            local = value.startswith("localhost/") and _is_descending(value.removeprefix("localhost/"))
            valid = valid or local or value == "docker/default"
        elif str(key).startswith(APP_ARMOR_ANNOTATION):
            valid = valid or not value or value.startswith("localhost/")
            if key.removeprefix(APP_ARMOR_ANNOTATION) not in names:
                yield Invalid(path, "names no container of this pod", "Correct the name, or remove it.")
        else:
            continue
        if not valid:
            yield Invalid(path, "is not a profile", "Use runtime/default or localhost/PROFILE.")


def _annotations_against_fields(pod: Subject) -> Iterator[Invalid]:
    pairs = [(annotation_key(pod, scope), scope, "seccompProfile") for scope in pod.scopes]
    # An AppArmor annotation overrides the pod's field, so only the container's own can disagree with it.
    pairs += [(f"{APP_ARMOR_ANNOTATION}{each.body.get('name')}", each, "appArmorProfile") for each in pod.containers]
    for key, scope, field in pairs:
        profile = mapping_or_empty(scope.context.get(field))
        spellings = {
            "RuntimeDefault": ("runtime/default", "docker/default"),
            "Unconfined": ("unconfined",),
            "Localhost": (f"localhost/{profile.get('localhostProfile')}",),
        }.get(str(profile.get("type")))
        if spellings and key in pod.annotations and pod.annotations[key] not in spellings:
            yield Invalid(("metadata", "annotations", key), f"disagrees with {field}", "Remove the annotation.")
