"""PodSecurityPolicy, up to Kubernetes 1.24: field errors from every policy that the caller may use."""

import re

from kubectl_secure.refusals.engines.wire import field_errors, flat
from kubectl_secure.refusals.violation import Violation

_HEAD = re.compile(
    r"unable to validate against any pod security policy:|PodSecurityPolicy: unable to (?:admit|validate) pod:"
    r"|no providers available to validate pod request"
)


def parse(text: str) -> list[Violation]:
    text = flat(text)
    head = _HEAD.search(text)
    if not head:
        return []
    errors = field_errors(text[head.end() :])
    violations = [Violation("psp", "", words, (path,)) for _, path, words in errors]
    return violations or [Violation("psp", "", "neither you nor the pod's service account may use any policy")]
