"""User, group, fsGroup and supplemental groups: pinned, in a range, or to be left to the server."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from kubectl_secure.objects.fields import MAX_ID, containers, dig, effective
from kubectl_secure.podspec.draft import Draft, give_home
from kubectl_secure.podspec.hardening import NONROOT_ID
from kubectl_secure.podspec.volumes import has_lasting_mounts, writable_storage
from kubectl_secure.refusals.numbers import Unit
from kubectl_secure.refusals.requirement import Relation
from kubectl_secure.refusals.vocabulary import CONTAINER_CONTEXT, POD_CONTEXT
from kubectl_secure.repair.editor import Editor
from kubectl_secure.repair.fields.field import (
    EVERYWHERE,
    NEW_PODS,
    Basis,
    Candidate,
    Field,
    Guessing,
    Question,
    on_pod,
    says,
)
from kubectl_secure.repair.fields.ranking import from_requirements, from_text, meets, most_certain, values_with

_IDS = range(1, MAX_ID + 1)
# What people choose when a rule wants "some ordinary user" or "a high one", and does not say which.
_COMMON_IDS = (1000, 10001, 100000, 65534, 100)
# In the order in which people list them.
_NAMES = ("runAsUser", "runAsGroup", "fsGroup", "supplementalGroups")


def _candidates(name: str, question: Question) -> Iterator[Candidate]:
    """An identity is never guessed on someone's files, and an fsGroup that changes them is always the user's choice."""
    pod = question.draft.pod
    changes_files = name == "fsGroup" and bool(writable_storage(pod))
    for candidate in _ids(name, question):
        is_guess_on_files = candidate.basis is Basis.GUESS and has_lasting_mounts(pod)
        yield replace(candidate, needs_user=candidate.value is not None and (changes_files or is_guess_on_files))


def _ids(name: str, question: Question) -> Iterator[Candidate]:
    default = _default(name, question.draft)
    if question.asks(Relation.ASSIGNED):
        yield Candidate(None, Basis.STATED)
        return
    if question.asks(Relation.ABSENT) and not most_certain(question.own):
        yield Candidate(None)
    if question.draft.purpose == "workload":
        yield from _for_workload(name, question, default)
        return
    yield from from_requirements(question, default, _IDS, largest_first=False)
    if question.has_exact_value and not question.asks(Relation.NOT_EQUAL):
        return

    in_text = [number for number in from_text(question, Unit.NONE) if number in _IDS]
    # Where a text that we cannot read has several numbers, they may be these IDs in order.
    in_order = [in_text[min(_NAMES.index(name), len(in_text) - 1)]] if len(in_text) > 1 else []
    usual = question.facts.usual_ids().get("runAsGroup" if name == "supplementalGroups" else name)
    # A rule may want two of these IDs to be equal.
    related = dict.fromkeys(_default(other, question.draft) for other in _NAMES if question.own)
    guesses = [each for each in related if each != default]
    guesses += [*in_order, *in_text, *filter(None, [usual]), *_COMMON_IDS]
    guesses += [number for number in from_text(question, Unit.NONE, incidental=True) if number in _IDS]
    yield from (Candidate(number) for number in guesses if meets(number, question.others))
    if question.own:
        yield Candidate(None)


def _for_workload(name: str, question: Question, default: int) -> Iterator[Candidate]:
    """`fix` writes the ID from --uid, or the one that the rule requires. Any other only gets past the rule."""
    if question.chosen_user and name in ("runAsUser", "runAsGroup"):
        yield Candidate(question.chosen_user, Basis.STATED)
    for candidate in from_requirements(question, default, _IDS, largest_first=False):
        others_fit = any(meets(candidate.value + offset, question.own) for offset in (1, -1))
        is_only_value = not others_fit and len(set(values_with(Relation.EQUAL, question.own))) <= 1
        yield candidate if candidate.basis is Basis.STATED and is_only_value else Candidate(candidate.value)
    yield from map(Candidate, _COMMON_IDS)


def _default(name: str, draft: Draft) -> int:
    user = effective(draft.pod, draft.main, "runAsUser") or NONROOT_ID
    group = effective(draft.pod, draft.main, "runAsGroup") or user
    current = dig(draft.pod, "spec", "securityContext", name)
    if name == "supplementalGroups":
        current = dig(current, 0)
    return int({"runAsUser": user, "runAsGroup": group}.get(name, current or group))


def _better_ids(name: str, question: Question, value: int | None) -> list[int]:
    """A number in the text may have passed only because nearly any would."""
    preferred = [NONROOT_ID, _COMMON_IDS[0]]
    if value is None or value == question.facts.usual_ids().get(name):
        return []
    return preferred[: preferred.index(value)] if value in preferred else preferred


def _neighbours(question: Question, value: int | None) -> list[int]:
    if value is None or question.has_exact_value or not has_lasting_mounts(question.draft.pod):
        return []
    return [value - 1, value + 1] if value - 1 in _IDS and value + 1 in _IDS else []


def _write_user(editor: Editor, uid: int | None) -> None:
    draft = editor.draft
    if draft.image_user and not editor.overrides:
        return
    editor.set_at_both_levels("runAsUser", uid)
    if draft.purpose == "workload":
        return
    editor.draft = replace(draft, tentative_user=False)
    if uid and effective(draft.pod, draft.main, "runAsUser") == uid:
        editor.set_security_field("runAsNonRoot", True)
        if not effective(draft.pod, draft.main, "runAsGroup"):
            editor.set_at_both_levels("runAsGroup", uid)
        give_home(draft)
    _keep_group_with_user(editor)


def _write_group(editor: Editor, gid: int | None) -> None:
    editor.set_at_both_levels("runAsGroup", gid)
    if editor.draft.purpose != "workload":
        _keep_group_with_user(editor)


def _keep_group_with_user(editor: Editor) -> None:
    """containerd refuses a sandbox that has a group and no user."""
    context = dig(editor.draft.pod, "spec", "securityContext") or {}
    if "runAsGroup" in context and "runAsUser" not in context:
        editor.set_on_pod(("spec", "securityContext", "runAsGroup"), None)


def _write_groups(editor: Editor, gid: int | None) -> None:
    editor.set_on_pod(("spec", "securityContext", "supplementalGroups"), gid and [gid])


def _non_root_candidates(question: Question) -> Iterator[Candidate]:
    """Our own pod has runAsNonRoot already, unless it copies a root target's user. A policy cannot read an image's."""
    draft = question.draft
    if draft.purpose == "workload":
        if all(effective(draft.pod, container, "runAsUser") != 0 for container in containers(draft.pod)):
            yield Candidate(True, Basis.STATED)
    elif not effective(draft.pod, draft.main, "runAsUser"):
        yield Candidate(NONROOT_ID, Basis.DEFAULT)


def _write_non_root(editor: Editor, value: Any) -> None:
    if value is True:
        editor.set_at_both_levels("runAsNonRoot", True)
    else:
        _write_user(editor, value)


NON_ROOT = Field(
    paths=(f"{CONTAINER_CONTEXT}/runAsNonRoot",),
    words=r"non-? ?root(?! group)|as (?:the )?root(?! group)|root (?:user|containers?(?! file))",
    family="identity",
    remedy="set runAsNonRoot: true, with a numeric runAsUser if the image runs as root",
    candidates=_non_root_candidates,
    write=_write_non_root,
    describe=says("run as user {}"),
    repairs=EVERYWHERE,
    guessing=Guessing.ALWAYS,
    fix_writes=True,
    has_two_levels=True,
    in_ephemeral=True,
    option="uid",
    flag_value=str,
)
USER = Field(
    paths=(f"{CONTAINER_CONTEXT}/runAsUser",),
    words=r"uid|user[ -]?id|run.as.user|(?:as|disallowed|allowed|invalid|app|service|wrong) user|user(?= ?[=:]? ?\d)"
    r"|user(?= (?:and|&) group| must| should| has to)|benutzer(?:-?id)?|utilisateur|usuario",
    units=(Unit.NONE,),
    family="identity",
    remedy="set runAsUser to an allowed, non-zero user",
    removal="leave runAsUser out, for the server to assign",
    candidates=partial(_candidates, "runAsUser"),
    better_values=partial(_better_ids, "runAsUser"),
    neighbours=_neighbours,
    write=_write_user,
    describe=says("run as user {}", unset="leave the user to the server"),
    repairs=EVERYWHERE,
    guessing=Guessing.ALWAYS,
    fix_writes=True,
    has_two_levels=True,
    in_ephemeral=True,
    option="uid",
    flag_value=lambda uid: str(uid or "image"),
)
GROUP = Field(
    paths=(f"{CONTAINER_CONTEXT}/runAsGroup",),
    words=r"gid|group[ -]?id|(?:as|disallowed|primary|root) group|group(?= ?[=:]? ?\d| must| should| has to)"
    r"|(?<=user and )group|gruppe|groupe|grupo",
    units=(Unit.NONE,),
    family="identity",
    remedy="set runAsGroup to an allowed, non-zero group",
    removal="leave runAsGroup out",
    candidates=partial(_candidates, "runAsGroup"),
    better_values=partial(_better_ids, "runAsGroup"),
    neighbours=_neighbours,
    write=_write_group,
    describe=says("run as group {}", unset="leave the group to the server"),
    repairs=EVERYWHERE,
    guessing=Guessing.ALWAYS,
    fix_writes=True,
    has_two_levels=True,
    in_ephemeral=True,
    option="gid",
    flag_value=lambda gid: gid and str(gid),
)
FS_GROUP = Field(
    paths=(f"{POD_CONTEXT}/fsGroup",),
    words=r"(?:fs|file ?system|volume)[ _-]group(?: id)?",
    units=(Unit.NONE,),
    family="identity",
    remedy="set fsGroup as the rule wants; one that is set regroups the files on writable volumes",
    removal="leave fsGroup out",
    candidates=partial(_candidates, "fsGroup"),
    better_values=partial(_better_ids, "fsGroup"),
    neighbours=_neighbours,
    write=on_pod("spec", "securityContext", "fsGroup"),
    describe=says("set fsGroup {}", unset="leave fsGroup to the server"),
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
    option="fs_group",
    flag_value=lambda gid: gid and str(gid),
)
SUPPLEMENTAL_GROUPS = Field(
    paths=(f"{POD_CONTEXT}/supplementalGroups",),
    words=r"(?:supplement(?:al|ary)|secondary|additional)[ _-](?:group(?: id)?|gid)",
    spelt="supplementalGroup",
    units=(Unit.NONE,),
    family="identity",
    remedy="set supplementalGroups to allowed groups",
    removal="leave supplementalGroups out",
    candidates=partial(_candidates, "supplementalGroups"),
    better_values=partial(_better_ids, "supplementalGroups"),
    neighbours=_neighbours,
    write=_write_groups,
    describe=says("join group {}", unset="leave supplemental groups to the server"),
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
)
