"""Security settings that the API server finds invalid, though each has the right type.

The rules are those of pkg/apis/core/validation in Kubernetes 1.34.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubectl_secure.objects.fields import APPARMOR_ANNOTATION, HOST_NAMESPACES, MAX_ID, SECCOMP_ANNOTATION, Object, dig
from kubectl_secure.objects.findings import FieldPath
from kubectl_secure.objects.shapes import entries, list_or_empty, mapping_or_empty
from kubectl_secure.pod_security.checks import seccomp
from kubectl_secure.pod_security.pod_view import PodView, Scope

_MAX_APPARMOR_PROFILE_LENGTH = 4095
_MAX_SYSCTL_LENGTH = 253
_SYSCTL_SEGMENT = r"[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?"
_SYSCTL = re.compile(rf"{_SYSCTL_SEGMENT}(?:[./]{_SYSCTL_SEGMENT})*")
# The sysctls of the kernel namespace that each field shares with the node.
_SHARED_SYSCTLS = {
    "hostNetwork": re.compile(r"net\..*"),
    "hostIPC": re.compile(r"kernel\.(sem|shm|shmall|shmmax|shmmni|shm_rmid_forced|msg|msgm(ax|nb|ni))|fs\.mqueue\..*"),
}
_LINUX_ONLY_FIELDS = (
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "fsGroup",
    "fsGroupChangePolicy",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxChangePolicy",
    "seLinuxOptions",
    "seccompProfile",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
)
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_WINDOWS_DOMAIN = r'[^\\/:*?"<>|.][^\\/:*?"<>|]{0,14}|[a-zA-Z0-9][-.a-zA-Z0-9]{0,254}'
_WINDOWS_USER = r'(?![. ]+$)[^"/\\:;|=,+*?<>@\[\]\x00-\x1f\x7f]{1,104}'
_REMOVE_ONE = "Remove one of the two."


@dataclass(frozen=True)
class _WindowsOption:
    field: str
    pattern: str
    pattern_in_words: str


_WINDOWS_OPTIONS = (
    _WindowsOption("runAsUserName", rf"(?:(?:{_WINDOWS_DOMAIN})\\)?{_WINDOWS_USER}", "USER or DOMAIN\\USER"),
    _WindowsOption("gmsaCredentialSpecName", rf"(?=.{{1,253}}$){_DNS_LABEL}(?:\.{_DNS_LABEL})*", "an object's name"),
    _WindowsOption("gmsaCredentialSpec", r"(?s).{1,65536}", "text of at most 64 KiB"),
)


@dataclass(frozen=True)
class InvalidSetting:
    # From the root of the template.
    path: FieldPath
    # The rest of a sentence that starts with the path.
    problem: str
    remedy: str


def invalid_settings(template: Object) -> Iterator[InvalidSetting]:
    """A value of the wrong type is skipped, since the check of types reports it."""
    pod = PodView(template)
    for scope in pod.scopes:
        if scope.security_context:
            yield from _check_ids(scope)
            yield from _check_profile(scope, "seccompProfile")
            yield from _check_profile(scope, "appArmorProfile")
            yield from _check_windows_options(scope)
    for container in pod.containers:
        yield from _check_privileges(pod, container)
    yield from _check_sysctls(pod)
    yield from _check_host_namespaces(pod)
    yield from _check_operating_system(pod)
    yield from _check_host_process(pod)
    if pod.annotations:
        yield from _check_annotation_values(pod)
        yield from _check_annotations_match_fields(pod)


def _check_ids(scope: Scope) -> Iterator[InvalidSetting]:
    context = scope.security_context
    ids: dict[FieldPath, Any] = {(field,): context.get(field) for field in ("runAsUser", "runAsGroup", "fsGroup")}
    for index, group in enumerate(list_or_empty(context.get("supplementalGroups"))):
        ids["supplementalGroups", index] = group
    for keys, value in ids.items():
        if isinstance(value, int | float) and not 0 <= value <= MAX_ID:
            yield InvalidSetting(scope.context_path(*keys), f"cannot be {value}", f"Use a number from 0 to {MAX_ID}.")


def _check_profile(scope: Scope, field: str) -> Iterator[InvalidSetting]:
    profile = scope.security_context.get(field)
    if not isinstance(profile, dict):
        return
    profile_type = profile.get("type")
    name = profile.get("localhostProfile")
    path = scope.context_path(field, "localhostProfile")
    if profile_type is None:
        yield InvalidSetting(scope.context_path(field, "type"), "is missing", "Set it to RuntimeDefault or Localhost.")
    elif profile_type != "Localhost":
        if name is not None:
            yield InvalidSetting(path, "may be set only when the type is Localhost", "Remove it, or change the type.")
    elif name is None:
        remedy = "Name the profile, or use type: RuntimeDefault."
        yield InvalidSetting(path, "must be set when the type is Localhost", remedy)
    elif field == "seccompProfile" and not _stays_within_directory(str(name)):
        remedy = "Give it from the kubelet's seccomp directory."
        yield InvalidSetting(path, "must be a relative path with no ..", remedy)
    elif field == "appArmorProfile" and not _is_apparmor_profile_name(str(name)):
        remedy = "Give the name of a profile on the node."
        yield InvalidSetting(path, "is empty, too long or padded with spaces", remedy)


def _stays_within_directory(path: str) -> bool:
    return not path.startswith("/") and ".." not in path.split("/")


def _is_apparmor_profile_name(name: str) -> bool:
    return 0 < len(name) <= _MAX_APPARMOR_PROFILE_LENGTH and name == name.strip()


def _check_windows_options(scope: Scope) -> Iterator[InvalidSetting]:
    options = mapping_or_empty(scope.security_context.get("windowsOptions"))
    for option in _WINDOWS_OPTIONS:
        value = options.get(option.field)
        if isinstance(value, str) and not re.fullmatch(option.pattern, value):
            path = scope.context_path("windowsOptions", option.field)
            yield InvalidSetting(path, "is not valid", f"Make it {option.pattern_in_words}.")


def _check_privileges(pod: PodView, container: Scope) -> Iterator[InvalidSetting]:
    context = container.security_context
    escalates = container.privileged or "CAP_SYS_ADMIN" in container.added_capabilities
    if escalates and context.get("allowPrivilegeEscalation") is False:
        path = container.context_path("allowPrivilegeEscalation")
        yield InvalidSetting(path, "cannot be false beside privileged or CAP_SYS_ADMIN", _REMOVE_ONE)
    if context.get("procMount") == "Unmasked" and not pod.has_user_namespace:
        path = container.context_path("procMount")
        yield InvalidSetting(path, "can be Unmasked only with hostUsers: false", "Set that, or remove it.")
    for index, mount in entries(container.fields.get("volumeMounts")):
        if mount.get("mountPropagation") == "Bidirectional" and not container.privileged:
            path = (*container.path, "volumeMounts", index, "mountPropagation")
            remedy = "Use HostToContainer or None."
            yield InvalidSetting(path, "can be Bidirectional only in a privileged container", remedy)
    if pod.has_user_namespace and container.fields.get("volumeDevices"):
        yield InvalidSetting((*container.path, "volumeDevices"), "cannot go with hostUsers: false", _REMOVE_ONE)


def _check_sysctls(pod: PodView) -> Iterator[InvalidSetting]:
    seen = set()
    for index, sysctl in entries(pod.pod_scope.security_context.get("sysctls")):
        name = str(sysctl.get("name") or "")
        path = pod.pod_scope.context_path("sysctls", index, "name")
        if len(name) > _MAX_SYSCTL_LENGTH or not _SYSCTL.fullmatch(name):
            yield InvalidSetting(path, "is not the name of a sysctl", "Write it as in net.ipv4.tcp_syncookies.")
        elif name in seen:
            yield InvalidSetting(path, f"repeats {name}", "Set it once.")
        seen.add(name)
        for field, shared in _SHARED_SYSCTLS.items():
            if pod.spec.get(field) is True and shared.fullmatch(name.replace("/", ".")):
                yield InvalidSetting(path, f"cannot be {name} with {field}: true", _REMOVE_ONE)


def _check_host_namespaces(pod: PodView) -> Iterator[InvalidSetting]:
    shared = [field for field in HOST_NAMESPACES if pod.spec.get(field) is True]
    if pod.has_user_namespace:
        for field in shared:
            yield InvalidSetting(("spec", field), "cannot go with hostUsers: false", _REMOVE_ONE)
    if "hostPID" in shared and pod.spec.get("shareProcessNamespace") is True:
        yield InvalidSetting(("spec", "shareProcessNamespace"), "cannot go with hostPID", _REMOVE_ONE)
    if "hostNetwork" in shared:
        for container_index, container in entries(pod.spec.get("containers")):
            for port_index, port in entries(container.get("ports")):
                if port.get("hostPort") not in (None, 0, port.get("containerPort")):
                    path = ("spec", "containers", container_index, "ports", port_index, "hostPort")
                    yield InvalidSetting(path, "must equal containerPort with hostNetwork: true", "Remove it.")


def _check_operating_system(pod: PodView) -> Iterator[InvalidSetting]:
    if not isinstance(pod.spec.get("os"), dict):
        return
    name = pod.spec["os"].get("name")
    if name not in ("linux", "windows"):
        yield InvalidSetting(("spec", "os", "name"), "must be linux or windows", "Use one of those, or remove os.")
        return
    for path in _fields_for_the_other_system(pod):
        yield InvalidSetting(path, f"cannot be set when os.name is {name}", "Remove it.")


def _fields_for_the_other_system(pod: PodView) -> Iterator[FieldPath]:
    forbidden = _LINUX_ONLY_FIELDS if pod.is_windows else ("windowsOptions",)
    for scope in pod.scopes:
        for field in forbidden:
            value = scope.security_context.get(field)
            is_empty_sysctls = scope is pod.pod_scope and field == "sysctls" and value == []
            if value is not None and not is_empty_sysctls:
                yield scope.context_path(field)
    if pod.is_windows:
        for field in ("hostUsers", "shareProcessNamespace"):
            if pod.spec.get(field) is not None:
                yield ("spec", field)
        for field in ("hostPID", "hostIPC"):
            if pod.spec.get(field):
                yield ("spec", field)


def _check_host_process(pod: PodView) -> Iterator[InvalidSetting]:
    enabled = [scope for scope in pod.scopes if _host_process(scope) is True]
    if not enabled:
        return
    path = enabled[0].context_path("windowsOptions", "hostProcess")
    disabled_somewhere = any(_host_process(scope) is False for scope in pod.scopes)
    unset_in_a_container = any(_host_process(container) is None for container in pod.containers)
    if disabled_somewhere or (unset_in_a_container and _host_process(pod.pod_scope) is None):
        yield InvalidSetting(path, "must be the same for the pod and every container", "Set it on the pod alone.")
    elif pod.spec.get("hostNetwork") is not True:
        yield InvalidSetting(path, "needs hostNetwork: true", "Set that, or remove it.")


def _host_process(scope: Scope) -> Any:
    return dig(scope.security_context, "windowsOptions", "hostProcess")


def _check_annotation_values(pod: PodView) -> Iterator[InvalidSetting]:
    container_names = [container.fields.get("name") for container in pod.containers]
    for raw_key, raw_value in pod.annotations.items():
        key = str(raw_key)
        value = str(raw_value or "")
        path = ("metadata", "annotations", key)
        if key == SECCOMP_ANNOTATION or key.startswith(seccomp.CONTAINER_ANNOTATION):
            valid = _is_seccomp_annotation_value(value)
        elif key.startswith(APPARMOR_ANNOTATION):
            valid = value in ("", "runtime/default", "unconfined") or value.startswith("localhost/")
            if key.removeprefix(APPARMOR_ANNOTATION) not in container_names:
                yield InvalidSetting(path, "names no container of this pod", "Correct the name, or remove it.")
        else:
            continue
        if not valid:
            yield InvalidSetting(path, "is not a profile", "Use runtime/default or localhost/PROFILE.")


def _is_seccomp_annotation_value(value: str) -> bool:
    if value.startswith("localhost/"):
        return _stays_within_directory(value.removeprefix("localhost/"))
    return value in ("runtime/default", "docker/default", "unconfined")


def _check_annotations_match_fields(pod: PodView) -> Iterator[InvalidSetting]:
    for scope in pod.scopes:
        yield from _check_annotation_matches(pod, seccomp.annotation_key(pod, scope), scope, "seccompProfile")
    # An AppArmor annotation overrides the pod's field, so only the container's own can disagree with it.
    for container in pod.containers:
        key = f"{APPARMOR_ANNOTATION}{container.fields.get('name')}"
        yield from _check_annotation_matches(pod, key, container, "appArmorProfile")


def _check_annotation_matches(pod: PodView, key: str, scope: Scope, field: str) -> Iterator[InvalidSetting]:
    profile = mapping_or_empty(scope.security_context.get(field))
    annotation_values_by_type = {
        "RuntimeDefault": ("runtime/default", "docker/default"),
        "Unconfined": ("unconfined",),
        "Localhost": (f"localhost/{profile.get('localhostProfile')}",),
    }
    matching = annotation_values_by_type.get(str(profile.get("type")))
    if matching and key in pod.annotations and pod.annotations[key] not in matching:
        yield InvalidSetting(("metadata", "annotations", key), f"disagrees with {field}", "Remove the annotation.")
