"""Decide whether `fix` edits a workload. It gets all the edits with which it is admitted and runs, or none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from kubectl_secure.check.fix.effects import CHOOSE_NUMBER, Choices, complete, name_volumes, regrouped_claims
from kubectl_secure.objects.embedded import is_standard_template
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import Result, Workload

_FS_GROUP = ("spec", "securityContext", "fsGroup")


@dataclass(frozen=True)
class Search:
    # The verdict on the workload as it is written.
    result: Result
    # Those that admission asks for, and that undo nothing that the workload states.
    edits: list[Edit]
    # Asks again what was refused in this search, and gives the reason if those answers no longer hold.
    # None offline, where an answer cannot change.
    find_doubt: Callable[[], str] | None = None


class Policy(Protocol):
    def search(self, workload: Workload, uid: int | None) -> Search: ...

    def check(self, workload: Workload) -> Result: ...


@dataclass(frozen=True)
class Plan:
    before: Result
    edits: list[Edit] = field(default_factory=list)
    # The verdict with the edits, if there are any.
    after: Result | None = None
    # Why a workload that fails is not edited.
    obstacles: list[str] = field(default_factory=list)
    # Why the server's answers cannot be relied on.
    doubt: str = ""


def plan_fix(workload: Workload, policy: Policy, choices: Choices, services: Sequence[Object] = ()) -> Plan:
    search = policy.search(workload, choices.numeric_uid)
    if search.result.status != "fail":
        return Plan(search.result)
    obstacle = _why_not_editable(workload)
    plan = Plan(search.result, obstacles=[obstacle]) if obstacle else _propose(search, policy, choices, services)
    if not search.find_doubt:
        return plan
    # A webhook that fails open admits everything while it is down. So the refusals must still hold after a pass, and
    # the pass after them.
    doubt = search.find_doubt()
    if not doubt and plan.edits and policy.check(workload.edited(plan.edits)).status != "pass":
        doubt = "the server admitted the edited workload, and then did not"
    return Plan(_without_verdict(search.result, doubt), doubt=doubt) if doubt else plan


def spread_doubt(plans: list[Plan]) -> list[Plan]:
    """A webhook that was down for one workload may have been down for the others of its namespace."""
    namespaces = {plan.before.namespace for plan in plans if plan.doubt}
    reason = "the server's answers about another workload changed during this run; run it again"
    spread = []
    for plan in plans:
        admitted = (plan.after or plan.before).status == "pass"
        if admitted and plan.before.namespace in namespaces:
            plan = Plan(_without_verdict(plan.before, reason), doubt=reason)
        spread.append(plan)
    return spread


def _without_verdict(result: Result, reason: str) -> Result:
    return replace(result, findings=[], unverified=reason)


def _why_not_editable(workload: Workload) -> str:
    if workload.embedded:
        if is_standard_template(workload):
            return ""
        return (
            "it may be only part of a pod, or its resource may not take every field of one. "
            "Only a standard pod template with a selector beside it is edited, so edit this by hand"
        )
    # What a kustomize patch leaves unsaid, its base may set otherwise, and the two together may not start.
    unselected = workload.manifest["apiVersion"] == "apps/v1" and not dig(workload.manifest, "spec", "selector")
    listed = dig(workload.template, "spec", "containers")
    if unselected or not (isinstance(listed, list) and all(dig(each, "image") for each in listed)):
        return "it lacks an image or a selector, as a kustomize patch does"
    return ""


def _propose(search: Search, policy: Policy, choices: Choices, services: Sequence[Object]) -> Plan:
    workload = search.result.workload
    proposal = complete(workload, search.edits, choices, services)
    edits = proposal.edits
    after = policy.check(workload.edited(edits)) if edits else search.result
    if choices.fs_group is not None and _wants(after, "fsGroup", after.workload):
        edits = [*edits, Edit(_FS_GROUP, choices.fs_group)]
        after = policy.check(workload.edited(edits))
    if after.status != "pass":
        return Plan(search.result, obstacles=_why_not_admitted(workload, after, choices))
    obstacles = proposal.obstacles or _group_from_a_range(workload, edits, policy, choices)
    return Plan(search.result, obstacles=obstacles) if obstacles else Plan(search.result, edits, after)


def _wants(result: Result, name: str, workload: Workload) -> bool:
    """Whether a rule is about this securityContext field, and the workload sets it nowhere that the rule names."""
    pointers = [each for finding in result.findings if finding.severity == "violation" for each in finding.fields]
    paths = [[int(part) if part.isdecimal() else part for part in each.split("/")[1:]] for each in pointers]
    about = [path for path in paths if path[-1:] == [name]]
    on_pod = dig(workload.template, "spec", "securityContext", name)
    return bool(about) and on_pod is None and all(dig(workload.template, *path) is None for path in about)


def _why_not_admitted(workload: Workload, after: Result, choices: Choices) -> list[str]:
    if after.status == "unverified":
        return [f"there is no verdict on the edits: {after.unverified}"]
    violations = [finding for finding in after.findings if finding.severity == "violation"]
    rules = ", ".join(dict.fromkeys(finding.rule or finding.engine for finding in violations))
    reasons = [f"with every edit that fix may make, it would still fail {rules}"]
    wants_group = _wants(after, "runAsGroup", workload)
    if _wants(after, "runAsUser", workload) or (wants_group and choices.numeric_uid is None):
        reasons.append(CHOOSE_NUMBER)
    if wants_group and choices.numeric_uid is not None:
        reasons.append(f"the policy wants a runAsGroup other than {choices.uid}. Set runAsGroup to one that it allows")
    if _wants(after, "fsGroup", workload):
        claims = regrouped_claims(workload)
        effect = f". That changes the group and mode of the files of {name_volumes(claims)} for good" if claims else ""
        reasons.append(f"the policy wants an fsGroup. Pass --fs-group N, with a group that it allows{effect}")
    return reasons


def _group_from_a_range(workload: Workload, edits: list[Edit], policy: Policy, choices: Choices) -> list[str]:
    """A group that was read from a refusal is the rule's own only if the server refuses the numbers beside it."""
    read = [edit for edit in edits if edit.path[-1] == "runAsGroup" and edit.value != choices.uid]
    for step in (1, -1) if read else ():
        neighbours = [replace(edit, value=edit.value + step) for edit in read]
        if policy.check(workload.edited([*edits, *neighbours])).status != "fail":
            return ["the policy allows a range of groups. Set runAsGroup to one of them"]
    return []
