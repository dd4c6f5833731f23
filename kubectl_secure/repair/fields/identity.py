"""User, group, fsGroup and supplemental groups: pinned, in a range, or to be left to the server."""

import re
from collections.abc import Iterator

from kubectl_secure.objects.fields import dig
from kubectl_secure.podspec.hardening import NONROOT_ID
from kubectl_secure.podspec.options import MAX_ID
from kubectl_secure.podspec.volumes import has_lasting_mounts
from kubectl_secure.refusals.prose import MAX_READ
from kubectl_secure.refusals.topics import BY_NAME
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.fields.situation import Guess, Move, Situation

KNOBS = ("uid", "gid", "fsGroup", "groups")
_MENTION = re.compile(
    "|".join(
        f"(?P<{name}>{BY_NAME[name].name_pattern.pattern}|{BY_NAME[name].prose_pattern.pattern})" for name in KNOBS
    ),
    re.IGNORECASE,
)
# Indexes, CEL's fallbacks, addresses, and the refused value said back to us.
_NOT_A_WISH = re.compile(
    r"https?://\S+|\w\[\d+\]|/\d+/|orValue\([^()]{0,20}\)|Invalid value: \S+"
    r"|disallowed (?:user|group) \d+|\d+ is not an allowed"
)
_NUMBER = re.compile(r"(?<![\w.])(?<![A-Za-z]-)(?<![\s(:]-)\d{1,10}(?![\w]|\.\d)")
_THOUSANDS = re.compile(r"(?<![\d,\[])\d{1,3}(?:,\d{3}){1,3}(?![\d,\]])")
_ABOVE = re.compile(r"(?:>|greater than|higher than|larger than|above|over)\W{0,3}$")
_BELOW = re.compile(r"(?:<|less than|lower than|smaller than|below|under)\W{0,3}$")
_LEAVE_OUT = re.compile(r"\b(?:not (?:be )?(?:set|specif|defin)|unset|omit|left to|assigned by)|!has\(", re.IGNORECASE)
# What people choose when a rule wants "some ordinary user" or "a high one", and does not say which.
_USUAL = (NONROOT_ID, 1000, 10001, 100000, 100)


def stated_ids(violation: Violation, knob: str) -> list[int]:
    """The numbers said of this ID, with a range's lowest first. The policy's own pattern is the better witness."""
    found: list[int] = []
    for text in (violation.evidence, violation.message[:MAX_READ]):
        clause = _NOT_A_WISH.sub(" ", _clause(_THOUSANDS.sub(lambda match: match[0].replace(",", ""), text), knob))
        named = list(dict.fromkeys(name for mention in _MENTION.finditer(text) for name in KNOBS if mention[name]))
        if "respectively" in text and knob in named:
            found += map(int, _NUMBER.findall(clause)[named.index(knob) :][:1])
        if lowest := re.findall(r'"?min"?\W{1,3}(\d{1,10})', clause, re.IGNORECASE):
            found += [max(1, int(number)) for number in lowest]
        for match in _NUMBER.finditer(clause):
            number, before = int(match[0]), clause[max(0, match.start() - 20) : match.start()]
            step = 1 if _ABOVE.search(before) else -1 if _BELOW.search(before) else 0
            # "Must not be below N" reads like "must be below N", so N itself comes next.
            found += [number + step, number] if number else [NONROOT_ID] * (step == 1 or "ero" in before)
    return list(dict.fromkeys(number for number in found if 0 < number <= MAX_ID))[:4]


def _clause(text: str, knob: str) -> str:
    """From where this ID is first named, up to where another is named after a number."""
    mentions = list(_MENTION.finditer(text))
    own = next((mention for mention in mentions if mention[knob]), None)
    if not own:
        return "" if mentions else text
    for other in mentions:
        between = _NOT_A_WISH.sub(" ", text[own.start() : other.start()])
        if not other[knob] and _NUMBER.search(between):
            return text[own.start() : other.start()]
    return text[own.start() :] if _NUMBER.search(_NOT_A_WISH.sub(" ", text[own.start() :])) else text


def repair_id(knob: str, situation: Situation) -> Iterator[Move]:
    violation = situation.violation

    def value(number: int) -> int | list[int]:
        return [number] if knob == "groups" else number

    # SCC fills in what is missing from the namespace's own range.
    leave_out = violation.engine == "scc" or bool(_LEAVE_OUT.search(violation.message + violation.evidence))
    stated = stated_ids(violation, knob)
    if leave_out and (violation.engine == "scc" or not stated):
        yield Move({knob: None})
    for number in stated:
        yield Move({knob: value(number)})
    context = situation.draft.main["securityContext"]
    if not stated and _current(knob, situation) in (None, 0):
        own = context.get("runAsGroup") or context.get("runAsUser") or NONROOT_ID
        yield Move({knob: value(NONROOT_ID if knob == "uid" else own)})
    if not has_lasting_mounts(situation.draft.pod):
        if borrowed := situation.peers().get("gid" if knob == "groups" else knob):
            yield Guess({knob: value(borrowed)})
        if not stated:
            yield from (Guess({knob: value(number)}) for number in _USUAL)
    if knob == "gid":
        # A policy that reads the pod's group cannot be met while the user is left to the image.
        yield Guess(uid=context.get("runAsUser") or NONROOT_ID)
    yield Guess({knob: None})


def _current(knob: str, situation: Situation) -> object:
    own = dig(situation.draft.main, "securityContext", {"uid": "runAsUser", "gid": "runAsGroup"}.get(knob, ""))
    shared = dig(situation.draft.pod, "spec", "securityContext", {"groups": "supplementalGroups"}.get(knob, knob))
    return own if knob in ("uid", "gid") else shared


def repair_root(situation: Situation) -> Iterator[Move]:
    """For a pod that copies a root target's user, or leaves the user to an image that the policy cannot see into."""
    if not situation.draft.main["securityContext"].get("runAsUser"):
        yield Move(uid=NONROOT_ID)
