"""Any other webhook, and the two ways in which one can fail to give a verdict."""

import re

from kubectl_secure.refusals.engines.wire import flat, webhook
from kubectl_secure.refusals.violation import Violation

NO_DRY_RUN = "does not support dry run"
_OUTAGE = re.compile(
    rf'failed calling (?:admission )?webhook "([^" ]{{1,300}})"|webhook "([^" ]{{1,300}})" {NO_DRY_RUN}'
)


def parse_outage(text: str) -> list[Violation]:
    text = flat(text)
    match = None if webhook(text)[0] else _OUTAGE.search(text)
    return [Violation("webhook", match[1] or match[2], text[match.start() :], outage=True)] if match else []


def parse(text: str) -> list[Violation]:
    name, body = webhook(text)
    return [Violation("webhook", name, flat(body))] if name else []
