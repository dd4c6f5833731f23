"""What a workload needs in order to keep running after an edit, and what only its owner can decide.

Admission does not show that a pod runs. The image's user and files, and a volume's owner, cannot be read from here.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.shapes import entries, list_or_empty, mapping_or_empty
from kubectl_secure.objects.workload import Workload
from kubectl_secure.pod_security.subject import Scope, Subject
from kubectl_secure.podspec.volumes import storage_source

PORT_SYSCTL = "net.ipv4.ip_unprivileged_port_start"
_FIRST_UNPRIVILEGED_PORT = 1024
_POD_CONTEXT = ("spec", "securityContext")
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
_HOOKS = ("postStart", "preStop")
# A program that fails for any user but root, at the start of a shell command.
_ROOT_COMMAND = re.compile(
    r"(?:^|[;&|(\n]|\b(?:then|do|exec)\s)\s*(?:/[\w/]*/)?"
    r"(chown|chroot|su|sudo|gosu|su-exec|useradd|adduser|mount|sysctl|iptables|apt|apt-get|apk|yum|dnf)(?:\s|$)"
)

CHOOSE_USER = (
    "it must run as a user other than root, and names none. "
    "Pass --uid N to run it as N, or --uid image if its image has a numeric user other than 0"
)
CHOOSE_NUMBER = "the policy wants a runAsUser. Pass --uid N, with a user that the policy allows and the image suits"


@dataclass(frozen=True)
class Choices:
    """The answers that flags give, for every workload of the input."""

    # `image` says that the images have a numeric user other than 0.
    uid: int | Literal["image"] | None = None
    fs_group: int | None = None
    read_only_root: bool = False

    @property
    def numeric_uid(self) -> int | None:
        return self.uid if isinstance(self.uid, int) else None


@dataclass
class Proposal:
    edits: list[Edit]
    # While there are any, the edits must not be written.
    obstacles: list[str] = field(default_factory=list)


def complete(workload: Workload, edits: list[Edit], choices: Choices, services: Sequence[Object] = ()) -> Proposal:
    """Add to the edits that admission asks for those that keep the workload running."""
    proposal = Proposal(list(edits))
    # Each step sees the edits of the steps before it.
    _choose_user(_Comparison(workload, proposal), choices)
    _give_group_a_user(_Comparison(workload, proposal), choices)
    comparison = _Comparison(workload, proposal)
    _keep_volumes(comparison, choices)
    _keep_ports(comparison, services)
    for container in comparison.containers:
        proposal.obstacles += _lost_abilities(container, choices)
    proposal.obstacles = list(dict.fromkeys(proposal.obstacles))
    return proposal


@dataclass(frozen=True)
class _Container:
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
        had = list_or_empty(dig(self.before, "capabilities", "drop"))
        return [name for name in list_or_empty(dig(self.after, "capabilities", "drop")) if name not in had]

    @property
    def needs_non_root_user(self) -> bool:
        """Whether the edits break it if its image runs as root. Only root has capabilities to lose."""
        if self.after.get("runAsUser") is not None or self.before.get("runAsNonRoot") is not None:
            return False
        return self.changes("runAsNonRoot") or bool(self.newly_dropped)


class _Comparison:
    def __init__(self, workload: Workload, proposal: Proposal) -> None:
        self.workload = workload
        self.proposal = proposal
        before = Subject(workload.template)
        self.pod = Subject(workload.edited(proposal.edits).template)
        self.containers = [
            _Container(new, _effective(before, old), _effective(self.pod, new))
            for old, new in zip(before.containers, self.pod.containers, strict=True)
        ]

    def set_on_pod(self, name: str, value: object) -> None:
        if isinstance(self.pod.spec.get("securityContext"), dict | None):
            self.proposal.edits.append(Edit((*_POD_CONTEXT, name), value))

    def add_obstacle(self, reason: str) -> None:
        self.proposal.obstacles.append(reason)


def _effective(pod: Subject, container: Scope) -> Object:
    return pod.top.context | {name: value for name, value in container.context.items() if value is not None}


def _choose_user(comparison: _Comparison, choices: Choices) -> None:
    containers, uid = comparison.containers, choices.numeric_uid
    if any(each.changes("runAsUser") and each.after["runAsUser"] != uid for each in containers):
        comparison.add_obstacle(CHOOSE_NUMBER)
    undecided = [each for each in containers if each.needs_non_root_user]
    if not undecided or choices.uid == "image":
        return
    if comparison.pod.windows:
        if not all(dig(each.after, "windowsOptions", "runAsUserName") for each in undecided):
            comparison.add_obstacle(
                "it names no user. Set runAsUserName, or pass --uid image if the image's is no admin"
            )
    elif uid is None:
        comparison.add_obstacle(CHOOSE_USER)
    elif len(undecided) == len(containers):
        comparison.set_on_pod("runAsUser", uid)
        if comparison.pod.top.context.get("runAsGroup") is None:
            comparison.set_on_pod("runAsGroup", uid)
    else:
        # On the pod, the user and group would also reach the containers that have their own, or their image's.
        for each in undecided:
            comparison.proposal.edits.append(Edit(each.scope.at("runAsUser"), uid))
            if each.after.get("runAsGroup") is None:
                comparison.proposal.edits.append(Edit(each.scope.at("runAsGroup"), uid))


def _give_group_a_user(comparison: _Comparison, choices: Choices) -> None:
    """A pod-level group with no pod-level user is admitted, and then containerd refuses the sandbox."""
    sets_group = any(edit.path == (*_POD_CONTEXT, "runAsGroup") for edit in comparison.proposal.edits)
    if not sets_group or comparison.pod.top.context.get("runAsUser") is not None:
        return
    users = [each.after.get("runAsUser") for each in comparison.containers]
    user = choices.numeric_uid if None in users else users[0]
    if user is None:
        comparison.add_obstacle("the policy wants the pod's runAsGroup, which needs a runAsUser too. Pass --uid N")
    else:
        comparison.set_on_pod("runAsUser", user)


def _keep_volumes(comparison: _Comparison, choices: Choices) -> None:
    """A new user or group may not be able to use the files that the old one did."""
    context = comparison.pod.top.context
    volumes = _volumes_by_name(comparison.workload)
    regroupable, others = [], []
    for container in comparison.containers:
        undecided = container.needs_non_root_user and choices.uid is None
        if not (undecided or container.changes("runAsUser") or container.changes("runAsGroup")):
            continue
        others += [str(device.get("name")) for _, device in entries(container.scope.body.get("volumeDevices"))]
        for _, mount in entries(container.scope.body.get("volumeMounts")):
            name = str(mount.get("name"))
            volume = volumes.get(name, {})
            if _ignores_fs_group(volume):
                others.append(name)
            elif _has_owner(volume):
                regroupable.append(name)
    has_fs_group = context.get("fsGroup") is not None
    if has_fs_group and context.get("fsGroupChangePolicy") == "OnRootMismatch":
        # With this policy the kubelet leaves the files that the old user made as they are.
        others += regroupable
    elif has_fs_group:
        _confirm_fs_group(comparison, choices, regroupable)
    elif regroupable:
        _add_fs_group(comparison, choices, regroupable)
    if others:
        comparison.add_obstacle(
            f"a new user may be unable to use the files of {name_volumes(others)}, and fsGroup would not change them. "
            "Set runAsUser and runAsGroup to their owner"
        )


def _confirm_fs_group(comparison: _Comparison, choices: Choices, needed: list[str]) -> None:
    """Root can use a claim whether or not the pod's fsGroup has any effect on it, and another user cannot."""
    claims = [name for name in regrouped_claims(comparison.workload) if name in needed]
    if claims and choices.fs_group is None:
        group = comparison.pod.top.context["fsGroup"]
        comparison.add_obstacle(
            f"a new user may be unable to use the files of {name_volumes(claims)}, since some storage, such as NFS or "
            f"a host path, ignores fsGroup. If group {group} can use them, pass --fs-group {group} with --uid N; "
            "or set runAsUser to their owner"
        )


