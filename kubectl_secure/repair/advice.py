"""What to tell the user of `shell`, `run` or `exec` when no repair gets their pod admitted."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.objects.fields import CONTAINER_LISTS, Object, child, containers, dig
from kubectl_secure.objects.findings import Edit, dotted
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.rbac.roles import advice_for_denial
from kubectl_secure.refusals.reading import Refusal
from kubectl_secure.refusals.requirement import Certainty, Relation, Requirement
from kubectl_secure.refusals.vocabulary import CONTAINER
from kubectl_secure.repair import remedies
from kubectl_secure.repair.fields import lifecycle, names, volumes
from kubectl_secure.repair.fields.field import Basis, Field
from kubectl_secure.repair.plan import Change, Plan, apply_changes, edits_between, in_order

_NOT_IN_EPHEMERAL = "an ephemeral container cannot change that; try kubectl secure shell --like"


@dataclass
class _Advice:
    draft: Draft
    sentences: list[str] = field(default_factory=list)
    # Each with its value. They are given together, on one line that can be pasted.
    flags: list[str] = field(default_factory=list)
    # A flag among them rests only on a word in a rule's message, or its value is one of many that may pass.
    has_guess: bool = False

    def hints(self) -> list[str]:
        line = " ".join(dict.fromkeys(self.flags))
        opening = "as a guess, try" if self.has_guess else "pass"
        return list(dict.fromkeys([*self.sentences, *([f"{opening} {line}"] if line else [])]))


def refusal_failure(
    base: Draft, blockers: Sequence[Refusal], plan: Plan | None = None, *, repair: bool = True
) -> Failure:
    """Each rule in its own words, and what to type next. `plan` holds the changes that got past the other rules."""
    plan = plan or {}
    confirmed = in_order(change for change in plan.values() if change.needs_user)
    advice = _Advice(base)
    _add_confirmed(advice, confirmed, plan)
    for refusal in blockers:
        _add_unconfirmed(advice, refusal, repair)

    violations = [each.violation for each in dict.fromkeys([*(change.cause for change in confirmed), *blockers])]
    lines = [f"{violation.rule}: {violation.message or 'no reason given'}" for violation in violations]
    if blockers and all(refusal.violation.policy_error for refusal in blockers):
        return Unavailable("no verdict, since this could not be evaluated: " + "\nand: ".join(lines), *advice.hints())
    return Refused("refused by " + "\nand by ".join(lines), *advice.hints())


def _add_confirmed(advice: _Advice, changes: list[Change], plan: Plan) -> None:
    """For the changes with which a dry-run got past a rule."""
    base = advice.draft
    without_flag = []
    for change in changes:
        kind = change.field
        edits = list(edits_between(base.pod, apply_changes(base, [change]).pod))
        edits = [edit for edit in edits if dig(base.asked, *edit.path) is not None]
        is_copied = any(_is_copied(edit, base) for edit in edits)
        if edits and (change.overrides or is_copied):
            source = "--like copied" if is_copied else "you asked for"
            advice.sentences.append(f"{source} {_asked_values(change, edits, base)}, so it was left alone")
        has_flag = _has_flag(kind, base) and not (is_copied and kind is volumes.VOLUMES)
        text = kind.flag_value(change.value) if kind.flag_value and has_flag else None
        if kind is names.POD_NAME and base.purpose != "shell":
            advice.sentences.append(f"give the pod a name such as {change.value}")
        elif text:
            advice.flags.append(f"{kind.flag} {shlex.quote(text)}")
            # Other numbers may pass as well as this one.
            advice.has_guess |= change.basis is Basis.GUESS and bool(kind.units)
        elif has_flag and not kind.flag_value:
            advice.flags.append(kind.flag)
        elif has_flag and not is_copied:
            advice.sentences.append(f"drop {kind.flag} {change.key}".strip())
        elif kind.advice:
            advice.sentences.append(kind.advice)
        elif base.purpose == "debug":
            advice.sentences.append(_NOT_IN_EPHEMERAL)
        elif any(edit.value is None or isinstance(edit.value, list) for edit in edits):
            # A patch that is merged by name cannot say this.
            advice.sentences.append("change that with --overrides" + (", or leave out --like" if is_copied else ""))
        else:
            without_flag.append(change)
    if without_flag:
        others = [change for change in plan.values() if change not in without_flag]
        patch = _as_patch(apply_changes(base, others).pod, apply_changes(base, plan.values()).pod)
        text = json.dumps(patch, separators=(",", ":"))
        if base.has_overrides:
            advice.sentences.append(f"add this to your --overrides: {text}")
        else:
            advice.flags.append(f"--overrides {shlex.quote(text)}")


def _has_flag(kind: Field, draft: Draft) -> bool:
    """--timeout gives only a throw-away pod a deadline, and only a shell's pod takes its grace period from a flag."""
    if kind is lifecycle.GRACE_PERIOD:
        return draft.purpose == "shell"
    return bool(kind.flag) and not (kind is lifecycle.DEADLINE and draft.purpose == "run")


