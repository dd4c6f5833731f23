"""Tighten the container: capabilities, seccomp, AppArmor, a read-only root, and the like."""

import re
from collections.abc import Iterator

from kubectl_secure.objects.fields import APPARMOR_ANNOTATION, SECCOMP_ANNOTATION, Object, dig, effective
from kubectl_secure.podspec.draft import HOME, Draft, give_writable_tmp, has_scratch_mount
from kubectl_secure.refusals.requirement import Relation
from kubectl_secure.refusals.vocabulary import CONTAINER_CONTEXT, POD_CONTEXT
from kubectl_secure.repair.editor import Editor, put
from kubectl_secure.repair.fields.field import (
    EVERYWHERE,
    KEEP,
    NEW_PODS,
    Basis,
    Candidate,
    Field,
    Guessing,
    Question,
    always,
    on_pod,
    says,
)

# From capability.h.
_CAPABILITY = re.compile(
    r"(?:CAP_)?(?:CHOWN|DAC_[A-Z_]{8,11}|FOWNER|FSETID|KILL|SET[A-Z]{3,4}|LINUX_IMMUTABLE|NET_[A-Z_]{3,12}|IPC_[A-Z]{4,5}"
    r"|SYS_[A-Z_]{4,10}|MKNOD|LEASE|AUDIT_[A-Z]{4,7}|MAC_[A-Z]{5,8}|SYSLOG|WAKE_ALARM|BLOCK_SUSPEND|PERFMON|BPF"
    r"|CHECKPOINT_RESTORE)"
)
_RUNTIME_DEFAULT = {"type": "RuntimeDefault"}
# A profile can also be given by the annotation that older servers, and the rules written for them, know.
_AS_ANNOTATION = "annotation"
_ANNOTATIONS = ("/metadata/annotations",)


def _drop_candidates(question: Question) -> Iterator[Candidate]:
    """We drop ALL already, but some rules look for a name, or for their own spelling."""
    draft = question.draft
    dropped = dig(draft.main, "securityContext", "capabilities", "drop") or []
    named = [word.text for word in question.refusal.words if _CAPABILITY.fullmatch(word.text)]
    if draft.purpose == "workload":
        # Beside ALL, a name is more often one that may be added back.
        if not named or any(word.text == "ALL" for word in question.refusal.words):
            yield Candidate(("ALL",), Basis.STATED)
        yield Candidate(tuple(dict.fromkeys(named or ["ALL"])), Basis.STATED)
    elif named:
        yield Candidate(tuple(dict.fromkeys(dropped + named)), Basis.STATED)
    bare = [name.removeprefix("CAP_") for name in named or ["NET_RAW"]]
    yield Candidate(tuple(dict.fromkeys(["ALL", *dropped, *bare])))
    yield Candidate(tuple(dict.fromkeys(["ALL", *dropped, *bare, *(f"CAP_{name}" for name in bare), "all"])))


def _write_drop(editor: Editor, names: tuple[str, ...]) -> None:
    """To drop more undoes nothing that was asked for, so long as what was added stays."""
    for container, _ in editor.containers():
        capabilities = dig(container, "securityContext", "capabilities") or {}
        wanted = [name for name in names if name.upper().removeprefix("CAP_") not in (capabilities.get("add") or [])]
        dropped = list(dict.fromkeys([*(capabilities.get("drop") or []), *wanted]))
        if dropped and not dig(container, "securityContext", "privileged"):
            put(container, {}, ("securityContext", "capabilities", "drop"), dropped)


def _seccomp_candidates(question: Question) -> Iterator[Candidate]:
    if question.asks(Relation.ABSENT):
        yield Candidate(None)
    yield Candidate(_RUNTIME_DEFAULT, Basis.STATED)
    files = _seccomp_files(question)
    for file, is_certain in list(files.items())[:2]:
        # Another profile may allow more than the default, and a manifest's owner must know whether the nodes have it.
        is_repair = is_certain and question.draft.purpose != "workload"
        profile = {"type": "Localhost", "localhostProfile": file}
        yield Candidate(profile, Basis.STATED if is_certain else Basis.GUESS, needs_user=not is_repair)
    yield Candidate(_AS_ANNOTATION, needs_user=question.draft.purpose == "workload")
    if question.own:
        # This counts as a repair only if the server then fills in a profile.
        yield Candidate(None)


