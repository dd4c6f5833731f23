"""Find every refusal of a workload's pod. The server stops at the first admission plugin that refuses it."""

import copy
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kubectl_secure.objects.fields import Object, containers, dig
from kubectl_secure.objects.findings import Edit, Finding, pointer
from kubectl_secure.objects.workload import apply_edits
from kubectl_secure.refusals.prose import container_names, fields
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.advice import remedy
from kubectl_secure.repair.search import violation_key
from kubectl_secure.repair.workload_edits import EditGroup, candidate_edits, pod_security_findings

MAX_DRY_RUNS = 24
# Sends a pod as a dry-run, and returns its violations, or None if the server finds it invalid.
DryRun = Callable[[Object], list[Violation] | None]


@dataclass
class Refusals:
    findings: list[Finding] = field(default_factory=list)
    # The harmless edits that each made a refusal go away.
    edits: list[Edit] = field(default_factory=list)


def as_findings(violations: list[Violation], pod: Object) -> list[Finding]:
    """`pod` is the one that was refused. Pod Security's violations are replaced by our own, which name each field."""
    from_pod_security = [violation for violation in violations if violation.engine == "psa"]
    rechecked = pod_security_findings(from_pod_security[0], pod) if from_pod_security else []
    own_containers = {str(dig(container, "name")) for container in containers(pod)}
    findings = list(rechecked)
    for violation in violations:
        # A container that admission injected is not in `pod`, so only the server's violation covers it.
        if rechecked and violation.engine == "psa" and own_containers.issuperset(container_names(violation)):
            continue
        pointers = tuple(_pointers_into_pod(violation, pod))
        advice = remedy(violation, flags=False)
        findings.append(Finding(violation.engine, violation.policy, violation.message, advice, pointers))
    return findings


def _pointers_into_pod(violation: Violation, pod: Object) -> Iterator[str]:
    """The violation's fields, with the index of each container that it names."""
    pointer_by_name = {}
    for list_name in ("initContainers", "containers"):
        for index, container in enumerate(dig(pod, "spec", list_name) or []):
            pointer_by_name[str(dig(container, "name"))] = f"/spec/{list_name}/{index}"
    named = [pointer_by_name[name] for name in container_names(violation) if name in pointer_by_name]
    for field_pointer in fields(violation):
        if named and re.match(r"/spec/\w*ontainers/", field_pointer):
            for container_pointer in named:
                yield re.sub(r"^/spec/\w*ontainers/[^/]+", container_pointer, field_pointer)
        else:
            yield field_pointer


def find_all_refusals(pod: Object, violations: list[Violation], dry_run: DryRun, uid: int | None = None) -> Refusals:
    """Edit a copy of the pod to get past its violations, send it again, and collect what is refused next."""
    original = pod
    refusals = Refusals(as_findings(violations, pod))
    seen = {violation_key(violation) for violation in violations}
    made_up_fields: set[str] = set()
    remaining_candidates: dict[object, Iterator[list[EditGroup]]] = {}
    for _ in range(MAX_DRY_RUNS):
        # The next candidate for each violation. Pod Security's violations share one.
        candidates: dict[object, list[EditGroup]] = {}
        for violation in violations:
            key = "psa" if violation.engine == "psa" else violation_key(violation)
            if key in candidates:
                continue
            remaining = remaining_candidates.setdefault(key, candidate_edits(violation, pod, uid))
            candidate = next(remaining, None)
            if candidate:
                candidates[key] = candidate
        if not candidates:
            break

        tried = [group for candidate in candidates.values() for group in candidate]
        answer = dry_run(_edited(pod, tried))
        if answer is None:
            continue
        violations = answer
        still_refused = {violation_key(violation) for violation in violations}
        worked: list[EditGroup] = []
        for tried_key, groups in candidates.items():
            if tried_key not in still_refused:
                worked += groups
        pod = _edited(pod, worked)
        for group in worked:
            if group.harmless:
                refusals.edits += group.edits
            else:
                made_up_fields.update(_without_indexes(pointer(edit.path)) for edit in group.edits)

        new = [each for each in violations if violation_key(each) not in seen and not _is_about(each, made_up_fields)]
        seen |= still_refused
        refusals.findings += [each for each in as_findings(new, original) if each not in refusals.findings]
    return refusals


def _is_about(violation: Violation, made_up_fields: set[str]) -> bool:
    """Whether it objects to a value that the search made up, which is no fault of the workload."""
    if violation.engine == "psa":
        return False
    return any(_without_indexes(field_pointer) in made_up_fields for field_pointer in fields(violation))


def _edited(pod: Object, groups: list[EditGroup]) -> Object:
    pod = copy.deepcopy(pod)
    for group in groups:
        apply_edits(pod, group.edits)
    return pod


def _without_indexes(field_pointer: str) -> str:
    return re.sub(r"/(\d+|\*)(?=/|$)", "", field_pointer)
