"""The smallest Role and RoleBinding that grant what is missing."""

import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from kubectl_secure.objects.fields import Object

DENIAL = re.compile(
    r'User "(?P<user>[^"]{0,300})" cannot (?P<verb>\w+) (?:resource |path )?"?(?P<resource>[\w./-]+)"?'
    r'(?: in API group "(?P<group>[\w.-]*)")?(?: in the namespace "(?P<namespace>[\w-]+)")?'
)
_RBAC = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class Permission:
    verb: str
    resource: str  # With its subresource, as in `pods/exec`.
    group: str = ""


def grant(missing: Iterable[Permission], namespace: str, user: str | None) -> list[Object]:
    """With no namespace, the cluster-wide kinds. Where the server did not name the user, USER stands in."""
    verbs: dict[tuple[str, str], list[str]] = {}
    for each in dict.fromkeys(missing):
        verbs.setdefault((each.group, each.resource), []).append(each.verb)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), wanted in verbs.items():
        resources.setdefault((group, tuple(wanted)), []).append(resource)
    rules = [
        {"apiGroups": [group], "resources": named, "verbs": list(wanted)}
        for (group, wanted), named in resources.items()
    ]

    # Its own name, so that applying it never replaces an earlier grant.
    name = f"kubectl-secure-{zlib.crc32(json.dumps([rules, user]).encode()):08x}"
    kind = "Role" if namespace else "ClusterRole"
    head = {
        "apiVersion": f"{_RBAC}/v1",
        "kind": kind,
        "metadata": {"name": name} | ({"namespace": namespace} if namespace else {}),
    }
    subject = {"kind": "User", "name": user or "USER"}
    if user and user.startswith("system:serviceaccount:") and user.count(":") == 3:
        subject = dict(zip(("kind", "namespace", "name"), ("ServiceAccount", *user.split(":")[2:]), strict=True))
    binding = {
        "kind": f"{kind}Binding",
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
        "subjects": [subject],
    }
    return [head | {"rules": rules}, head | binding]


def advice(objects: list[Object]) -> str:
    """One document, in flow style, so that it can be pasted however it is indented."""
    lines = ["ask an administrator to apply this:", "apiVersion: v1", "kind: List", "items:"]
    for each in objects:
        for position, (key, value) in enumerate(each.items()):
            lead = "  " if position else "- "
            if isinstance(value, list):
                lines += [f"{lead}{key}:", *(f"  - {json.dumps(item)}" for item in value)]
            else:
                lines.append(f"{lead}{key}: {value if isinstance(value, str) else json.dumps(value)}")
    return "\n".join(lines)


def advice_for_denial(message: str) -> str | None:
    """For the authorizer's own words, if they are about a resource."""
    denial = DENIAL.search(message)
    if not denial or denial["resource"].startswith("/") or denial["verb"] == "impersonate":
        return None
    missing = Permission(denial["verb"], denial["resource"], denial["group"] or "")
    return advice(grant(with_streams([missing]), denial["namespace"] or "", denial["user"]))


def with_streams(missing: Iterable[Permission]) -> list[Permission]:
    """SPDY needs `create`. A websocket needs `get`, and from 1.35 `create` too."""
    streams = ("pods/exec", "pods/attach")
    return [
        Permission(verb, each.resource, each.group)
        for each in missing
        for verb in (("get", "create") if each.resource in streams else (each.verb,))
    ]
