"""What a workload needs in order to keep running after an edit, and what only its owner can decide.

Admission does not show that a pod runs. The image's user and files, and a volume's owner, cannot be read from here.
"""

import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from kubectl_secure.objects.fields import PROBES, Object, dig
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import entries, list_or_empty, mapping_or_empty
from kubectl_secure.objects.workload import Workload
from kubectl_secure.pod_security.pod_view import PodView, Scope
from kubectl_secure.podspec.volumes import storage_source

PORT_SYSCTL = "net.ipv4.ip_unprivileged_port_start"
_FIRST_UNPRIVILEGED_PORT = 1024
_POD_CONTEXT = ("spec", "securityContext")
_HOOKS = ("postStart", "preStop")
# A program that fails for any user but root, at the start of a shell command.
_ROOT_ONLY_PROGRAM = re.compile(
    r"(?:^|[;&|(\n]|\b(?:then|do|exec)\s)\s*(?:/[\w/]*/)?"
    r"(chown|chroot|su|sudo|gosu|su-exec|useradd|adduser|mount|sysctl|iptables|apt|apt-get|apk|yum|dnf)(?:\s|$)"
)

_NEEDS_USER = (
    "it must run as a user other than root, and names none. "
    "Pass --uid N to run it as N, or --uid image if its image has a numeric user other than 0"
)
NEEDS_NUMERIC_UID = "the policy wants a runAsUser. Pass --uid N, with a user that the policy allows and the image suits"


@dataclass(frozen=True)
class OwnerChoices:
    """What only a workload's owner can decide: --uid, --fs-group and --read-only-root. They hold for every workload."""

    # `image` says that the images have a numeric user other than 0.
    uid: int | Literal["image"] | None = None
    fs_group: int | None = None
    read_only_root: bool = False

    @property
    def numeric_uid(self) -> int | None:
        return self.uid if isinstance(self.uid, int) else None


@dataclass
class ProposedEdits:
    edits: list[Edit]
    # While there are any, the edits must not be written.
    obstacles: list[str] = field(default_factory=list)


def add_supporting_edits(
    workload: Workload, edits: list[Edit], choices: OwnerChoices, services: Sequence[Object] = ()
) -> ProposedEdits:
    """Add to the edits that admission asks for those that keep the workload running."""
    proposal = ProposedEdits(list(edits))
    # Each step sees the edits of the steps before it.
    _choose_user(_EditedPod(workload, proposal), choices)
    _give_group_a_user(_EditedPod(workload, proposal), choices)
    edited = _EditedPod(workload, proposal)
    _keep_volumes_usable(edited, choices)
    _keep_low_ports_bindable(edited, services)
    for container in edited.containers:
        proposal.obstacles += _what_would_stop_working(container, choices)
    proposal.obstacles = list(dict.fromkeys(proposal.obstacles))
    return proposal


@dataclass(frozen=True)
class _EditedContainer:
    """One container, with the securityContext that applies to it before the edits and after them."""

    scope: Scope
    before: Object
    after: Object

    def changes(self, name: str) -> bool:
        return bool(self.before.get(name) != self.after.get(name))

    def gains(self, name: str) -> bool:
        return self.before.get(name) is None and self.after.get(name) is not None

    @property
    def newly_dropped(self) -> list[Any]:
        dropped_before = list_or_empty(dig(self.before, "capabilities", "drop"))
        dropped_after = list_or_empty(dig(self.after, "capabilities", "drop"))
        return [name for name in dropped_after if name not in dropped_before]

    @property
    def needs_non_root_user(self) -> bool:
        """Whether the edits break it if its image runs as root. Only root has capabilities to lose."""
        if self.after.get("runAsUser") is not None or self.before.get("runAsNonRoot") is not None:
            return False
        return self.changes("runAsNonRoot") or bool(self.newly_dropped)


class _EditedPod:
    """The pod with the edits that were proposed when this was made. Later edits go to the proposal alone."""

    def __init__(self, workload: Workload, proposal: ProposedEdits) -> None:
        self.workload = workload
        self.proposal = proposal
        before = PodView(workload.template)
        self.view = PodView(workload.edited(proposal.edits).template)
        self.containers = [
            _EditedContainer(new, _effective_context(before, old), _effective_context(self.view, new))
            for old, new in zip(before.containers, self.view.containers, strict=True)
        ]

    def set_on_pod(self, name: str, value: object) -> None:
        if isinstance(self.view.spec.get("securityContext"), dict | None):
            self.proposal.edits.append(Edit((*_POD_CONTEXT, name), value))

    def set_on_container(self, container: _EditedContainer, name: str, value: object) -> None:
        self.proposal.edits.append(Edit(container.scope.context_path(name), value))

    def add_obstacle(self, reason: str) -> None:
        self.proposal.obstacles.append(reason)


