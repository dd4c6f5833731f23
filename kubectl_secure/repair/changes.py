"""Every change that a repair can make. Each is a named setting, and the value None removes its field.

The limits on a repair are kept here, in one place: no setting writes over a field that the user asked for, and none
can name an image, a namespace, a service account, an owner, or a label or annotation that claims anything.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from kubectl_secure.objects.fields import (
    APPARMOR_ANNOTATION,
    PROBES,
    SECCOMP_ANNOTATION,
    Object,
    child,
    containers,
    dig,
    effective,
    find_container,
)
from kubectl_secure.objects.quantity import RESOURCES
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.draft import HOME, Draft, give_home

SettingValues = Mapping[str, Any]
SCRATCH = "kubectl-secure-tmp"
SIZES = tuple(f"{side}.{resource}" for side in ("limits", "requests") for resource in RESOURCES)


def apply_plan(base: Draft, plan: SettingValues) -> Draft:
    draft = replace(base.copy(), via_job=bool(plan.get("job")) and base.purpose in ("shell", "run-once"))
    for setting, apply in _SETTERS.items():
        if setting in plan and (base.purpose != "debug" or setting in _EPHEMERAL_SETTINGS):
            apply(draft, plan[setting])
    return replace(draft, tentative_user=base.tentative_user and "uid" not in plan)


def _editable(draft: Draft) -> Iterator[tuple[Object, Object]]:
    """Each container that a repair may change, and what the user asked of it."""
    for container in [draft.main] if draft.purpose == "debug" else containers(draft.pod):
        yield container, find_container(draft.asked, container["name"]) or {}


def _put(target: Object, asked: Object, path: tuple[str, ...], value: Any) -> None:
    if dig(asked, *path) is not None:
        return
    if value is not None:
        child(target, *path[:-1])[path[-1]] = value
    elif parent := dig(target, *path[:-1]):
        parent.pop(path[-1], None)


def _in_pod(path: str, draft: Draft, value: Any) -> None:
    _put(draft.pod, draft.asked, tuple(path.split(".")), value)


def _in_containers(path: str, draft: Draft, value: Any) -> None:
    for container, asked in _editable(draft):
        _put(container, asked, tuple(path.split(".")), value)


def _at_both_levels(field: str, draft: Draft, value: Any) -> None:
    # The pod of an ephemeral container already exists, so its fields are not ones that the user asked for.
    inherited = {} if draft.purpose == "debug" else draft.asked
    for container, asked in _editable(draft):
        if effective(inherited, asked, field) is None:
            _put(container, {}, ("securityContext", field), value)
    if draft.purpose != "debug" and dig(draft.main, "securityContext", field) == value:
        _in_pod(f"spec.securityContext.{field}", draft, value)


def _user(draft: Draft, uid: int | None) -> None:
    if draft.image_user:
        return
    _at_both_levels("runAsUser", draft, uid)
    security_context = draft.main["securityContext"]
    if uid and security_context.get("runAsUser") == uid:
        _in_containers("securityContext.runAsNonRoot", draft, True)
        if not security_context.get("runAsGroup"):
            _group(draft, uid)
        give_home(draft)
    _keep_group_with_user(draft)


def _group(draft: Draft, gid: int | None) -> None:
    _at_both_levels("runAsGroup", draft, gid)
    _keep_group_with_user(draft)


def _keep_group_with_user(draft: Draft) -> None:
    """containerd refuses a sandbox that has a group and no user."""
    if draft.purpose != "debug" and dig(draft.pod, "spec", "securityContext", "runAsUser") is None:
        uid = draft.main["securityContext"].get("runAsUser")
        _in_pod(f"spec.securityContext.{'runAsGroup' if uid is None else 'runAsUser'}", draft, uid)


def _drop(draft: Draft, names: list[str]) -> None:
    for container, asked in _editable(draft):
        added = dig(container, "securityContext", "capabilities", "add") or []
        kept = [name for name in names if name.upper().removeprefix("CAP_") not in added]
        if not dig(container, "securityContext", "privileged"):
            _put(container, asked, ("securityContext", "capabilities", "drop"), list(dict.fromkeys(["ALL", *kept])))


def _seccomp(draft: Draft, profile: Object | None) -> None:
    if not draft.without_seccomp:
        _at_both_levels("seccompProfile", draft, profile)


def _seccomp_annotation(draft: Draft, _: object) -> None:
    if dig(draft.pod, "spec", "securityContext", "seccompProfile", "type") == "RuntimeDefault":
        _put(draft.pod, draft.asked, ("metadata", "annotations", SECCOMP_ANNOTATION), "runtime/default")


def _apparmor(draft: Draft, form: str) -> None:
    if form == "field":
        _at_both_levels("appArmorProfile", draft, {"type": "RuntimeDefault"})
    elif draft.purpose != "debug":
        for container, _ in _editable(draft):
            path = ("metadata", "annotations", APPARMOR_ANNOTATION + container["name"])
            _put(draft.pod, draft.asked, path, "runtime/default")


def _scratch(draft: Draft, volume: Object | None) -> None:
    mounts = draft.main.get("volumeMounts") or []
    if volume is not None and dig(draft.main, "securityContext", "readOnlyRootFilesystem"):
        if all(mount["mountPath"].rstrip("/") != HOME for mount in mounts):
            draft.main["volumeMounts"] = [*mounts, {"name": SCRATCH, "mountPath": HOME}]
            draft.pod["spec"]["volumes"] = [
                *(draft.pod["spec"].get("volumes") or []),
                {"name": SCRATCH, "emptyDir": volume},
            ]
        give_home(draft)


def _probe(field: str, draft: Draft, _: object) -> None:
    # It does nothing, and fails too seldom to kill a container that has no shell. Some rules want probes to differ.
    probe = {"exec": {"command": ["sh", "-c", f": {field}"]}, "failureThreshold": 100000}
    if draft.purpose != "run":
        for container, asked in _editable(draft):
            if container in draft.pod["spec"]["containers"]:
                _put(container, asked, (field,), probe)


def _without_keepalive(draft: Draft, _: object) -> None:
    if lifetime.has_keepalive(draft):
        lifetime.use_deadline_instead(draft)


def _without_ours(kind: str, draft: Draft, _: object) -> None:
    theirs = dig(draft.asked, "metadata", kind) or {}
    entries = child(draft.pod, "metadata", kind)
    for key in entries.keys() - theirs.keys():
        if "kubectl-secure" in (entries[key], key.partition("/")[0]):
            del entries[key]


def _without_our_variables(draft: Draft, _: object) -> None:
    theirs = dig(find_container(draft.asked, draft.container), "env")
    if theirs:
        draft.main["env"] = list(theirs)
    else:
        draft.main.pop("env", None)


# In the order in which they are applied.
_SETTERS: dict[str, Callable[[Draft, Any], None]] = {
    "uid": _user,
    "gid": _group,
    "fsGroup": partial(_in_pod, "spec.securityContext.fsGroup"),
    "groups": partial(_in_pod, "spec.securityContext.supplementalGroups"),
    "groupChange": partial(_in_pod, "spec.securityContext.fsGroupChangePolicy"),
    "drop": _drop,
    "seccomp": _seccomp,
    "seccompAnnotation": _seccomp_annotation,
    "apparmor": _apparmor,
    "readOnlyRoot": partial(_in_containers, "securityContext.readOnlyRootFilesystem"),
    "scratch": _scratch,
    **{size: partial(_in_containers, f"resources.{size}") for size in SIZES},
    **{probe: partial(_probe, probe) for probe in PROBES},
    "pullPolicy": partial(_in_containers, "imagePullPolicy"),
    "serviceLinks": partial(_in_pod, "spec.enableServiceLinks"),
    "hostUsers": partial(_in_pod, "spec.hostUsers"),
    "noKeepalive": _without_keepalive,
    "deadline": partial(_in_pod, "spec.activeDeadlineSeconds"),
    "grace": partial(_in_pod, "spec.terminationGracePeriodSeconds"),
    "noLabels": partial(_without_ours, "labels"),
    "noAnnotations": partial(_without_ours, "annotations"),
    "noVariables": _without_our_variables,
}
_EPHEMERAL_SETTINGS = (
    "uid",
    "gid",
    "drop",
    "seccomp",
    "apparmor",
    "readOnlyRoot",
    "pullPolicy",
    "noKeepalive",
    "noVariables",
)

_DESCRIPTIONS = {
    "uid": "run as user {}",
    "gid": "run as group {}",
    "fsGroup": "set fsGroup {}",
    "groups": "join groups {}",
    "groupChange": "set fsGroupChangePolicy {}",
    "drop": "drop {} by name",
    "seccomp": "use seccomp profile {}",
    "seccompAnnotation": "state the seccomp profile in an annotation too",
    "apparmor": "use the runtime's AppArmor profile",
    "readOnlyRoot": "make the root filesystem read-only",
    "scratch": "mount an emptyDir at /tmp",
    "pullPolicy": "set imagePullPolicy {}",
    "serviceLinks": "turn service links off",
    "hostUsers": "use a user namespace",
    "noKeepalive": "end by a deadline instead of holding stdin",
    "deadline": "end after {} s",
    "grace": "set a grace period of {} s",
    "noLabels": "leave out our labels",
    "noAnnotations": "leave out our annotations, so cleanup will not find this pod",
    "noVariables": "leave HOME and USER unset",
    "job": "launch through a Job",
    **{probe: f"add a {probe} that does nothing" for probe in PROBES},
    **{size: f"{size}={{}}" for size in SIZES},
}
_UNSET_DESCRIPTIONS = {"uid": "leave the user to the server", "gid": "leave the group to the server"}
_UNSET_DESCRIPTIONS |= {"seccomp": "leave the seccomp profile to the server", "scratch": "leave /tmp read-only too"}


def describe(setting: str, value: Any) -> str:
    if value is None:
        return _UNSET_DESCRIPTIONS.get(setting, f"leave {setting} unset")
    shown = " ".join(
        map(str, value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value])
    )
    return _DESCRIPTIONS[setting].format(shown)
