"""Pod Security Admission: `violates PodSecurity "LEVEL:VERSION": REASON (DETAIL), REASON (DETAIL)`."""

import re

from kubectl_secure.refusals.engines.syntax import one_line
from kubectl_secure.refusals.violation import Violation

_HEAD = re.compile(r'violates? (?:the new )?PodSecurity (?:enforce level )?"(?P<level>[^" ]{1,40})":? ?')


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    head = _HEAD.search(text)
    if not head:
        return []
    checks = re.split(r"(?<=\)), ", text[head.end() :])
    return [Violation("psa", head["level"], check) for check in checks]
