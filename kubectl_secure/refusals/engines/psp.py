"""PodSecurityPolicy, up to Kubernetes 1.24: field errors from every policy that the caller may use."""

import re

from kubectl_secure.refusals.engines.syntax import field_errors, one_line
from kubectl_secure.refusals.requirement import Requirement, only
from kubectl_secure.refusals.violation import Violation

_HEAD = re.compile(
    r"unable to validate against any pod security policy:|PodSecurityPolicy: unable to (?:admit|validate) pod:"
    r"|no providers available to validate pod request"
)


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    head = _HEAD.search(text)
    if not head:
        return []
    errors = field_errors(text[head.end() :])
    if not errors:
        return [
            Violation(
                "psp", "", "neither you nor the pod's service account may use any policy", complete=True, is_formal=True
            )
        ]
    return [Violation("psp", "", error.message, only(Requirement(error.path)), complete=True) for error in errors]