def _effective_context(pod: PodView, container: Scope) -> Object:
    own = {name: value for name, value in container.security_context.items() if value is not None}
    return pod.pod_scope.security_context | own


def _choose_user(edited: _EditedPod, choices: OwnerChoices) -> None:
    containers = edited.containers
    uid = choices.numeric_uid
    if any(each.changes("runAsUser") and each.after["runAsUser"] != uid for each in containers):
        edited.add_obstacle(NEEDS_NUMERIC_UID)
    without_user = [each for each in containers if each.needs_non_root_user]
    if not without_user or choices.uid == "image":
        return
    if edited.view.is_windows:
        if not all(dig(each.after, "windowsOptions", "runAsUserName") for each in without_user):
            edited.add_obstacle("it names no user. Set runAsUserName, or pass --uid image if the image's is no admin")
    elif uid is None:
        edited.add_obstacle(_NEEDS_USER)
    elif len(without_user) == len(containers):
        edited.set_on_pod("runAsUser", uid)
        if edited.view.pod_scope.security_context.get("runAsGroup") is None:
            edited.set_on_pod("runAsGroup", uid)
    else:
        # On the pod, the user and group would also reach the containers that have their own, or their image's.
        for each in without_user:
            edited.set_on_container(each, "runAsUser", uid)
            if each.after.get("runAsGroup") is None:
                edited.set_on_container(each, "runAsGroup", uid)


def _give_group_a_user(edited: _EditedPod, choices: OwnerChoices) -> None:
    """A pod-level group with no pod-level user is admitted, and then containerd refuses the sandbox."""
    sets_group = any(edit.path == (*_POD_CONTEXT, "runAsGroup") for edit in edited.proposal.edits)
    if not sets_group or edited.view.pod_scope.security_context.get("runAsUser") is not None:
        return
    users = [each.after.get("runAsUser") for each in edited.containers]
    user = choices.numeric_uid if None in users else users[0]
    if user is None:
        edited.add_obstacle("the policy wants the pod's runAsGroup, which needs a runAsUser too. Pass --uid N")
    else:
        edited.set_on_pod("runAsUser", user)


def _keep_volumes_usable(edited: _EditedPod, choices: OwnerChoices) -> None:
    """A new user or group may not be able to use the files that the old one did."""
    context = edited.view.pod_scope.security_context
    volumes = _volumes_by_name(edited.workload)
    fs_group_helps: list[str] = []
    fs_group_does_not_help: list[str] = []
    for container in edited.containers:
        will_need_user = container.needs_non_root_user and choices.uid is None
        if not (will_need_user or container.changes("runAsUser") or container.changes("runAsGroup")):
            continue
        for _, device in entries(container.scope.fields.get("volumeDevices")):
            fs_group_does_not_help.append(str(device.get("name")))
        for _, mount in entries(container.scope.fields.get("volumeMounts")):
            name = str(mount.get("name"))
            volume = volumes.get(name, {})
            if _ignores_fs_group(volume):
                fs_group_does_not_help.append(name)
            elif _has_restricted_files(volume):
                fs_group_helps.append(name)
    has_fs_group = context.get("fsGroup") is not None
    if has_fs_group and context.get("fsGroupChangePolicy") == "OnRootMismatch":
        # With this policy the kubelet leaves the files that the old user made as they are.
        fs_group_does_not_help += fs_group_helps
    elif has_fs_group:
        _confirm_existing_fs_group(edited, choices, fs_group_helps)
    elif fs_group_helps:
        _add_fs_group(edited, choices, fs_group_helps)
    if fs_group_does_not_help:
        edited.add_obstacle(
            f"{_may_be_unusable(fs_group_does_not_help)}, and fsGroup would not change them. "
            "Set runAsUser and runAsGroup to their owner"
        )


def _confirm_existing_fs_group(edited: _EditedPod, choices: OwnerChoices, needed: list[str]) -> None:
    """Root can use a claim whether or not the pod's fsGroup has any effect on it, and another user cannot."""
    claims = [name for name in volumes_changed_by_fs_group(edited.workload) if name in needed]
    if claims and choices.fs_group is None:
        group = edited.view.pod_scope.security_context["fsGroup"]
        edited.add_obstacle(
            f"{_may_be_unusable(claims)}, since some storage, such as NFS or a host path, ignores fsGroup. "
            f"If group {group} can use them, pass --fs-group {group} with --uid N; "
            "or set runAsUser to their owner"
        )


