"""The edits that answer a violation in a user's own workload, which, unlike our pods, was not hardened first."""

import copy
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_secure.objects.fields import CONTAINER_LISTS, Object, child, containers, dig, effective
from kubectl_secure.objects.findings import Edit, FieldPath, Finding
from kubectl_secure.pod_security.levels import Level, check_pod, parse_level
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.prose import keys, topic_at, topics
from kubectl_secure.refusals.topics import Topic
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.changes import apply_plan
from kubectl_secure.repair.fields.candidates import RepairContext
from kubectl_secure.repair.fields.confinement import named_capabilities
from kubectl_secure.repair.fields.identity import stated_ids
from kubectl_secure.repair.proposals import REPAIRS

_MAX_SHELL_REPAIRS = 4


@dataclass(frozen=True)
class _Setting:
    """A securityContext field, and the value to give it."""

    field: str
    value: object
    # The pod's securityContext has this field too, and not only a container's.
    exists_on_pod: bool


# By the name of the refusal's topic.
_SECURE_SETTINGS = {
    "escalation": _Setting("allowPrivilegeEscalation", False, exists_on_pod=False),
    "privileged": _Setting("privileged", False, exists_on_pod=False),
    "nonroot": _Setting("runAsNonRoot", True, exists_on_pod=True),
    "seccomp": _Setting("seccompProfile", {"type": "RuntimeDefault"}, exists_on_pod=True),
    "apparmor": _Setting("appArmorProfile", {"type": "RuntimeDefault"}, exists_on_pod=True),
    "readOnlyRoot": _Setting("readOnlyRootFilesystem", True, exists_on_pod=False),
}


@dataclass(frozen=True)
class EditGroup:
    """Edits that are tried together. `fix` may write a harmless group. Any other is only sent in a dry-run."""

    edits: tuple[Edit, ...]
    harmless: bool = False


def pod_security_findings(violation: Violation, pod: Object) -> list[Finding]:
    """The server's checks, redone here, where they can say which container and which line."""
    try:
        level = parse_level(violation.policy)
    except ValueError:
        return []
    return check_pod(pod, level)


def candidate_edits(violation: Violation, pod: Object, uid: int | None) -> Iterator[list[EditGroup]]:
    """What to try, best first. Each candidate answers every topic that the violation names."""
    if violation.engine == "psa":
        yield [EditGroup(finding.edits, finding.harmless) for finding in pod_security_findings(violation, pod)]
        return
    groups_by_topic = []
    for topic in topics(violation):
        groups = [group for group in _groups_for_topic(topic, violation, pod, uid) if group.edits]
        if groups:
            groups_by_topic.append(groups)
    longest = max(map(len, groups_by_topic), default=0)
    for index in range(longest):
        # A topic that has run out of alternatives repeats its last.
        yield [groups[min(index, len(groups) - 1)] for groups in groups_by_topic]


def _groups_for_topic(topic: Topic, violation: Violation, pod: Object, uid: int | None) -> Iterator[EditGroup]:
    is_metadata = topic.name in ("labels", "annotations")
    if topic.name in _SECURE_SETTINGS:
        yield from _set_where_unset(pod, _SECURE_SETTINGS[topic.name])
    elif topic.name in ("uid", "gid"):
        field = topic.fields[0].rpartition("/")[2]
        for number in _ids_to_try(topic, violation, uid):
            yield from _set_where_unset(pod, _Setting(field, number, exists_on_pod=True))
    elif topic.name == "token":
        yield EditGroup((Edit(("spec", "automountServiceAccountToken"), False),))
    elif topic.name == "drop":
        yield _drop_capabilities(pod, named_capabilities(violation.message) or ["ALL"])
    elif is_metadata:
        edits = [Edit(("metadata", topic.name, key), "placeholder") for key in keys(violation, topic.name)]
        yield EditGroup(tuple(edits))
    yield _pod_security_edits(topic, pod)
    if topic.name in REPAIRS and not is_metadata:
        yield from _shell_repairs(topic, violation, pod)


def _ids_to_try(topic: Topic, violation: Violation, uid: int | None) -> list[int]:
    """The ID from --uid, and the one that the rule requires. To pick one from a range would be a guess."""
    ids = [uid] if uid else []
    stated = stated_ids(violation, topic.name)
    if len(stated) == 1 and stated[0] not in (0, uid) and _requires_exactly(violation, stated[0]):
        ids.append(stated[0])
    return ids