def _is_copied(edit: Edit, base: Draft) -> bool:
    copied = dig(base.copied, *edit.path)
    return copied is not None and copied == dig(base.asked, *edit.path)


def _asked_values(change: Change, edits: list[Edit], base: Draft) -> str:
    """Such as `runAsUser 1500`."""
    values = []
    for edit in edits:
        value = dig(base.asked, *edit.path)
        name = ".".join(map(str, edit.path[-2:] if change.field.is_resource or change.key else edit.path[-1:]))
        if isinstance(value, str | int):
            values.append(f"{name} {json.dumps(value) if isinstance(value, bool) else value}")
    return " and ".join(dict.fromkeys(values)) or f"{edits[0].path[-1]} {change.key}".strip()


def _as_patch(before: Object, after: Object) -> Object:
    patch: Object = {}
    for edit in edits_between(before, after):
        parent, path = patch, edit.path
        if len(path) > 2 and path[1] in CONTAINER_LISTS:
            name = dig(after, *path[:3], "name")
            listed = child(patch, "spec").setdefault(str(path[1]), [])
            if all(entry["name"] != name for entry in listed):
                listed.append({"name": name})
            parent, path = next(entry for entry in listed if entry["name"] == name), path[3:]
        child(parent, *map(str, path[:-1]))[str(path[-1])] = edit.value
    return patch


def _add_unconfirmed(advice: _Advice, refusal: Refusal, repair: bool) -> None:
    """For a rule that no dry-run got past."""
    draft, violation = advice.draft, refusal.violation
    role_request = advice_for_denial(violation.message) if violation.engine == "rbac" else None
    general = role_request or remedies.not_about_the_pod(refusal) or _other_container(refusal, draft)
    if general:
        advice.sentences.append(general)
        return
    if violation.policy_error and repair:
        advice.sentences.append("no pod that we tried avoids the error; tell the cluster's administrators")
        return
    fields = _at_fault(refusal, draft)
    if not repair and not any(kind.is_users_to_supply for kind in fields):
        advice.sentences.append("without --no-repair, a repair would be tried")
    for kind, requirements in fields.items():
        _add_field(advice, refusal, kind, requirements, repair)
    others = remedies.other_pointers(refusal)
    if others:
        way = _NOT_IN_EPHEMERAL if draft.purpose == "debug" else "--overrides can set that"
        advice.sentences.append(f"the rule is about {', '.join(map(dotted, others))}; {way}")
    if not fields and not others:
        advice.sentences.append(_no_change_helps(draft) if refusal.reported else remedies.NO_FIELD_NAMED)


def _no_change_helps(draft: Draft) -> str:
    way = "try kubectl secure shell --like" if draft.purpose == "debug" else "--overrides can set any field"
    return f"no change that we may make meets this rule; {way}"


def _at_fault(refusal: Refusal, draft: Draft) -> dict[Field, list[Requirement]]:
    """A rule often names fields in passing. Those for which it gives a key or a value come first."""
    reported = remedies.reported_fields(refusal)
    if not reported:
        # The policy may name what its message does not.
        from_policy = remedies.as_fields(refusal.alternatives[0])
        reported = {kind: found for kind, found in from_policy.items() if kind.flag_value and _is_stated(kind, found)}
    # What the pod does not have cannot be what a ban is about.
    fields = {
        kind: found
        for kind, found in reported.items()
        if not (remedies.is_ban(found) and kind.is_users_to_supply and kind.removal)
    }
    if not dig(draft.asked, "spec", "volumes"):
        fields = {kind: found for kind, found in fields.items() if kind.option != "mount_words"}
    for is_chosen in (_is_stated, lambda kind, _: not kind.is_users_to_supply and bool(kind.flag_value)):
        chosen = {kind: found for kind, found in fields.items() if is_chosen(kind, found)}
        if chosen:
            return chosen
    return fields