def _seccomp_files(question: Question) -> dict[str, bool]:
    """Each with whether the rule leaves no doubt of it: it is the policy's own value, or the only one that is named."""
    types = ("Localhost", "RuntimeDefault", "Unconfined")
    files = {text: True for text in question.strings(Relation.EQUAL) if text not in types}
    words = [word for word in question.refusal.words if re.match(r"(?i)localhost/.|.+\.json$", word.text)]
    for word in words:
        is_marked = word.quoted or word.is_value or word.text.lower().startswith("localhost/")
        is_only_one = len({each.text for each in words}) == 1
        files.setdefault(re.sub("(?i)^localhost/", "", word.text), is_marked and is_only_one)
    return files


def _write_seccomp(editor: Editor, profile: Object | str | None) -> None:
    draft = editor.draft
    if draft.without_seccomp and not editor.overrides:
        return
    if profile != _AS_ANNOTATION:
        editor.set_at_both_levels("seccompProfile", profile)
    elif effective(draft.pod, draft.main, "seccompProfile") == _RUNTIME_DEFAULT:
        editor.set_on_pod(("metadata", "annotations", SECCOMP_ANNOTATION), "runtime/default")


def _seccomp_flag(profile: Object | str | None) -> str:
    if profile is None:
        return "none"
    file = dig(profile, "localhostProfile")
    return f"localhost/{file}" if file else "default"


def _describe_seccomp(profile: Object | str | None, _: Draft) -> str:
    if profile == _AS_ANNOTATION:
        return "state the seccomp profile in an annotation too"
    return f"use seccomp profile {_seccomp_flag(profile)}" if profile else "leave the seccomp profile to the server"


def _apparmor_candidates(question: Question) -> Iterator[Candidate]:
    """The field came with Kubernetes 1.30."""
    yield Candidate(_RUNTIME_DEFAULT, Basis.STATED)
    yield Candidate(_AS_ANNOTATION, Basis.STATED, needs_user=question.draft.purpose == "workload")


def _write_apparmor(editor: Editor, profile: Object | str) -> None:
    if profile != _AS_ANNOTATION:
        editor.set_at_both_levels("appArmorProfile", profile)
        return
    for container, _ in editor.containers():
        editor.set_on_pod(("metadata", "annotations", APPARMOR_ANNOTATION + container["name"]), "runtime/default")


def _write_read_only_root(editor: Editor, _: bool) -> None:
    editor.set_security_field("readOnlyRootFilesystem", True)
    if editor.draft.purpose != "workload":
        give_writable_tmp(editor.draft)


def _describe_read_only_root(_: bool, draft: Draft) -> str:
    scratch = f", mount an emptyDir at {HOME}" if has_scratch_mount(draft) else ""
    return f"make the root filesystem read-only{scratch}"


def _read_only_root_candidates(question: Question) -> Iterator[Candidate]:
    is_banned = any(each.relation is Relation.ABSENT or each.value is False for each in question.others)
    yield KEEP if is_banned else Candidate(True, Basis.STATED)


def _process_namespace_candidates(question: Question) -> Iterator[Candidate]:
    yield Candidate(False, Basis.STATED)
    if question.own:
        # To share it lets the containers see each other's processes and files.
        yield Candidate(True, needs_user=True)


