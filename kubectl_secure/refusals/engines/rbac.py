"""The authorizer, which shares its 403 and its `is forbidden:` with admission."""

from kubectl_secure.rbac.roles import DENIAL
from kubectl_secure.refusals.engines.wire import flat
from kubectl_secure.refusals.violation import Violation


def parse(text: str) -> list[Violation]:
    text = flat(text)
    match = DENIAL.search(text)
    return [Violation("rbac", "", text[match.start() :])] if match else []
