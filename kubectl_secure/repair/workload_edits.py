"""The edits that answer a violation in somebody's own workload, which, unlike our pods, was not hardened first."""

import copy
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_secure.objects.fields import Object, child, containers, dig, effective
from kubectl_secure.objects.findings import Edit, Finding, Path, pointer
from kubectl_secure.pod_security.levels import check_pod, parse_level
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.prose import keys, topic_at, topics
from kubectl_secure.refusals.topics import Topic
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.changes import apply_plan
from kubectl_secure.repair.fields.confinement import named_capabilities
from kubectl_secure.repair.fields.identity import stated_ids
from kubectl_secure.repair.fields.situation import Situation
from kubectl_secure.repair.proposals import REPAIRS

_RUNTIME_DEFAULT = {"type": "RuntimeDefault"}
# Topic: the securityContext field, its safe value, and whether the pod has such a field too.
_SAFE: dict[str, tuple[str, object, bool]] = {
    "escalation": ("allowPrivilegeEscalation", False, False),
    "privileged": ("privileged", False, False),
    "nonroot": ("runAsNonRoot", True, True),
    "seccomp": ("seccompProfile", _RUNTIME_DEFAULT, True),
    "apparmor": ("appArmorProfile", _RUNTIME_DEFAULT, True),
    "readOnlyRoot": ("readOnlyRootFilesystem", True, False),
}
_MOVES_TRIED = 4


@dataclass(frozen=True)
class Step:
    """`fix` may make a harmless step. The others only let a dry-run see past this refusal to the next."""

    edits: tuple[Edit, ...]
    harmless: bool = False


def pod_security_findings(violation: Violation, pod: Object) -> list[Finding]:
    """The server's checks, redone here, where they can say which container and which line."""
    try:
        return check_pod(pod, parse_level(violation.policy))
    except ValueError:
        return []


def steps(violation: Violation, pod: Object, uid: int | None) -> Iterator[list[Step]]:
    """What to try, best first. Each try answers every fault that the violation names."""
    if violation.engine == "psa":
        yield [Step(finding.edits, finding.harmless) for finding in pod_security_findings(violation, pod)]
        return
    series = [[step for step in _for_topic(topic, violation, pod, uid) if step.edits] for topic in topics(violation)]
    for turn in range(max(map(len, series), default=0)):
        yield [each[min(turn, len(each) - 1)] for each in series if each]


def _for_topic(topic: Topic, violation: Violation, pod: Object, uid: int | None) -> Iterator[Step]:
    if topic.name in _SAFE:
        yield from _filling(pod, *_SAFE[topic.name])
    elif topic.name in ("uid", "gid"):
        # One number is a rule's statement. To pick from a range would be a guess.
        stated = stated_ids(violation, topic.name)
        pinned = stated[0] if len(stated) == 1 and _is_exact(violation, stated[0]) else None
        for chosen in filter(None, dict.fromkeys((uid, pinned))):
            yield from _filling(pod, topic.fields[0].rpartition("/")[2], chosen, True)
    elif topic.name == "token":
        yield Step((Edit(("spec", "automountServiceAccountToken"), False),))
    elif topic.name == "drop":
        yield _dropping(pod, named_capabilities(violation.message) or ["ALL"])
    elif topic.name in ("labels", "annotations"):
        yield Step(tuple(Edit(("metadata", topic.name, key), "placeholder") for key in keys(violation, topic.name)))
    findings = check_pod(pod, parse_level("restricted"))
    about = [finding for finding in findings if any(topic_at(field) is topic for field in finding.fields)]
    yield Step(tuple(edit for finding in about for edit in finding.edits))
    if topic.name in REPAIRS and topic.name not in ("labels", "annotations"):
        yield from _as_shell_would(topic, violation, pod)


def _is_exact(violation: Violation, number: int) -> bool:
    text = f"{violation.message} {violation.evidence}"
    equal = rf"(?:\b(?:be|equal|to|as|exactly|user|group|[UG]ID)|==)\W{{1,3}}{number}\b"
    equal += r"(?! ?[+-]| (?:or|and|to) (?!\w+ (?:must|should)))"
    return bool(re.search(rf"{equal}|\b{number}\D{{1,12}}{number}\b", text)) and " up to " not in text


def _places(pod: Object) -> Iterator[tuple[Path, Object]]:
    for kind in ("initContainers", "containers"):
        for index, container in enumerate(dig(pod, "spec", kind) or []):
            if not dig(container, "securityContext", "privileged"):
                yield ("spec", kind, index, "securityContext"), container


def _filling(pod: Object, field: str, value: object, shared: bool) -> Iterator[Step]:
    """At pod level, then in each container, then both. A value that is there is somebody's choice, and stays."""
    above = dig(pod, "spec", "securityContext", field)
    is_root = field == "runAsNonRoot" and any(effective(pod, each, "runAsUser") == 0 for each in containers(pod))
    if above not in (None, value) or is_root:
        return
    upper = (Edit(("spec", "securityContext", field), value),) if shared and above is None else ()
    unset = (path for path, container in _places(pod) if dig(container, "securityContext", field) is None)
    lower = tuple(Edit((*path, field), value) for path in unset)
    for edits in (upper, lower, upper + lower if upper and lower else ()):
        yield Step(edits, harmless=True)


def _dropping(pod: Object, names: list[str]) -> Step:
    edits = []
    for path, container in _places(pod):
        had = dig(container, "securityContext", "capabilities", "drop") or []
        added = dig(container, "securityContext", "capabilities", "add") or []
        if more := [name for name in names if name not in had and name.removeprefix("CAP_") not in added]:
            edits.append(Edit((*path, "capabilities", "drop"), [*had, *more]))
    return Step(tuple(edits), harmless=True)


def _as_shell_would(topic: Topic, violation: Violation, pod: Object) -> Iterator[Step]:
    """With nothing held to be the user's choice, since none of this will be written anywhere."""
    draft = Draft({}, copy.deepcopy(pod), pod["spec"]["containers"][0]["name"], "run-once")
    child(draft.main, "securityContext")
    for move in itertools.islice(REPAIRS[topic.name](Situation(violation, draft, draft, dict)), _MOVES_TRIED):
        yield Step(tuple(_differences(pod["spec"], apply_plan(draft, move).pod["spec"], ("spec",))))


def _differences(before: object, after: object, path: Path) -> Iterator[Edit]:
    if isinstance(after, dict) and isinstance(before, dict | None) and (after or before or len(path) > 4):
        for key in (before or {}) | after:
            yield from _differences(dig(before, key), after.get(key), (*path, key))
    elif pointer(path).endswith("ontainers") and isinstance(after, list):
        for index, container in enumerate(after):
            yield from _differences(dig(before, index), container, (*path, index))
    elif before != after and after != {}:
        yield Edit(path, after)
