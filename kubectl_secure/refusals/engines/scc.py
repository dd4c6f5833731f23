"""OpenShift's SecurityContextConstraints. The items come from several providers, and meeting one is enough."""

import re

from kubectl_secure.refusals.engines.syntax import FieldError, field_errors, one_line
from kubectl_secure.refusals.requirement import Alternatives, Relation, Requirement, all_of, any_of, only
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.refusals.vocabulary import CONTAINER_CONTEXT

_HEAD = re.compile(r"unable to validate against any security context constraints?:")
# The server fills these in from the namespace's own ranges, if the pod leaves them out.
_ASSIGNED = ("runAsUser", "fsGroup", "supplementalGroups")


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    head = _HEAD.search(text)
    if not head:
        return []
    errors = [error for error in field_errors(text[head.end() :]) if error.path]
    if not errors:
        message = "neither you nor the pod's service account may use any constraint"
        return [Violation("scc", "", message, complete=True, is_formal=True)]
    by_provider: dict[str, list[FieldError]] = {}
    provider = ""
    for error in errors:
        # Old versions name a provider only before its first item, and an item about seccomp never names one.
        provider = "" if _is_about_seccomp(error) else error.provider or provider
        by_provider.setdefault(provider, []).append(error)
    # A provider that has a name comes first, since the pod need not be loosened for it.
    providers = sorted(by_provider, key=lambda name: not name)
    return [_violation(name, by_provider[name], is_alternative=len(providers) > 1) for name in providers]


def _violation(provider: str, errors: list[FieldError], *, is_alternative: bool) -> Violation:
    message = ", ".join(error.message for error in errors)
    requirements = all_of(map(_requirements, errors))
    return Violation("scc", provider, message, requirements, complete=True, is_alternative=is_alternative)


def _is_about_seccomp(error: FieldError) -> bool:
    return error.path.startswith("/metadata/annotations/") and "seccomp" in error.path


def _requirements(error: FieldError) -> Alternatives:
    if "seccomp may not be set" in error.message:
        return only(Requirement(f"{CONTAINER_CONTEXT}/seccompProfile/type", Relation.ABSENT))
    if not error.path.endswith(_ASSIGNED):
        return only(Requirement(error.path))
    assigned = [Requirement(error.path, Relation.ASSIGNED)]
    if error.path.endswith("runAsUser"):
        # Images that are built for OpenShift rely on group 0, which goes with a user that the server assigns.
        assigned.append(Requirement(f"{CONTAINER_CONTEXT}/runAsGroup", Relation.ASSIGNED, if_present=True))
    return any_of([only(*assigned), only(Requirement(error.path))])
