"""Find every refusal of a workload's pod, and the edits that `fix` may make. The server stops at the first refusal."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from kubectl_secure.objects.fields import Object, containers, dig
from kubectl_secure.objects.findings import Edit, Finding
from kubectl_secure.objects.workload import apply_edits
from kubectl_secure.pod_security.levels import check_pod, parse_level
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.refusals.engines.gatekeeper import one_for_each_constraint
from kubectl_secure.refusals.reading import Refusal
from kubectl_secure.refusals.requirement import Requirement
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair import remedies
from kubectl_secure.repair.attempts import suspects
from kubectl_secure.repair.editor import Editor
from kubectl_secure.repair.evidence import Evidence
from kubectl_secure.repair.fields.field import EVERYWHERE, Basis, Candidate, Field, Question
from kubectl_secure.repair.plan import Change, Plan, apply_changes, edits_between
from kubectl_secure.repair.search import Search
from kubectl_secure.repair.trials import Answer, Trials

# Sends a pod as a dry-run, and returns its violations, or None if the server finds it invalid.
DryRun = Callable[[Object], list[Violation] | None]


@dataclass
class Refusals:
    findings: list[Finding] = field(default_factory=list)
    # The harmless edits that each made a refusal go away.
    edits: list[Edit] = field(default_factory=list)
    # Why there is no verdict, if a policy failed whatever the pod.
    unverified: str = ""


def _level_findings(level: str, pod: Object) -> list[Finding]:
    """The server's checks, redone here, where they can say which container and which line."""
    try:
        return check_pod(pod, parse_level(level))
    except ValueError:
        return []


def _level_candidates(question: Question) -> Iterator[Candidate]:
    yield Candidate(tuple(_level_findings(question.refusal.violation.policy, question.draft.asked)), Basis.STATED)


def _write_level(editor: Editor, findings: tuple[Finding, ...]) -> None:
    apply_edits(editor.draft.pod, [edit for finding in findings for edit in finding.edits])


# A whole Pod Security level, so that `fix` makes the same edits with a cluster as without one.
_LEVEL = Field(paths=("/spec",), remedy="", candidates=_level_candidates, write=_write_level, repairs=EVERYWHERE)


def as_findings(violations: Sequence[Violation], pod: Object, plan: Plan | None = None) -> list[Finding]:
    """`pod` is the one that was refused. Pod Security's violations are replaced by our own, which name each field.

    Where a rule names no field, the changes of `plan` that got past it do.
    """
    levels = [violation.policy for violation in violations if violation.engine == "psa"]
    rechecked = _level_findings(levels[0], pod) if levels else []
    own_containers = {str(dig(container, "name")) for container in containers(pod)}
    findings = list(rechecked)
    for violation in one_for_each_constraint(violations):
        refusal = remedies.read(violation)
        if not refusal.reported:
            needed = [change.field for change in (plan or {}).values() if change.cause.violation == violation]
            refusal = replace(refusal, reported={each: [Requirement(each.paths[0])] for each in needed if each.remedy})
        # A container that admission injected is not in `pod`, so only the server's violation covers it.
        if rechecked and violation.engine == "psa" and own_containers.issuperset(refusal.containers):
            continue
        pointers = tuple(_pointers_into_pod(refusal, pod))
        advice = remedies.remedy(refusal, flags=False)
        findings.append(Finding(violation.engine, violation.policy, violation.message, advice, pointers))
    return findings


def _pointers_into_pod(refusal: Refusal, pod: Object) -> Iterator[str]:
    """The refusal's fields, with the index of each container that it names."""
    pointer_by_name = {}
    for list_name in ("initContainers", "containers"):
        for index, container in enumerate(dig(pod, "spec", list_name) or []):
            pointer_by_name[str(dig(container, "name"))] = f"/spec/{list_name}/{index}"
    named = [pointer_by_name[name] for name in refusal.containers if name in pointer_by_name]
    for field_pointer in remedies.pointers(refusal):
        if named and re.match(r"/spec/\w*ontainers/", field_pointer):
            for container_pointer in named:
                yield re.sub(r"^/spec/\w*ontainers/[^/]+", container_pointer, field_pointer)
        else:
            yield field_pointer


def find_all_refusals(
    pod: Object, violations: list[Violation], dry_run: DryRun, evidence: Evidence, uid: int | None = None
) -> Refusals:
    """Change a copy of the pod to get past its violations, send it again, and collect what is refused next."""

    def send(drafts: Sequence[Draft]) -> list[Answer]:
        answers = [dry_run(draft.pod) for draft in drafts]
        return [Answer(stored={}) if found == [] else Answer(violations=found or []) for found in answers]

    def read(found: Sequence[Violation]) -> list[Refusal]:
        return [_as_whole_level(refusal) for refusal in evidence.read(found)]

    base = Draft(pod, copy.deepcopy(pod), pod["spec"]["containers"][0]["name"], "workload")
    trials = Trials(base, send)
    trials.remember(base, Answer(violations=violations))
    outcome = Search(trials, read, evidence, chosen_user=uid, side_by_side=False).run()

    failed = [refusal.violation for refusal in outcome.blockers if refusal.violation.policy_error]
    met = [refusal.violation for refusal, plan in outcome.met if not _is_about_made_up_value(refusal, plan)]
    findings = as_findings(
        [violation for violation in met if violation not in failed], pod, {} if outcome.blockers else outcome.plan
    )
    unverified = "; ".join(f"{each.rule} could not be evaluated: {each.message}" for each in failed)
    return Refusals(findings, _writable_edits(base, outcome.plan), unverified)


def _as_whole_level(refusal: Refusal) -> Refusal:
    if refusal.violation.engine != "psa":
        return refusal
    return replace(refusal, alternatives=[{_LEVEL: [Requirement("/spec")]}], reported={})


def _is_writable(change: Change) -> bool:
    """A number that the rule did not state is only a way past it."""
    is_made_up = bool(change.field.units) and change.basis is not Basis.STATED
    return change.field.fix_writes and not change.needs_user and not is_made_up


def _is_about_made_up_value(refusal: Refusal, plan: Plan) -> bool:
    return any(change.basis is Basis.GUESS or not _is_writable(change) for change in suspects(refusal, plan))


def _writable_edits(base: Draft, plan: Plan) -> list[Edit]:
    changes = [change for change in plan.values() if _is_writable(change)]
    for change in plan.values():
        if change.field is _LEVEL:
            changes.append(replace(change, value=tuple(finding for finding in change.value if finding.harmless)))
    level_edits = [edit for change in changes if change.field is _LEVEL for each in change.value for edit in each.edits]
    with_level = apply_changes(base, [change for change in changes if change.field is _LEVEL]).pod
    return level_edits + list(edits_between(with_level, apply_changes(base, changes).pod))
