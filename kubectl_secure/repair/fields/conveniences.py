"""Give up something of our own that a policy bans. What the user asked for stays."""

import re
from collections.abc import Iterator

from kubectl_secure.objects.fields import dig
from kubectl_secure.repair.changes import SCRATCH
from kubectl_secure.repair.fields.situation import Move, Situation

_BAN = re.compile(
    r"\b(?:only|not (?:be )?(?:accept|allow|permit|set|use|carry|have)|forbid|bann|disallow|prohibit|reserved"
    r"|unknown|unexpected|kubectl-secure|no \w+ (?:are|is|may))|!has\(|\.size\(\)|\.all\(|!\(?['\"]|!\S+\.exists\(",
    re.IGNORECASE,
)


def repair_stdin(_: Situation) -> Iterator[Move]:
    yield Move(noLifeline=True)


def repair_volumes(situation: Situation) -> Iterator[Move]:
    if any(volume["name"] == SCRATCH for volume in dig(situation.draft.pod, "spec", "volumes") or []):
        if re.search(r"size ?limit|limit|medium", situation.violation.message, re.IGNORECASE):
            yield Move(scratch={"sizeLimit": "256Mi"})
            yield Move(scratch={"sizeLimit": "64Mi", "medium": "Memory"})
        yield Move(scratch=None)


def give_up(knob: str, situation: Situation) -> Iterator[Move]:
    """Most rules about labels, annotations and variables ask for one, and only the user can supply that."""
    if _BAN.search(situation.violation.message):
        yield Move({knob: True})
