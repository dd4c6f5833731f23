"""ValidatingAdmissionPolicy, which reports only its first failure."""

import re

from kubectl_secure.refusals.engines.wire import flat
from kubectl_secure.refusals.violation import Violation

_HEAD = re.compile(r"ValidatingAdmissionPolicy '([^' ]{1,300})'(?: with binding '[^' ]{1,300}')?(?: denied request)?: ")


def parse(text: str) -> list[Violation]:
    text = flat(text)
    head = _HEAD.search(text)
    return [Violation("vap", head[1], text[head.end() :])] if head else []
