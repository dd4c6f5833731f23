"""Decide whether `fix` edits a workload. It gets all the edits with which it is admitted and runs, or none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from kubectl_secure.check.findings import EditSearch, rule_names
from kubectl_secure.check.fix.side_effects import (
    NEEDS_NUMERIC_UID,
    OwnerChoices,
    add_supporting_edits,
    name_volumes,
    volumes_changed_by_fs_group,
)
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Edit
from kubectl_secure.objects.workload import Result, Workload

_FS_GROUP = ("spec", "securityContext", "fsGroup")


class Checker(Protocol):
    """OfflineChecker or OnlineChecker."""

    def check(self, workload: Workload) -> Result: ...

    def search(self, workload: Workload, uid: int | None) -> EditSearch: ...


@dataclass(frozen=True)
class FixPlan:
    # The verdict on the workload as it is written.
    before: Result
    edits: list[Edit] = field(default_factory=list)
    # The verdict with the edits, if there are any.
    after: Result | None = None
    # Why a workload that fails is not edited.
    obstacles: list[str] = field(default_factory=list)
    # The server's answers changed during the run, so there is no verdict. `before.unverified` says how.
    answers_changed: bool = False


def plan_fix(workload: Workload, checker: Checker, choices: OwnerChoices, services: Sequence[Object] = ()) -> FixPlan:
    """`services` are the input's Services, whose target ports the workload must still be able to bind."""
    search = checker.search(workload, choices.numeric_uid)
    if search.result.status != "fail":
        return FixPlan(search.result)
    obstacle = _why_not_editable(workload)
    plan = FixPlan(search.result, obstacles=[obstacle]) if obstacle else _plan_edits(search, checker, choices, services)
    if not search.recheck_refusals:
        return plan

    # A webhook that fails open admits everything while it is down. So the refusals must still hold after the edited
    # workload has passed, and it must pass again after them.
    reason = search.recheck_refusals()
    if reason:
        return _plan_without_verdict(search.result, reason)
    if plan.edits and checker.check(workload.edited(plan.edits)).status != "pass":
        return _plan_without_verdict(search.result, "the server admitted the edited workload, and then did not")
    return plan


def withdraw_unreliable_passes(plans: list[FixPlan]) -> list[FixPlan]:
    """A webhook that was down for one workload may have been down for the others of its namespace."""
    unreliable_namespaces = {plan.before.namespace for plan in plans if plan.answers_changed}
    reason = "the server's answers about another workload changed during this run; run it again"
    reliable = []
    for plan in plans:
        admitted = (plan.after or plan.before).status == "pass"
        if admitted and plan.before.namespace in unreliable_namespaces:
            plan = _plan_without_verdict(plan.before, reason)
        reliable.append(plan)
    return reliable


def _plan_without_verdict(result: Result, reason: str) -> FixPlan:
    return FixPlan(replace(result, findings=[], unverified=reason), answers_changed=True)


def _why_not_editable(workload: Workload) -> str:
    if workload.embedded and not workload.is_standard_embedded_template:
        return (
            "it may be only part of a pod, or its resource may not take every field of one. "
            "Only a standard pod template with a selector beside it is edited, so edit this by hand"
        )
    # What a kustomize patch leaves unset, its base may set otherwise, and the two together may not start.
    if not workload.embedded and _looks_like_a_patch(workload):
        return "it lacks an image or a selector, as a kustomize patch does"
    return ""


def _looks_like_a_patch(workload: Workload) -> bool:
    if workload.manifest["apiVersion"] == "apps/v1" and not dig(workload.manifest, "spec", "selector"):
        return True
    containers = dig(workload.template, "spec", "containers")
    return not isinstance(containers, list) or not all(dig(container, "image") for container in containers)


def _plan_edits(search: EditSearch, checker: Checker, choices: OwnerChoices, services: Sequence[Object]) -> FixPlan:
    before = search.result
    workload = before.workload
    proposal = add_supporting_edits(workload, search.edits, choices, services)
    edits = proposal.edits
    after = checker.check(workload.edited(edits)) if edits else before
    if choices.fs_group is not None and _asks_for_unset_field(after, "fsGroup", after.workload):
        edits = [*edits, Edit(_FS_GROUP, choices.fs_group)]
        after = checker.check(workload.edited(edits))

    if after.status != "pass":
        return FixPlan(before, obstacles=_why_not_admitted(workload, after, choices))
    if proposal.obstacles:
        return FixPlan(before, obstacles=proposal.obstacles)
    if _group_is_one_of_a_range(workload, edits, checker, choices):
        return FixPlan(before, obstacles=["the policy allows a range of groups. Set runAsGroup to one of them"])
    return FixPlan(before, edits, after)


def _asks_for_unset_field(result: Result, name: str, workload: Workload) -> bool:
    """Whether a violation is about this securityContext field, and the workload sets it nowhere that the rule names."""
    paths: list[list[str | int]] = []
    for finding in result.violations:
        for pointer in finding.fields:
            parts = pointer.split("/")[1:]
            if parts[-1:] == [name]:
                paths.append([int(part) if part.isdecimal() else part for part in parts])
    if not paths or dig(workload.template, "spec", "securityContext", name) is not None:
        return False
    return all(dig(workload.template, *path) is None for path in paths)


def _why_not_admitted(workload: Workload, after: Result, choices: OwnerChoices) -> list[str]:
    if after.status == "unverified":
        return [f"there is no verdict on the edits: {after.unverified}"]
    reasons = [f"with every edit that fix may make, it would still fail {rule_names(after.violations)}"]
    wants_user = _asks_for_unset_field(after, "runAsUser", workload)
    wants_group = _asks_for_unset_field(after, "runAsGroup", workload)
    if wants_user:
        reasons.append(NEEDS_NUMERIC_UID)
    elif wants_group and choices.numeric_uid is None:
        reasons.append(
            "the policy wants a runAsGroup, and fix picks none from a range of groups. "
            "Set runAsGroup, or pass --uid N with N in that range"
        )
    if wants_group and choices.numeric_uid is not None:
        reasons.append(f"the policy wants a runAsGroup other than {choices.uid}. Set runAsGroup to one that it allows")
    if _asks_for_unset_field(after, "fsGroup", workload):
        reason = "the policy wants an fsGroup. Pass --fs-group N, with a group that it allows"
        volumes = volumes_changed_by_fs_group(workload)
        if volumes:
            reason += f". That changes the group and mode of the files of {name_volumes(volumes)} for good"
        reasons.append(reason)
    return reasons


def _group_is_one_of_a_range(workload: Workload, edits: list[Edit], checker: Checker, choices: OwnerChoices) -> bool:
    """A group that was read from a refusal is the required one only if the server refuses the numbers beside it."""
    from_refusal = [edit for edit in edits if edit.path[-1] == "runAsGroup" and edit.value != choices.uid]
    if not from_refusal:
        return False
    for offset in (1, -1):
        neighbours = [replace(edit, value=edit.value + offset) for edit in from_refusal]
        if checker.check(workload.edited(edits + neighbours)).status != "fail":
            return True
    return False
