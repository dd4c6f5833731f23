"""Whose token this is, and the policy blocks that it holds itself or through roles."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import quote

from kubectl_secure.errors import Refused, Unavailable
from kubectl_secure.terminal.console import console
from kubectl_secure_nomad.acl import Block
from kubectl_secure_nomad.api import Api, Rejection

_RENEW = "set NOMAD_TOKEN to a valid secret ID, for example from `nomad login`"


@dataclass(frozen=True)
class Identity:
    kind: str
    blocks: list[Block] = field(default_factory=list)

    @property
    def unrestricted(self) -> bool:
        return self.kind in ("management", "acls-disabled")


def identify(api: Api) -> Identity:
    try:
        token = api.get("acl/token/self")
    except Rejection as error:
        if "ACL support disabled" in error.text:
            return Identity("acls-disabled")
        if "token expired" in error.text:
            raise Refused("the token in NOMAD_TOKEN has expired", _RENEW) from None
        if api.token.count(".") == 2:
            raise Unavailable("NOMAD_TOKEN is a workload identity, whose policies are not evaluated", _RENEW) from None
        signs = ("Permission denied", "token not found", "failed to parse signed token")
        if not any(sign in error.text for sign in signs):
            raise
        if api.token:
            raise Refused("Nomad does not know the token in NOMAD_TOKEN", _RENEW) from None
        token = {"AccessorID": "anonymous", "Type": "client", "Policies": ["anonymous"]}
    if token.get("AccessorID") == "acls-disabled":
        return Identity("acls-disabled")
    if token.get("Type") == "management":
        return Identity("management")
    if token.get("Type") != "client":
        raise Unavailable("the server described no ACL token", "check NOMAD_ADDR and NOMAD_TOKEN")
    names = set(token.get("Policies") or [])
    for link in token.get("Roles") or []:
        try:
            names.update(policy["Name"] for policy in api.get(f"acl/role/{link['ID']}").get("Policies") or [])
        except Rejection as error:
            if error.status != 404:  # A deleted role grants nothing.
                raise
    blocks = [block for name in sorted(names) for block in _blocks(api, name)]
    return Identity("anonymous" if token.get("AccessorID") == "anonymous" else "client", blocks)


def _blocks(api: Api, name: str) -> Iterator[Block]:
    try:
        rules = api.get(f"acl/policy/{quote(name, safe='')}").get("RulesJSON")
    except Rejection as error:
        if error.status != 404:
            raise
        if name != "anonymous":
            console.warn(f"the token names the policy {name}, which does not exist")
        return
    if not isinstance(rules, dict):
        raise Unavailable(f"Nomad did not give the parsed rules of the policy {name}")
    # The server has already expanded `policy = "write"` into capabilities, as its own release defines them.
    for kind, key in (("namespace", "Namespaces"), ("host_volume", "HostVolumes")):
        for block in rules.get(key) or []:
            yield Block(name, kind, block["Name"], frozenset(block.get("Capabilities") or []))
    if plugin := rules.get("Plugin"):
        yield Block(name, "plugin", "", frozenset([plugin["Policy"]]))