def _add_fs_group(edited: _EditedPod, choices: OwnerChoices, needed: list[str]) -> None:
    """An fsGroup acts on every volume of the pod, whichever container mounts it."""
    problem = _may_be_unusable(needed)
    unrelated = [name for name in volumes_changed_by_fs_group(edited.workload) if name not in needed]
    if unrelated:
        edited.add_obstacle(
            f"{problem}, and an fsGroup would also change those of {name_volumes(unrelated)} for good. "
            "Set runAsUser to their owner, or set fsGroup by hand"
        )
    elif choices.fs_group is None:
        edited.add_obstacle(
            f"{problem}. With --uid N, also pass --fs-group N, which changes their group and mode for good; "
            "or set runAsUser to their owner"
        )
    else:
        edited.set_on_pod("fsGroup", choices.fs_group)


def _may_be_unusable(volume_names: list[str]) -> str:
    return f"a new user may be unable to use the files of {name_volumes(volume_names)}"


def volumes_changed_by_fs_group(workload: Workload) -> list[str]:
    """The names of the claims and other storage volumes whose files an fsGroup may change."""
    volumes = _volumes_by_name(workload)
    return [name for name, volume in volumes.items() if _is_storage(volume) and not _ignores_fs_group(volume)]


def _volumes_by_name(workload: Workload) -> dict[str, Object]:
    listed = entries(dig(workload.template, "spec", "volumes"))
    volumes = {str(volume.get("name")): volume for _, volume in listed}
    # A PVC from volumeClaimTemplates has files with an owner, as a generic ephemeral volume has.
    for name in workload.claim_template_names:
        volumes[str(name)] = {"ephemeral": {}}
    return volumes


def _is_storage(volume: Object) -> bool:
    if dig(volume, "csi", "readOnly"):  # Such as a secret store's, which anyone in the pod may read.
        return False
    return storage_source(volume) is not None or "ephemeral" in volume


def _ignores_fs_group(volume: Object) -> bool:
    read_only = _is_storage(volume) and bool(dig(storage_source(volume), "readOnly"))
    return read_only or "hostPath" in volume or "nfs" in volume


def _has_restricted_files(volume: Object) -> bool:
    """Whether its files may be closed to an arbitrary user."""
    if _is_storage(volume):
        return True
    return any(isinstance(mode, int) and not mode & stat.S_IROTH for mode in _file_modes(volume))


def _file_modes(value: Any) -> Iterator[Any]:
    """The modes of the files of a Secret, ConfigMap, projected or downward API volume."""
    for key, item in mapping_or_empty(value).items():
        if key in ("mode", "defaultMode"):
            yield item
        for inner in list_or_empty(item) or [item]:
            yield from _file_modes(inner)


def name_volumes(names: list[str]) -> str:
    unique = list(dict.fromkeys(names))
    noun = "volume" if len(unique) == 1 else "volumes"
    return f"{noun} {', '.join(unique)}"


def _keep_low_ports_bindable(edited: _EditedPod, services: Sequence[Object]) -> None:
    affected = [each for each in edited.containers if _may_lose_low_ports(each)]
    if not affected or edited.view.is_windows:
        return
    ports = _service_ports(edited.workload, services)
    for container in affected:
        ports += _declared_ports(container.scope.fields)
    low = [port for port in ports if type(port) is int and 0 < port < _FIRST_UNPRIVILEGED_PORT]
    if not low:
        return
    port = min(low)
    sysctls = list_or_empty(edited.view.pod_scope.security_context.get("sysctls"))
    stated = _stated_port_start(sysctls)
    if edited.view.spec.get("hostNetwork"):
        edited.add_obstacle(f"it could no longer bind port {port} of the node. Move it to a port above 1023")
    elif stated is None:
        edited.set_on_pod("sysctls", [*sysctls, {"name": PORT_SYSCTL, "value": str(port)}])
    elif not stated.isdecimal() or int(stated) > port:
        edited.add_obstacle(f"it could no longer bind port {port}. Lower its sysctl {PORT_SYSCTL} to {port}")


def _stated_port_start(sysctls: list[Any]) -> str | None:
    for sysctl in sysctls:
        if str(dig(sysctl, "name")).replace("/", ".") == PORT_SYSCTL:
            return str(dig(sysctl, "value"))
    return None


