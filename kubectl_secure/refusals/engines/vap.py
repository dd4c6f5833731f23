"""ValidatingAdmissionPolicy, which reports only its first failure. Gatekeeper generates them from its constraints."""

import re
from dataclasses import replace

from kubectl_secure.refusals.cel import read_cel
from kubectl_secure.refusals.engines.syntax import missing_fields, one_line
from kubectl_secure.refusals.requirement import all_of, only
from kubectl_secure.refusals.violation import Violation

_HEAD = re.compile(
    r"ValidatingAdmissionPolicy '(?P<policy>[^' ]{1,300})'"
    r"(?: with binding '(?P<binding>[^' ]{1,300})')?(?: denied request)?: "
)
_FAILED = "failed expression: "
_RESULTED_IN_ERROR = re.compile(r"expression '(?P<expression>.*)' resulted in error: (?P<error>.*)")
_MISCONFIGURED = re.compile(
    r"failed to configure (?:policy|binding)|compilation error|validation failed due to running out"
)
_GATEKEEPER = "gatekeeper-"


def parse(text: str) -> list[Violation]:
    text = one_line(text)
    head = _HEAD.search(text)
    if not head:
        return []
    binding = head["binding"] or ""
    violation = _with_expression(Violation("vap", head["policy"], text[head.end() :], binding=binding))
    if violation.policy.startswith(_GATEKEEPER) and binding.startswith(_GATEKEEPER):
        # The binding is named after the constraint, and in newer versions after its template too.
        constraint = binding.removeprefix(f"{violation.policy}-").removeprefix(_GATEKEEPER)
        return [replace(violation, engine="gatekeeper", policy=constraint, generated_policy=violation.policy)]
    return [violation]


def _with_expression(violation: Violation) -> Violation:
    """The server prints the expression if the policy has no message, or if it cannot be evaluated."""
    message = violation.message
    error = _RESULTED_IN_ERROR.match(message)
    if error:
        reading = read_cel(error["expression"])
        requirements = all_of([reading.alternatives, only(*missing_fields(error["error"]))])
        return replace(violation, requirements=requirements, is_formal=reading.complete, policy_error=True)
    if message.startswith(_FAILED):
        reading = read_cel(message.removeprefix(_FAILED))
        return replace(violation, requirements=reading.alternatives, is_formal=reading.complete)
    if _MISCONFIGURED.match(message):
        return replace(violation, complete=True, is_formal=True, policy_error=True)
    return violation