def _requires_exactly(violation: Violation, number: int) -> bool:
    text = f"{violation.message} {violation.evidence}"
    if " up to " in text:
        return False
    equals = rf"(?:\b(?:be|equal|to|as|exactly|user|group|[UG]ID)|==)\W{{1,3}}{number}\b"
    not_a_bound = r"(?! ?[+-]| (?:or|and|to) (?!\w+ (?:must|should)))"
    range_of_one = rf"\b{number}\D{{1,12}}{number}\b"
    return bool(re.search(f"{equals}{not_a_bound}|{range_of_one}", text))


def _unprivileged_containers(pod: Object) -> Iterator[tuple[FieldPath, Object]]:
    """Each with the path of its securityContext."""
    for list_name in ("initContainers", "containers"):
        for index, container in enumerate(dig(pod, "spec", list_name) or []):
            if not dig(container, "securityContext", "privileged"):
                yield ("spec", list_name, index, "securityContext"), container


def _set_where_unset(pod: Object, setting: _Setting) -> Iterator[EditGroup]:
    """On the pod, then in each container, then both. A value that the workload states is never replaced."""
    pod_value = dig(pod, "spec", "securityContext", setting.field)
    if pod_value not in (None, setting.value):
        return
    if setting.field == "runAsNonRoot" and any(effective(pod, each, "runAsUser") == 0 for each in containers(pod)):
        return
    on_pod = []
    if setting.exists_on_pod and pod_value is None:
        on_pod.append(Edit(("spec", "securityContext", setting.field), setting.value))
    in_containers = []
    for path, container in _unprivileged_containers(pod):
        if dig(container, "securityContext", setting.field) is None:
            in_containers.append(Edit((*path, setting.field), setting.value))
    yield EditGroup(tuple(on_pod), harmless=True)
    yield EditGroup(tuple(in_containers), harmless=True)
    if on_pod and in_containers:
        yield EditGroup(tuple(on_pod + in_containers), harmless=True)


def _drop_capabilities(pod: Object, names: list[str]) -> EditGroup:
    edits = []
    for path, container in _unprivileged_containers(pod):
        dropped = dig(container, "securityContext", "capabilities", "drop") or []
        added = dig(container, "securityContext", "capabilities", "add") or []
        missing = [name for name in names if name not in dropped and name.removeprefix("CAP_") not in added]
        if missing:
            edits.append(Edit((*path, "capabilities", "drop"), dropped + missing))
    return EditGroup(tuple(edits), harmless=True)


def _pod_security_edits(topic: Topic, pod: Object) -> EditGroup:
    """What the `restricted` level would ask of the topic's fields."""
    edits: list[Edit] = []
    for finding in check_pod(pod, Level("restricted")):
        if any(topic_at(field) is topic for field in finding.fields):
            edits += finding.edits
    return EditGroup(tuple(edits))


def _shell_repairs(topic: Topic, violation: Violation, pod: Object) -> Iterator[EditGroup]:
    """The repairs that `shell` would try. They may replace any field, since none of them is written to a file."""
    draft = Draft({}, copy.deepcopy(pod), pod["spec"]["containers"][0]["name"], "run-once")
    child(draft.main, "securityContext")
    repairs = REPAIRS[topic.name](RepairContext(violation, draft, draft, dict))
    for repair in itertools.islice(repairs, _MAX_SHELL_REPAIRS):
        repaired = apply_plan(draft, repair).pod
        yield EditGroup(tuple(_edits_between(pod["spec"], repaired["spec"], ("spec",))))


def _edits_between(before: object, after: object, path: FieldPath) -> Iterator[Edit]:
    if isinstance(after, dict) and isinstance(before, dict | None):
        for key in (before or {}) | after:
            yield from _edits_between(dig(before, key), after.get(key), (*path, key))
    elif isinstance(after, list) and path[-1] in CONTAINER_LISTS:
        for index, container in enumerate(after):
            yield from _edits_between(dig(before, index), container, (*path, index))
    elif before != after and after != {}:
        yield Edit(path, after)
