"""Pod Security Admission: `violates PodSecurity "LEVEL:VERSION": REASON (DETAIL), REASON (DETAIL)`."""

import re

from kubectl_secure.refusals.engines.wire import flat
from kubectl_secure.refusals.violation import Violation

_HEAD = re.compile(r'violates? (?:the new )?PodSecurity (?:enforce level )?"([^" ]{1,40})":? ?')


def parse(text: str) -> list[Violation]:
    text = flat(text)
    head = _HEAD.search(text)
    if not head:
        return []
    checks = re.split(r"(?<=\)), ", text[head.end() :])
    return [Violation("psa", head[1], check) for check in checks]