def _is_stated(_: Field, requirements: Iterable[Requirement]) -> bool:
    return any(each.certainty is Certainty.STATED for each in requirements)


def _add_field(advice: _Advice, refusal: Refusal, kind: Field, requirements: list[Requirement], repair: bool) -> None:
    draft, violation = advice.draft, refusal.violation
    if draft.purpose == "debug" and not kind.in_ephemeral:
        advice.sentences.append(_NOT_IN_EPHEMERAL)
    elif kind is lifecycle.JOB and draft.purpose in kind.repairs and repair:
        advice.sentences.append(
            "a Job's pod is refused too, in a dry-run that is sent as you; "
            "if the rule admits only what a controller itself creates, use kubectl create job"
        )
    elif repair and _was_met_in_our_container(refusal, kind, draft):
        advice.sentences.append(
            f"it is refused even with {dotted(kind.paths[0].removeprefix(CONTAINER))} set in our container, "
            "so the fault is in a container that the cluster injects, such as a mesh's proxy, or in a mutation"
        )
    elif not _has_flag(kind, draft) or (kind is names.POD_NAME and draft.purpose != "shell"):
        is_ours_to_change = draft.purpose in kind.repairs
        advice.sentences.append(_no_change_helps(draft) if is_ours_to_change and repair else kind.advice or kind.remedy)
    elif not kind.flag_value and not kind.is_users_to_supply and repair:
        is_asked = dig(draft.asked_main, *kind.paths[0].removeprefix(CONTAINER).split("/")[1:])
        advice.sentences.append(f"drop {kind.flag}" if is_asked else _no_change_helps(draft))
    elif kind.advice or kind.option == "mount_words":
        advice.sentences.append(f"{kind.remedy}: change or drop {'--like' if draft.keeps_environment else kind.flag}")
    else:
        if violation.engine == "quota":
            advice.sentences.append(
                f"see what the quota has left, or free some: kubectl describe quota {violation.policy}"
            )
        elif not kind.is_users_to_supply and repair:
            advice.sentences.append("no value that we may choose passes")
        present = dig(draft.pod, *kind.paths[0].split("/")[1:]) if kind.has_keys else None
        missing = [each for each in requirements if each.key and each.key not in (present or ())]
        for each in refusal.alternatives[0].get(kind, []):
            if each.relation is Relation.MATCHES:
                advice.sentences.append(f"{each.key or 'its value'} must match {each.value}")
        advice.flags += remedies.flags_for(kind, missing or requirements)
        # A flag that prose states would have got past the rule in a dry-run, had we read it rightly.
        advice.has_guess |= not (refusal.is_exact or (_is_stated(kind, requirements) and not repair))


def _was_met_in_our_container(refusal: Refusal, kind: Field, draft: Draft) -> bool:
    """For a field with one right value, which has been tried. An index cannot tell whose container is meant."""
    has_one_value = not (kind.units or kind.flag_value or remedies.is_ban(refusal.reported.get(kind, [])))
    is_in_container = kind.paths[0].startswith(f"{CONTAINER}/") and kind is not names.CONTAINER_NAME
    is_placed = refusal.is_exact or refusal.container_path != CONTAINER
    return is_placed and has_one_value and is_in_container and draft.purpose in kind.repairs - {"debug"}


def _other_container(refusal: Refusal, draft: Draft) -> str | None:
    """For a refusal that is about a container which is not ours to change. Our own has been tried by now."""
    ours = [draft.main] if draft.purpose == "debug" else list(containers(draft.pod))
    # Some rules give the pod's name where others give the container's.
    named = [name for name in refusal.containers if name != draft.name or name == draft.container]
    place = re.fullmatch(r"/spec/(\w+)/(\d+)", refusal.container_path)
    if not named and place and draft.purpose == "debug" and refusal.container_path != CONTAINER:
        named = list(filter(None, [dig(draft.pod, "spec", place[1], int(place[2]), "name")]))
    if not named or any(container["name"] in named for container in ours):
        return None
    if draft.purpose == "debug":
        fault = f"the fault is in the existing pod ({', '.join(named)}), not in our container"
        return f"{fault}; try kubectl secure shell --like"
    return (
        f"the offender is {', '.join(named)}, a sidecar that the cluster injected and that we cannot change; "
        "ask its owners, or opt out with the injector's own label or annotation if you may"
    )
