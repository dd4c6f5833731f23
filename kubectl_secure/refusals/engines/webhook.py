"""Any other webhook, and the two ways in which one can fail to give a verdict."""

import re

from kubectl_secure.refusals.engines.syntax import one_line, split_webhook_prefix
from kubectl_secure.refusals.violation import Violation

NO_DRY_RUN = "does not support dry run"
_OUTAGE = re.compile(
    rf'failed calling (?:admission )?webhook "([^" ]{{1,300}})"|webhook "([^" ]{{1,300}})" {NO_DRY_RUN}'
)


def parse_outage(text: str) -> list[Violation]:
    text = one_line(text)
    denied_by, _ = split_webhook_prefix(text)
    # A webhook that denied the request gave a verdict, even if its message quotes another's failure.
    if denied_by:
        return []
    match = _OUTAGE.search(text)
    if not match:
        return []
    return [Violation("webhook", match[1] or match[2], text[match.start() :], is_formal=True, outage=True)]


def parse(text: str) -> list[Violation]:
    webhook, body = split_webhook_prefix(text)
    if not webhook:
        return []
    return [Violation("webhook", webhook, one_line(body))]
