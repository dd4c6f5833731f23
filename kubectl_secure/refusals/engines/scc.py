"""OpenShift's SecurityContextConstraints. The items come from several constraints, and meeting one is enough."""

import re

from kubectl_secure.refusals.engines.wire import field_errors, flat
from kubectl_secure.refusals.violation import Violation

_HEAD = re.compile(r"unable to validate against any security context constraints?:")


def parse(text: str) -> list[Violation]:
    text = flat(text)
    head = _HEAD.search(text)
    if not head:
        return []
    errors = [error for error in field_errors(text[head.end() :]) if error[1]]
    # A ban on seccomp names no provider. Beside a `-v2` or later constraint, which allows seccomp, it is another's.
    if any(re.search(r"-v\d+$", provider) for provider, _, _ in errors):
        errors = [error for error in errors if error[0] or "seccomp may not be set" not in error[2]]
    violations = [Violation("scc", provider, words, (path,)) for provider, path, words in errors]
    return violations or [Violation("scc", "", "neither you nor the pod's service account may use any constraint")]