def _add_fs_group(comparison: _Comparison, choices: Choices, needed: list[str]) -> None:
    """An fsGroup acts on every volume of the pod, whichever container mounts it."""
    problem = f"a new user may be unable to use the files of {name_volumes(needed)}"
    unrelated = [name for name in regrouped_claims(comparison.workload) if name not in needed]
    if unrelated:
        comparison.add_obstacle(
            f"{problem}, and an fsGroup would also change those of {name_volumes(unrelated)} for good. "
            "Set runAsUser to their owner, or set fsGroup by hand"
        )
    elif choices.fs_group is None:
        comparison.add_obstacle(
            f"{problem}. With --uid N, also pass --fs-group N, which changes their group and mode for good; "
            "or set runAsUser to their owner"
        )
    else:
        comparison.set_on_pod("fsGroup", choices.fs_group)


def regrouped_claims(workload: Workload) -> list[str]:
    """The names of the claims and other storage volumes whose files an fsGroup may change."""
    volumes = _volumes_by_name(workload)
    return [name for name, volume in volumes.items() if _is_storage(volume) and not _ignores_fs_group(volume)]


def _volumes_by_name(workload: Workload) -> dict[str, Object]:
    listed = entries(dig(workload.template, "spec", "volumes"))
    volumes = {str(volume.get("name")): volume for _, volume in listed}
    return volumes | {str(name): {"ephemeral": {}} for name in workload.claim_templates}