def _may_lose_low_ports(container: _EditedContainer) -> bool:
    if container.changes("runAsUser") or container.changes("runAsNonRoot"):
        return True
    # A user other than root gets the capability from the program's file, which is an escalation.
    non_root = container.after.get("runAsUser") or container.after.get("runAsNonRoot")
    if non_root and container.changes("allowPrivilegeEscalation"):
        return True
    return any(name in ("ALL", "NET_BIND_SERVICE") for name in container.newly_dropped)


def _declared_ports(container: Object) -> list[Any]:
    ports = [port.get("containerPort") for _, port in entries(container.get("ports"))]
    for probe in PROBES:
        ports += [dig(container, probe, handler, "port") for handler in ("httpGet", "tcpSocket", "grpc")]
    return ports


def _service_ports(workload: Workload, services: Sequence[Object]) -> list[Any]:
    """The target ports of the Services that select the workload's pods."""
    labels = mapping_or_empty(dig(workload.template, "metadata", "labels"))
    ports = []
    for service in services:
        selector = mapping_or_empty(dig(service, "spec", "selector"))
        namespace = str(dig(service, "metadata", "namespace") or "")
        if namespace and workload.namespace and namespace != workload.namespace:
            continue
        if selector and selector.items() <= labels.items():
            for _, port in entries(dig(service, "spec", "ports")):
                ports.append(port.get("targetPort") or port.get("port"))
    return ports


def _what_would_stop_working(container: _EditedContainer, choices: OwnerChoices) -> Iterator[str]:
    name = str(container.scope)
    command = _root_only_program_of(container.scope.fields)
    chose_root = container.after.get("runAsUser") == 0 or container.after.get("runAsNonRoot") is False
    if container.newly_dropped and chose_root and not container.after.get("runAsUser"):
        yield f"{name} runs as root, and may need its capabilities. Drop them by hand, and add back those it uses"
    if container.changes("runAsUser"):
        added = [each for each in container.scope.added_capabilities if each != "NET_BIND_SERVICE"]
        if added or container.scope.privileged:
            yield f"{name} is privileged or adds capabilities, which only root can use. Set its runAsUser by hand"
    if container.changes("runAsUser") or container.needs_non_root_user:
        argument = _first_root_only_program(_first_argument(container.scope.fields))
        if command:
            yield f"{name} runs {command}, which needs root. Remove that step, or set its runAsUser by hand"
        elif argument:
            yield (
                f"{name} has args that start with {argument}, which needs root if the image has no entrypoint. "
                "State its command, or set its runAsUser by hand"
            )
    if command == "sudo" and container.changes("allowPrivilegeEscalation"):
        yield f"{name} runs sudo, which fails with allowPrivilegeEscalation: false. Remove that step"
    if container.changes("readOnlyRootFilesystem") and not choices.read_only_root:
        yield "the policy wants a read-only root filesystem. Pass --read-only-root if it writes only to its volumes"
    if container.gains("appArmorProfile"):
        yield "the policy wants an AppArmor profile, and a node with no AppArmor refuses such a pod. Set it by hand"


def _root_only_program_of(container: Object) -> str:
    """The first program that needs root in its command, lifecycle hooks and probes."""
    command = list_or_empty(container.get("command"))
    arguments = list_or_empty(container.get("args"))
    texts = command[:1] + _shell_scripts(command + arguments)
    handlers = [dig(container, "lifecycle", hook) for hook in _HOOKS]
    handlers += [container.get(probe) for probe in PROBES]
    for handler in handlers:
        words = list_or_empty(dig(handler, "exec", "command"))
        texts += words[:1] + _shell_scripts(words)
    return _first_root_only_program(texts)


def _first_argument(container: Object) -> list[Any]:
    """With no command, it is a program if the image has no entrypoint, and otherwise only an argument."""
    return [] if container.get("command") else list_or_empty(container.get("args"))[:1]


def _shell_scripts(words: list[Any]) -> list[str]:
    """A script is the first operand after a shell's -c, which may stand among other options, as in `-ceo pipefail`."""
    scripts = []
    script_follows = False
    option_name_follows = False
    for word in map(str, words):
        if re.fullmatch(r"[-+][a-zA-Z]+", word):
            script_follows |= "c" in word
            option_name_follows = "o" in word.lower()
        elif option_name_follows:
            option_name_follows = False
        elif script_follows and not word.startswith("-"):
            script_follows = False
            scripts.append(word)
    return scripts


def _first_root_only_program(texts: list[Any]) -> str:
    for text in texts:
        match = _ROOT_ONLY_PROGRAM.search(str(text))
        if match:
            return match[1]
    return ""
