"""User, group, fsGroup and supplemental groups: pinned, in a range, or to be left to the server."""

import re
from collections.abc import Iterator

from kubectl_secure.objects.fields import MAX_ID, dig
from kubectl_secure.podspec.hardening import NONROOT_ID
from kubectl_secure.podspec.volumes import has_lasting_mounts
from kubectl_secure.refusals.prose import MAX_READ
from kubectl_secure.refusals.topics import BY_NAME
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.fields.candidates import Candidate, Guess, RepairContext

ID_SETTINGS = ("uid", "gid", "fsGroup", "groups")
_MENTION = re.compile(
    "|".join(
        f"(?P<{name}>{BY_NAME[name].name_pattern.pattern}|{BY_NAME[name].prose_pattern.pattern})"
        for name in ID_SETTINGS
    ),
    re.IGNORECASE,
)
# Indexes, CEL's fallbacks, addresses, and the refused value that the message repeats.
_NOT_A_REQUIRED_ID = re.compile(
    r"https?://\S+|\w\[\d+\]|/\d+/|orValue\([^()]{0,20}\)|Invalid value: \S+"
    r"|disallowed (?:user|group) \d+|\d+ is not an allowed"
)
_NUMBER = re.compile(r"(?<![\w.])(?<![A-Za-z]-)(?<![\s(:]-)\d{1,10}(?![\w]|\.\d)")
_THOUSANDS = re.compile(r"(?<![\d,\[])\d{1,3}(?:,\d{3}){1,3}(?![\d,\]])")
_ABOVE = re.compile(r"(?:>|greater than|higher than|larger than|above|over)\W{0,3}$")
_BELOW = re.compile(r"(?:<|less than|lower than|smaller than|below|under)\W{0,3}$")
_LEAVE_OUT = re.compile(r"\b(?:not (?:be )?(?:set|specif|defin)|unset|omit|left to|assigned by)|!has\(", re.IGNORECASE)
# What people choose when a rule wants "some ordinary user" or "a high one", and does not say which.
_COMMON_IDS = (NONROOT_ID, 1000, 10001, 100000, 100)


def stated_ids(violation: Violation, setting: str) -> list[int]:
    """The numbers given for this ID: those in the policy's pattern first, and of a range its lowest first."""
    found: list[int] = []
    for text in (violation.evidence, violation.message[:MAX_READ]):
        clause = _NOT_A_REQUIRED_ID.sub(
            " ", _clause(_THOUSANDS.sub(lambda match: match[0].replace(",", ""), text), setting)
        )
        named = list(
            dict.fromkeys(name for mention in _MENTION.finditer(text) for name in ID_SETTINGS if mention[name])
        )
        if "respectively" in text and setting in named:
            found += map(int, _NUMBER.findall(clause)[named.index(setting) :][:1])
        if lowest := re.findall(r'"?min"?\W{1,3}(\d{1,10})', clause, re.IGNORECASE):
            found += [max(1, int(number)) for number in lowest]
        for match in _NUMBER.finditer(clause):
            number, before = int(match[0]), clause[max(0, match.start() - 20) : match.start()]
            step = 1 if _ABOVE.search(before) else -1 if _BELOW.search(before) else 0
            # "Must not be below N" reads like "must be below N", so N itself comes next.
            found += [number + step, number] if number else [NONROOT_ID] * (step == 1 or "ero" in before)
    return list(dict.fromkeys(number for number in found if 0 < number <= MAX_ID))[:4]


def _clause(text: str, setting: str) -> str:
    """From where this ID is first named, up to where another is named after a number."""
    mentions = list(_MENTION.finditer(text))
    own = next((mention for mention in mentions if mention[setting]), None)
    if not own:
        return "" if mentions else text
    for other in mentions:
        between = _NOT_A_REQUIRED_ID.sub(" ", text[own.start() : other.start()])
        if not other[setting] and _NUMBER.search(between):
            return text[own.start() : other.start()]
    return text[own.start() :] if _NUMBER.search(_NOT_A_REQUIRED_ID.sub(" ", text[own.start() :])) else text


def repair_id(setting: str, context: RepairContext) -> Iterator[Candidate]:
    violation = context.violation

    def value(number: int) -> int | list[int]:
        return [number] if setting == "groups" else number

    # SCC fills in what is missing from the namespace's own range.
    leave_out = violation.engine == "scc" or bool(_LEAVE_OUT.search(violation.message + violation.evidence))
    stated = stated_ids(violation, setting)
    if leave_out and (violation.engine == "scc" or not stated):
        yield Candidate({setting: None})
    for number in stated:
        yield Candidate({setting: value(number)})
    security_context = context.draft.main["securityContext"]
    if not stated and _current(setting, context) in (None, 0):
        own = security_context.get("runAsGroup") or security_context.get("runAsUser") or NONROOT_ID
        yield Candidate({setting: value(NONROOT_ID if setting == "uid" else own)})
    if not has_lasting_mounts(context.draft.pod):
        if shared_id := context.namespace_ids().get("gid" if setting == "groups" else setting):
            yield Guess({setting: value(shared_id)})
        if not stated:
            yield from (Guess({setting: value(number)}) for number in _COMMON_IDS)
    if setting == "gid":
        # A policy that reads the pod's group cannot be met while the user is left to the image.
        yield Guess(uid=security_context.get("runAsUser") or NONROOT_ID)
    yield Guess({setting: None})


def _current(setting: str, context: RepairContext) -> object:
    own = dig(context.draft.main, "securityContext", {"uid": "runAsUser", "gid": "runAsGroup"}.get(setting, ""))
    shared = dig(context.draft.pod, "spec", "securityContext", {"groups": "supplementalGroups"}.get(setting, setting))
    return own if setting in ("uid", "gid") else shared


def repair_root(context: RepairContext) -> Iterator[Candidate]:
    """For a pod that copies a root target's user, or leaves the user to its image, which a policy cannot read."""
    if not context.draft.main["securityContext"].get("runAsUser"):
        yield Candidate(uid=NONROOT_ID)
