"""The authorizer, which shares its 403 and its `is forbidden:` with admission."""

from kubectl_secure.rbac.roles import parse_denial
from kubectl_secure.refusals.engines.syntax import one_line
from kubectl_secure.refusals.violation import Violation


def parse(text: str) -> list[Violation]:
    denial = parse_denial(one_line(text))
    if not denial:
        return []
    return [Violation("rbac", "", denial.text, complete=True, is_formal=True)]
