"""Tighten the container: capabilities, seccomp, AppArmor, a read-only root, and the like."""

import re
from collections.abc import Iterator

from kubectl_secure.refusals.prose import MAX_READ
from kubectl_secure.repair.fields.candidates import Candidate, Guess, RepairContext

# From capability.h.
_CAPABILITY = re.compile(
    r"\b(?:CAP_)?(?:CHOWN|DAC_[A-Z_]{8,11}|FOWNER|FSETID|KILL|SET[A-Z]{3,4}|LINUX_IMMUTABLE|NET_[A-Z_]{3,12}|IPC_[A-Z]{4,5}"
    r"|SYS_[A-Z_]{4,10}|MKNOD|LEASE|AUDIT_[A-Z]{4,7}|MAC_[A-Z]{5,8}|SYSLOG|WAKE_ALARM|BLOCK_SUSPEND|PERFMON|BPF"
    r"|CHECKPOINT_RESTORE)\b"
)


def named_capabilities(text: str) -> list[str]:
    return list(dict.fromkeys(_CAPABILITY.findall(text)))


def _text(context: RepairContext) -> str:
    return f"{context.violation.evidence} {context.violation.message[:MAX_READ]}"


def repair_drop(context: RepairContext) -> Iterator[Candidate]:
    """We drop ALL already, but some rules look for a name, or for their own spelling."""
    dropped = context.draft.main["securityContext"].get("capabilities", {}).get("drop", [])
    already = [name for name in dropped if name != "ALL"]
    named = named_capabilities(_text(context))
    if named:
        yield Candidate(drop=[*already, *named])
    bare = [name.removeprefix("CAP_") for name in named or ["NET_RAW"]]
    yield Guess(drop=[*already, *bare, *(f"CAP_{name}" for name in bare), "all"])


def repair_seccomp(context: RepairContext) -> Iterator[Candidate]:
    text = _text(context).rpartition("Allowed")[2]
    if not re.search(r"runtime/?default", text, re.IGNORECASE):
        for path in re.findall(r"(?i:localhost/|localhostProfile\W{1,5})([\w][\w./-]{0,200}\w)", text)[:2]:
            yield Candidate(seccomp={"type": "Localhost", "localhostProfile": path})
    yield Guess(seccompAnnotation=True)
    yield Guess(seccomp=None)  # This is accepted only if the server then fills in a profile.


def repair_apparmor(context: RepairContext) -> Iterator[Candidate]:
    """The field came with Kubernetes 1.30. Older servers, and rules written for them, know only the annotation."""
    forms = ("annotation", "field") if "annotation" in _text(context) else ("field", "annotation")
    return (Candidate(apparmor=form) for form in forms)


def repair_read_only_root(_: RepairContext) -> Iterator[Candidate]:
    yield Candidate(readOnlyRoot=True, scratch={})


def repair_pull_policy(context: RepairContext) -> Iterator[Candidate]:
    """The last one named is tried first, as in "not Always but IfNotPresent". One that is already set is skipped."""
    named = re.findall(r"Always|IfNotPresent", _text(context))
    never = ["Never"] if "Never" in _text(context) else []  # It fails on a node that lacks the image.
    return (Candidate(pullPolicy=policy) for policy in dict.fromkeys([*named[::-1], "Always", "IfNotPresent", *never]))


def repair_group_change(_: RepairContext) -> Iterator[Candidate]:
    yield Candidate(groupChange="OnRootMismatch")


def repair_service_links(_: RepairContext) -> Iterator[Candidate]:
    yield Candidate(serviceLinks=False)


def repair_user_namespace(_: RepairContext) -> Iterator[Candidate]:
    yield Candidate(hostUsers=False)
