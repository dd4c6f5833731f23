"""The authorizer, which shares its 403 and its `is forbidden:` with admission."""

import re

from kubectl_secure.refusals.engines.wire import flat
from kubectl_secure.refusals.violation import Violation

DENIAL = re.compile(
    r'User "(?P<user>[^"]{0,300})" cannot (?P<verb>\w+) (?:resource |path )?"?(?P<resource>[\w./-]+)"?'
    r'(?: in API group "(?P<group>[\w.-]*)")?(?: in the namespace "(?P<namespace>[\w-]+)")?'
)


def parse(text: str) -> list[Violation]:
    text = flat(text)
    match = DENIAL.search(text)
    return [Violation("rbac", "", text[match.start() :])] if match else []
