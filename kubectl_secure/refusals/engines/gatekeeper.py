"""Gatekeeper and Azure Policy: `[CONSTRAINT] TEXT`, a line each. Vendors rename the webhook, so the text decides."""

import re

from kubectl_secure.refusals.engines.wire import flat, webhook
from kubectl_secure.refusals.violation import Violation

_NAME = r"\[(?:denied by )?([a-z0-9][a-z0-9.-]{0,252})\] "
_FIRST = re.compile(rf"\s*(?:Warning: )?{_NAME}")
# Where an event has run the lines together, only a name with a dash is taken for the start of another.
_ITEM = re.compile(rf"(?:^[ \t]*(?:Warning: )?|(?<=\S) (?=\[(?:denied by )?[a-z0-9.]{{1,99}}-)){_NAME}", re.MULTILINE)
# With no webhook prefix, the same shape is common in logs.
_LOG_LEVELS = ("trace", "debug", "info", "notice", "warn", "warning", "error", "fatal", "main")
_OBJECTION = re.compile(
    r"\b(must|should|not|no|only|without|invalid|forbidden|disallowed|denied|required?|higher|lower|exceeds?"
    r"|conflicts?|deprecated|same|missing|cannot|has)\b|n't\b",
    re.IGNORECASE,
)


def parse(text: str) -> list[Violation]:
    name, body = webhook(text)
    first = _FIRST.match(body)
    if first and (name or (first[1] not in _LOG_LEVELS and _OBJECTION.search(body))):
        parts = _ITEM.split(body.lstrip())
        items = list(zip(parts[1::2], parts[2::2], strict=True))
    elif "gatekeeper" in name or (not name and re.match(r"\s*(?:\w+ ?)?[Cc]ontainer <[\w-]+> ", body)):
        items = [(name, body)]
    else:
        return []
    return [Violation("gatekeeper", rule, re.sub(r"^\[Implied by \S+\] ", "", flat(words))) for rule, words in items]