def _is_storage(volume: Object) -> bool:
    if dig(volume, "csi", "readOnly"):  # Such as a secret store's, which anyone in the pod may read.
        return False
    return storage_source(volume) is not None or "ephemeral" in volume


def _ignores_fs_group(volume: Object) -> bool:
    read_only = _is_storage(volume) and bool(dig(storage_source(volume), "readOnly"))
    return read_only or "hostPath" in volume or "nfs" in volume


def _has_owner(volume: Object) -> bool:
    """Whether its files may be closed to an arbitrary user."""
    return _is_storage(volume) or any(isinstance(mode, int) and not mode & 0o004 for mode in _modes(volume))


def _modes(value: Any) -> Iterator[Any]:
    """Those of the files of a Secret, ConfigMap, projected or downward API volume."""
    for key, item in mapping_or_empty(value).items():
        if key in ("mode", "defaultMode"):
            yield item
        for inner in list_or_empty(item) or [item]:
            yield from _modes(inner)


def name_volumes(names: list[str]) -> str:
    unique = list(dict.fromkeys(names))
    return f"{'volume' if len(unique) == 1 else 'volumes'} {', '.join(unique)}"


def _keep_ports(comparison: _Comparison, services: Sequence[Object]) -> None:
    affected = [each for each in comparison.containers if _may_lose_low_ports(each)]
    if not affected or comparison.pod.windows:
        return
    ports = [port for each in affected for port in _declared_ports(each.scope.body)]
    ports += _service_ports(comparison.workload, services)
    low = [port for port in ports if type(port) is int and 0 < port < _FIRST_UNPRIVILEGED_PORT]
    if not low:
        return
    port = min(low)
    sysctls = list_or_empty(comparison.pod.top.context.get("sysctls"))
    stated = [str(dig(each, "value")) for each in sysctls if str(dig(each, "name")).replace("/", ".") == PORT_SYSCTL]
    if comparison.pod.spec.get("hostNetwork"):
        comparison.add_obstacle(f"it could no longer bind port {port} of the node. Move it to a port above 1023")
    elif not stated:
        comparison.set_on_pod("sysctls", [*sysctls, {"name": PORT_SYSCTL, "value": str(port)}])
    elif not stated[0].isdecimal() or int(stated[0]) > port:
        comparison.add_obstacle(f"it could no longer bind port {port}. Lower its sysctl {PORT_SYSCTL} to {port}")


