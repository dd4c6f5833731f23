"""Ask the authorizer what the caller may do, before anything is created."""

from dataclasses import dataclass

from kubectl_secure.cluster.client import Client, api_path
from kubectl_secure.cluster.status import ApiError
from kubectl_secure.errors import Refused


@dataclass(frozen=True)
class Permission:
    verb: str
    resource: str  # With its subresource, as in `pods/exec`.
    group: str = ""


def allowed(client: Client, permission: Permission, namespace: str, name: str = "") -> bool | None:
    """None when the server will not say."""
    resource, _, subresource = permission.resource.partition("/")
    attributes = {"namespace": namespace, "verb": permission.verb, "group": permission.group, "name": name}
    review = {"spec": {"resourceAttributes": attributes | {"resource": resource, "subresource": subresource}}}
    try:
        status = client.review(api_path("selfsubjectaccessreviews", api="authorization.k8s.io/v1"), review)
    except ApiError as error:
        if error.code in (403, 404):
            return None
        raise
    return bool(status.get("allowed"))


def may_stream(client: Client, subresource: str, namespace: str, pod: str) -> bool:
    """SPDY needs `create`. A websocket needs `get`, and from 1.35 `create` too. One of the two is worth a try."""
    verbs = ("create", "get")
    return any(allowed(client, Permission(verb, f"pods/{subresource}"), namespace, pod) is not False for verb in verbs)


def lacking(permission: Permission, namespace: str, purpose: str) -> Refused:
    verbs = "get,create" if permission.resource in ("pods/exec", "pods/attach") else permission.verb
    return Refused(
        f"you may not {permission.verb} {permission.resource} in namespace {namespace}, which is needed to {purpose}",
        f"ask for this role: kubectl create role kubectl-secure -n {namespace} "
        f"--verb={verbs} --resource={permission.resource}",
    )
