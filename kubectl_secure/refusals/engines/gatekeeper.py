"""Gatekeeper and Azure Policy: `[CONSTRAINT] TEXT`, a line each. Vendors rename the webhook, so the text decides."""

import re
from collections.abc import Sequence

from kubectl_secure.refusals.engines.syntax import one_line, split_at_names, split_webhook_prefix
from kubectl_secure.refusals.violation import Violation

_NAME = r"\[(?:denied by )?([a-z0-9][a-z0-9.-]{0,252})\] "
_FIRST_ITEM = re.compile(rf"\s*(?:Warning: )?{_NAME}")
# Where an event has run the lines together, only a name with a dash is taken for the start of another.
_ITEM = re.compile(rf"(?:^[ \t]*(?:Warning: )?|(?<=\S) (?=\[(?:denied by )?[a-z0-9.]{{1,99}}-)){_NAME}", re.MULTILINE)
# How gatekeeper-library's messages begin, for one that was pasted without its constraint.
_LIBRARY_MESSAGE = re.compile(r"\s*(?:\w+ ?)?[Cc]ontainer <[\w-]+> ")
# Gatekeeper adds this when it checks the pod that a workload would make.
_IMPLIED_BY = re.compile(r"^\[Implied by \S+\] ")
# Gatekeeper could not evaluate the constraint.
_ERROR = re.compile(r"unable to match constraints|\S{0,200}: eval_\w+_error: |expression '.*' resulted in error: ")
_LOG_LEVELS = ("trace", "debug", "info", "notice", "warn", "warning", "error", "fatal", "main")
_REFUSAL_WORD = re.compile(
    r"\b(must|should|not|no|only|without|invalid|forbidden|disallowed|denied|required?|higher|lower|exceeds?"
    r"|conflicts?|deprecated|same|missing|cannot|has)\b|n't\b",
    re.IGNORECASE,
)


def parse(text: str) -> list[Violation]:
    webhook, body = split_webhook_prefix(text)
    if _is_constraint_list(webhook, body):
        items = split_at_names(_ITEM, body.lstrip())
    elif "gatekeeper" in webhook or (not webhook and _LIBRARY_MESSAGE.match(body)):
        items = [(webhook, body)]
    else:
        return []
    violations = []
    for constraint, text in items:
        message = _IMPLIED_BY.sub("", one_line(text))
        violations.append(Violation("gatekeeper", constraint, message, policy_error=bool(_ERROR.match(message))))
    return violations


def one_for_each_constraint(violations: Sequence[Violation]) -> list[Violation]:
    """Gatekeeper may answer twice, in other words: through a generated policy, and then through its webhook."""
    from_webhook = {each.policy for each in violations if each.engine == "gatekeeper" and not each.generated_policy}
    return [each for each in violations if not (each.generated_policy and each.policy in from_webhook)]


def _is_constraint_list(webhook: str, body: str) -> bool:
    first = _FIRST_ITEM.match(body)
    if not first:
        return False
    if webhook:
        return True
    # With no webhook prefix, `[word] text` is as likely to be a line of a log.
    return first[1] not in _LOG_LEVELS and bool(_REFUSAL_WORD.search(body))
