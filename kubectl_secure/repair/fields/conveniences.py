"""Remove what we added to the pod, where a policy bans it. What the user asked for stays."""

import re
from collections.abc import Iterator

from kubectl_secure.objects.fields import dig
from kubectl_secure.repair.changes import SCRATCH
from kubectl_secure.repair.fields.candidates import Candidate, RepairContext

_BAN = re.compile(
    r"\b(?:only|not (?:be )?(?:accept|allow|permit|set|use|carry|have)|forbid|bann|disallow|prohibit|reserved"
    r"|unknown|unexpected|kubectl-secure|no \w+ (?:are|is|may))|!has\(|\.size\(\)|\.all\(|!\(?['\"]|!\S+\.exists\(",
    re.IGNORECASE,
)


def repair_stdin(_: RepairContext) -> Iterator[Candidate]:
    yield Candidate(noKeepalive=True)


def repair_volumes(context: RepairContext) -> Iterator[Candidate]:
    if any(volume["name"] == SCRATCH for volume in dig(context.draft.pod, "spec", "volumes") or []):
        if re.search(r"size ?limit|limit|medium", context.violation.message, re.IGNORECASE):
            yield Candidate(scratch={"sizeLimit": "256Mi"})
            yield Candidate(scratch={"sizeLimit": "64Mi", "medium": "Memory"})
        yield Candidate(scratch=None)


def repair_banned_entries(setting: str, context: RepairContext) -> Iterator[Candidate]:
    """Most rules about labels, annotations and variables ask for one, and only the user can supply that."""
    if _BAN.search(context.violation.message):
        yield Candidate({setting: True})
