"""OpenShift's SecurityContextConstraints. The items come from several constraints, and meeting one is enough."""

import re

from kubectl_secure.refusals.engines.syntax import field_errors, one_line
from kubectl_secure.refusals.violation import Violation

_HEAD = re.compile(r"unable to validate against any security context constraints?:")


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    head = _HEAD.search(text)
    if not head:
        return []
    errors = [error for error in field_errors(text[head.end() :]) if error.path]
    # A ban on seccomp names no provider. A `-v2` or later constraint allows seccomp, so the ban is an older one's.
    if any(re.search(r"-v\d+$", error.provider) for error in errors):
        errors = [error for error in errors if error.provider or "seccomp may not be set" not in error.message]
    if not errors:
        return [Violation("scc", "", "neither you nor the pod's service account may use any constraint")]
    return [Violation("scc", error.provider, error.message, (error.path,)) for error in errors]