ESCALATION = Field(
    paths=(f"{CONTAINER_CONTEXT}/allowPrivilegeEscalation",),
    words=r"(?:privileges?[ _-])?escalation|escalat\w+ (?:\w+ )?privilege|no.?new.?priv\w*",
    remedy="set allowPrivilegeEscalation: false",
    candidates=always(False),
    write=lambda editor, value: editor.set_security_field("allowPrivilegeEscalation", value),
    describe=says("forbid privilege escalation"),
    repairs=EVERYWHERE,
    guessing=Guessing.ALWAYS,
    fix_writes=True,
    in_ephemeral=True,
)
PRIVILEGED = Field(
    paths=(f"{CONTAINER_CONTEXT}/privileged",),
    remedy="remove privileged: true",
    candidates=always(False),
    write=lambda editor, value: editor.set_security_field("privileged", value),
    describe=says("set privileged: false"),
    repairs=EVERYWHERE,
    fix_writes=True,
    in_ephemeral=True,
    advice="the rule allows no privileged container",
)
DROPPED_CAPABILITIES = Field(
    paths=(f"{CONTAINER_CONTEXT}/capabilities/drop",),
    words=r"drop(?:ped|ping)?",
    spelt=r"capabilities\.\??drop|requiredDropCapabilitie",
    remedy="add ALL to capabilities.drop, and any capability that the rule wants dropped by name",
    candidates=_drop_candidates,
    write=_write_drop,
    describe=lambda names, _: f"drop {' '.join(name for name in names if name != 'ALL') or 'ALL'} by name",
    repairs=EVERYWHERE,
    guessing=Guessing.ALWAYS,
    fix_writes=True,
    in_ephemeral=True,
)
SECCOMP = Field(
    paths=(f"{CONTAINER_CONTEXT}/seccompProfile/type",),
    spelt=r"seccomp\w*",
    path_pattern=r"/seccompProfile(?:/\w+)?|^/metadata/annotations/.*seccomp.*",
    hides=_ANNOTATIONS,
    remedy="set seccompProfile.type: RuntimeDefault, or the profile that the rule names",
    removal="leave seccompProfile out",
    candidates=_seccomp_candidates,
    write=_write_seccomp,
    describe=_describe_seccomp,
    repairs=EVERYWHERE,
    guessing=Guessing.ALWAYS,
    fix_writes=True,
    has_two_levels=True,
    in_ephemeral=True,
    option="seccomp",
    flag_value=_seccomp_flag,
)
APPARMOR = Field(
    paths=(f"{CONTAINER_CONTEXT}/appArmorProfile/type",),
    spelt=r"apparmor\w*",
    path_pattern=r"/appArmorProfile(?:/\w+)?|^/metadata/annotations/.*apparmor.*",
    hides=_ANNOTATIONS,
    remedy="set appArmorProfile.type: RuntimeDefault",
    candidates=_apparmor_candidates,
    write=_write_apparmor,
    describe=says("use the runtime's AppArmor profile"),
    repairs=EVERYWHERE,
    guessing=Guessing.WITH_NODE_FEATURES,
    fix_writes=True,
    has_two_levels=True,
    in_ephemeral=True,
)
READ_ONLY_ROOT = Field(
    paths=(f"{CONTAINER_CONTEXT}/readOnlyRootFilesystem",),
    words=r"root ?(?:fs|file ?system)|(?:(?:im)?mutable|writ(?:e)?able|read[ -]?only) (?:container |root )?file ?system"
    r"|read[ -]?only root|file ?systems? (?:\w+ ){0,3}read[ -]?only",
    remedy="set readOnlyRootFilesystem: true, and mount an emptyDir where the program writes",
    candidates=_read_only_root_candidates,
    write=_write_read_only_root,
    describe=_describe_read_only_root,
    other_flag="--read-only-root",
    repairs=EVERYWHERE,
    guessing=Guessing.ALWAYS,
    fix_writes=True,
    in_ephemeral=True,
)
TOKEN = Field(
    paths=("/spec/automountServiceAccountToken",),
    words=r"auto-?mount\w*|service[ -]?account token",
    hides=("/spec/serviceAccountName",),
    remedy="set automountServiceAccountToken: false",
    candidates=always(False),
    write=on_pod("spec", "automountServiceAccountToken"),
    describe=says("mount no service account token"),
    repairs=NEW_PODS,
)
USER_NAMESPACE = Field(
    paths=("/spec/hostUsers",),
    words=r"user namespace|host users",
    remedy="set hostUsers: false",
    candidates=always(False),
    write=on_pod("spec", "hostUsers"),
    describe=says("use a user namespace"),
    repairs=NEW_PODS,
    guessing=Guessing.WITH_NODE_FEATURES,
)
PROCESS_NAMESPACE = Field(
    paths=("/spec/shareProcessNamespace",),
    words=r"shar\w+ (?:\w+ ){0,2}(?:process|pid) namespace|process namespace sharing",
    remedy="set shareProcessNamespace: false",
    candidates=_process_namespace_candidates,
    write=on_pod("spec", "shareProcessNamespace"),
    describe=says("set shareProcessNamespace: false"),
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
)
GROUP_CHANGE_POLICY = Field(
    paths=(f"{POD_CONTEXT}/fsGroupChangePolicy",),
    words="OnRootMismatch",
    remedy="set fsGroupChangePolicy: OnRootMismatch",
    candidates=always("OnRootMismatch"),
    write=on_pod("spec", "securityContext", "fsGroupChangePolicy"),
    describe=says("set fsGroupChangePolicy {}"),
    repairs=NEW_PODS,
    guessing=Guessing.ALWAYS,
)
GROUPS_POLICY = Field(
    paths=(f"{POD_CONTEXT}/supplementalGroupsPolicy",),
    words=r"supplement(?:al|ary) groups? policy",
    remedy="set supplementalGroupsPolicy: Strict",
    candidates=lambda question: [
        Candidate(policy, Basis.STATED) for policy in question.choices(("Strict", "Merge")) or ["Strict"]
    ],
    write=on_pod("spec", "securityContext", "supplementalGroupsPolicy"),
    describe=says("set supplementalGroupsPolicy {}"),
    repairs=NEW_PODS,
    guessing=Guessing.WITH_NODE_FEATURES,
)
