"""ValidatingAdmissionPolicy, which reports only its first failure."""

import re

from kubectl_secure.refusals.engines.syntax import one_line
from kubectl_secure.refusals.violation import Violation

_HEAD = re.compile(
    r"ValidatingAdmissionPolicy '(?P<policy>[^' ]{1,300})'(?: with binding '[^' ]{1,300}')?(?: denied request)?: "
)


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    head = _HEAD.search(text)
    if not head:
        return []
    return [Violation("vap", head["policy"], text[head.end() :])]
