"""Ask the authorizer what the caller may do, before anything is created."""

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Refused
from kubectl_secure.rbac.identity import username
from kubectl_secure.rbac.needs import NEEDS
from kubectl_secure.rbac.roles import Permission, advice, grant, with_streams

__all__ = ["Permission", "allowed", "lacking", "may_stream", "review_access"]


def review_access(client: Client, permission: Permission, namespace: str, name: str = "") -> tuple[bool | None, str]:
    """The answer, which is None when the server will not say, and the authorizer's reason."""
    resource, _, subresource = permission.resource.partition("/")
    attributes = {"namespace": namespace, "verb": permission.verb, "group": permission.group, "name": name}
    review = {"spec": {"resourceAttributes": attributes | {"resource": resource, "subresource": subresource}}}
    try:
        status = client.review(api_path("selfsubjectaccessreviews", api="authorization.k8s.io/v1"), review)
    except ApiError as error:
        if error.is_forbidden_or_absent:
            return None, error.message
        raise
    return bool(status.get("allowed")), status.get("reason") or status.get("evaluationError") or ""


def allowed(client: Client, permission: Permission, namespace: str, name: str = "") -> bool | None:
    return review_access(client, permission, namespace, name)[0]


def may_stream(client: Client, subresource: str, namespace: str, pod: str) -> bool:
    """Either verb may be enough, so either is worth a try."""
    verbs = ("create", "get")
    return any(allowed(client, Permission(verb, f"pods/{subresource}"), namespace, pod) is not False for verb in verbs)


def lacking(client: Client, permission: Permission, namespace: str, purpose: str, command: str = "") -> Refused:
    """The role covers all else that `command` lacks, so that nobody has to ask twice."""
    others = [need.permission for need in NEEDS if need.required and command in need.commands]
    missing = [permission, *(each for each in others if allowed(client, each, namespace) is False)]
    unchosen = namespace == "default" and not client.target.flags.namespace
    return Refused(
        f"you may not {permission.verb} {permission.resource} in namespace {namespace}, which is needed to {purpose}",
        *(["if you meant another namespace, choose it with -n NAMESPACE"] if unchosen else []),
        advice(grant(with_streams(missing), namespace, username(client))),
    )