def _may_lose_low_ports(container: _Container) -> bool:
    if container.changes("runAsUser") or container.changes("runAsNonRoot"):
        return True
    # A user other than root gets the capability from the program's file, which is an escalation.
    non_root = container.after.get("runAsUser") or container.after.get("runAsNonRoot")
    if non_root and container.changes("allowPrivilegeEscalation"):
        return True
    return any(name in ("ALL", "NET_BIND_SERVICE") for name in container.newly_dropped)


def _declared_ports(container: Object) -> list[Any]:
    ports = [port.get("containerPort") for _, port in entries(container.get("ports"))]
    for probe in _PROBES:
        ports += [dig(container, probe, handler, "port") for handler in ("httpGet", "tcpSocket", "grpc")]
    return ports


def _service_ports(workload: Workload, services: Sequence[Object]) -> list[Any]:
    labels = mapping_or_empty(dig(workload.template, "metadata", "labels"))
    ports = []
    for service in services:
        selector = mapping_or_empty(dig(service, "spec", "selector"))
        namespaces = {str(dig(service, "metadata", "namespace") or ""), workload.namespace} - {""}
        if selector and selector.items() <= labels.items() and len(namespaces) < 2:
            ports += [port.get("targetPort") or port.get("port") for _, port in entries(dig(service, "spec", "ports"))]
    return ports


def _lost_abilities(container: _Container, choices: Choices) -> Iterator[str]:
    name = str(container.scope)
    command = _root_command(container.scope.body)
    chose_root = container.after.get("runAsUser") == 0 or container.after.get("runAsNonRoot") is False
    if container.newly_dropped and chose_root and not container.after.get("runAsUser"):
        yield f"{name} runs as root, and may need its capabilities. Drop them by hand, and add back those it uses"
    if container.changes("runAsUser"):
        added = [each for each in container.scope.added_capabilities if each != "NET_BIND_SERVICE"]
        if added or container.scope.privileged:
            yield f"{name} is privileged or adds capabilities, which only root can use. Set its runAsUser by hand"
    if container.changes("runAsUser") or container.needs_non_root_user:
        argument = _root_program(_first_argument(container.scope.body))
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


def _root_command(container: Object) -> str:
    """The first program that needs root in its command, lifecycle hooks and probes."""
    command = list_or_empty(container.get("command"))
    texts = [*command[:1], *_shell_scripts([*command, *list_or_empty(container.get("args"))])]
    handlers = [dig(container, "lifecycle", hook) for hook in _HOOKS] + [container.get(probe) for probe in _PROBES]
    for handler in handlers:
        words = list_or_empty(dig(handler, "exec", "command"))
        texts += [*words[:1], *_shell_scripts(words)]
    return _root_program(texts)


def _first_argument(container: Object) -> list[Any]:
    """With no command, it is a program if the image has no entrypoint, and otherwise only an argument."""
    return [] if container.get("command") else list_or_empty(container.get("args"))[:1]


def _shell_scripts(words: list[Any]) -> Iterator[str]:
    """A script is the first operand after a shell's -c, which may stand among other options, as in `-ceo pipefail`."""
    script_follows = option_name_follows = False
    for word in map(str, words):
        if re.fullmatch(r"[-+][a-zA-Z]+", word):
            script_follows |= "c" in word
            option_name_follows = "o" in word.lower()
        elif option_name_follows:
            option_name_follows = False
        elif script_follows and not word.startswith("-"):
            script_follows = False
            yield word


def _root_program(texts: list[Any]) -> str:
    for text in texts:
        match = _ROOT_COMMAND.search(str(text))
        if match:
            return match[1]
    return ""
