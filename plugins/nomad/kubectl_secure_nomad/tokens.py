"""The ACL token in NOMAD_TOKEN, and the policy blocks that it holds itself or through roles."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any
from urllib.parse import quote

from kubectl_secure.errors import Refused, Unavailable
from kubectl_secure.terminal.console import console
from kubectl_secure_nomad.acl import Block, BlockKind
from kubectl_secure_nomad.api import NomadClient, NomadError

_RENEW_HINT = "set NOMAD_TOKEN to a valid secret ID, for example from `nomad login`"
# What Nomad's releases say of a token that they do not know, or of none.
_UNKNOWN_TOKEN_MESSAGES = ("Permission denied", "token not found", "failed to parse signed token")
_ANONYMOUS_TOKEN = {"AccessorID": "anonymous", "Type": "client", "Policies": ["anonymous"]}
_RULES_KEYS: dict[BlockKind, str] = {"namespace": "Namespaces", "host_volume": "HostVolumes"}


class TokenKind(Enum):
    CLIENT = "client"
    MANAGEMENT = "management"
    ANONYMOUS = "anonymous"
    ACLS_DISABLED = "acls-disabled"


@dataclass(frozen=True)
class AclToken:
    kind: TokenKind
    blocks: list[Block] = field(default_factory=list)

    @property
    def is_unrestricted(self) -> bool:
        return self.kind in (TokenKind.MANAGEMENT, TokenKind.ACLS_DISABLED)


def look_up_token(client: NomadClient) -> AclToken:
    try:
        token = client.get("acl/token/self")
    except NomadError as error:
        if "ACL support disabled" in error.text:
            return AclToken(TokenKind.ACLS_DISABLED)
        if "token expired" in error.text:
            raise Refused("the token in NOMAD_TOKEN has expired", _RENEW_HINT) from None
        is_jwt = client.token.count(".") == 2
        if is_jwt:
            message = "NOMAD_TOKEN is a workload identity, whose policies are not evaluated"
            raise Unavailable(message, _RENEW_HINT) from None
        if not any(message in error.text for message in _UNKNOWN_TOKEN_MESSAGES):
            raise
        if client.token:
            raise Refused("Nomad does not know the token in NOMAD_TOKEN", _RENEW_HINT) from None
        token = _ANONYMOUS_TOKEN
    if token.get("AccessorID") == "acls-disabled":
        return AclToken(TokenKind.ACLS_DISABLED)
    if token.get("Type") == "management":
        return AclToken(TokenKind.MANAGEMENT)
    if token.get("Type") != "client":
        raise Unavailable("the server described no ACL token", "check NOMAD_ADDR and NOMAD_TOKEN")
    blocks = []
    for name in _policy_names(client, token):
        blocks += _policy_blocks(client, name)
    kind = TokenKind.ANONYMOUS if token.get("AccessorID") == "anonymous" else TokenKind.CLIENT
    return AclToken(kind, blocks)


def _policy_names(client: NomadClient, token: dict[str, Any]) -> list[str]:
    names = set(token.get("Policies") or [])
    for link in token.get("Roles") or []:
        # A role that has been deleted grants nothing.
        role = client.find(f"acl/role/{link['ID']}") or {}
        names.update(policy["Name"] for policy in role.get("Policies") or [])
    return sorted(names)


def _policy_blocks(client: NomadClient, name: str) -> list[Block]:
    policy = client.find(f"acl/policy/{quote(name, safe='')}")
    if policy is None:
        if name != "anonymous":
            console.warn(f"the token names the policy {name}, which does not exist")
        return []
    # The server has already expanded `policy = "write"` into capabilities, as its own release defines them.
    rules = policy.get("RulesJSON")
    if not isinstance(rules, dict):
        raise Unavailable(f"Nomad did not give the parsed rules of the policy {name}")
    blocks = []
    for kind, key in _RULES_KEYS.items():
        for rule in rules.get(key) or []:
            blocks.append(Block(name, kind, rule["Name"], frozenset(rule.get("Capabilities") or [])))
    if rules.get("Plugin"):
        blocks.append(Block(name, "plugin", "", frozenset([rules["Plugin"]["Policy"]])))
    return blocks
