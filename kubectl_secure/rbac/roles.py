"""The authorizer's denials, and the smallest Role and RoleBinding that grant what is missing. It needs no cluster."""

import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from kubectl_secure.objects.fields import Object

_DENIAL = re.compile(
    r'User "(?P<user>[^"]{0,300})" cannot (?P<verb>\w+) (?:resource |path )?"?(?P<resource>[\w./-]+)"?'
    r'(?: in API group "(?P<group>[\w.-]*)")?(?: in the namespace "(?P<namespace>[\w-]+)")?'
)
_RBAC_GROUP = "rbac.authorization.k8s.io"


@dataclass(frozen=True)
class Permission:
    verb: str
    # With its subresource, as in `pods/exec`.
    resource: str
    group: str = ""


@dataclass(frozen=True)
class Denial:
    user: str
    permission: Permission
    # Empty at the cluster scope.
    namespace: str
    # The message from the start of the authorizer's words.
    text: str


def parse_denial(message: str) -> Denial | None:
    match = _DENIAL.search(message)
    if not match:
        return None
    permission = Permission(match["verb"], match["resource"], match["group"] or "")
    return Denial(match["user"], permission, match["namespace"] or "", message[match.start() :])


def advice_for_denial(message: str) -> str | None:
    """The Role to ask for, if the message is the authorizer's denial of a resource."""
    denial = parse_denial(message)
    if not denial:
        return None
    is_url_path = denial.permission.resource.startswith("/")
    if is_url_path or denial.permission.verb == "impersonate":
        return None
    objects = role_and_binding(with_stream_verbs([denial.permission]), denial.namespace, denial.user)
    return format_role_request(objects)


def with_stream_verbs(permissions: Iterable[Permission]) -> list[Permission]:
    """For exec and attach, SPDY needs `create`. A websocket needs `get`, and from Kubernetes 1.35 `create` too."""
    result = []
    for permission in permissions:
        if permission.resource in ("pods/exec", "pods/attach"):
            result.append(Permission("get", permission.resource, permission.group))
            result.append(Permission("create", permission.resource, permission.group))
        else:
            result.append(permission)
    return result


def role_and_binding(permissions: Iterable[Permission], namespace: str, user: str | None) -> list[Object]:
    """With no namespace, they are a ClusterRole and a ClusterRoleBinding."""
    rules = _policy_rules(permissions)
    # The name depends on the content, so that applying these never replaces an earlier grant.
    checksum = zlib.crc32(json.dumps([rules, user]).encode())
    name = f"kubectl-secure-{checksum:08x}"
    kind = "Role" if namespace else "ClusterRole"
    metadata = {"name": name}
    if namespace:
        metadata["namespace"] = namespace
    role = {"apiVersion": f"{_RBAC_GROUP}/v1", "kind": kind, "metadata": metadata, "rules": rules}
    binding = {
        "apiVersion": f"{_RBAC_GROUP}/v1",
        "kind": f"{kind}Binding",
        "metadata": metadata,
        "roleRef": {"apiGroup": _RBAC_GROUP, "kind": kind, "name": name},
        "subjects": [_subject(user)],
    }
    return [role, binding]


def _policy_rules(permissions: Iterable[Permission]) -> list[Object]:
    """The resources of one group that need the same verbs share a rule."""
    verbs_by_resource: dict[tuple[str, str], list[str]] = {}
    for permission in dict.fromkeys(permissions):
        verbs_by_resource.setdefault((permission.group, permission.resource), []).append(permission.verb)
    rules: dict[tuple[str, tuple[str, ...]], Object] = {}
    for (group, resource), verbs in verbs_by_resource.items():
        rule = rules.setdefault((group, tuple(verbs)), {"apiGroups": [group], "resources": [], "verbs": verbs})
        rule["resources"].append(resource)
    return list(rules.values())


def _subject(user: str | None) -> Object:
    """Where the server did not name the user, the placeholder USER is left for the administrator to replace."""
    if user and user.startswith("system:serviceaccount:") and user.count(":") == 3:
        _, _, namespace, name = user.split(":")
        return {"kind": "ServiceAccount", "namespace": namespace, "name": name}
    return {"kind": "User", "name": user or "USER"}


def format_role_request(objects: list[Object]) -> str:
    """The objects are one YAML document, in flow style, so that it can be pasted however it is indented."""
    lines = ["ask an administrator to apply this:", "apiVersion: v1", "kind: List", "items:"]
    for each in objects:
        for position, (key, value) in enumerate(each.items()):
            indent = "- " if position == 0 else "  "
            if isinstance(value, list):
                lines.append(f"{indent}{key}:")
                lines += [f"  - {json.dumps(item)}" for item in value]
            elif isinstance(value, str):
                lines.append(f"{indent}{key}: {value}")
            else:
                lines.append(f"{indent}{key}: {json.dumps(value)}")
    return "\n".join(lines)
