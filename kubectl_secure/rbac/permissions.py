"""The permissions that each command needs, and whether the caller has them."""

from dataclasses import dataclass

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Refused
from kubectl_secure.objects.kinds import RUNNING_KINDS
from kubectl_secure.rbac.identity import username
from kubectl_secure.rbac.roles import Permission, format_role_request, role_and_binding, with_stream_verbs


@dataclass(frozen=True)
class CommandPermission:
    permission: Permission
    commands: tuple[str, ...]
    purpose: str
    # Without a required permission the commands fail. Without another they lose what `purpose` says.
    required: bool = False


def _workload_permissions(verb: str, purpose: str) -> list[CommandPermission]:
    """For `check`."""
    kinds = [kind for kind in RUNNING_KINDS if kind.is_commonly_written]
    # A kind whose template is nested in another kind's, as a CronJob's is in a Job's, is listed after it.
    kinds.sort(key=lambda kind: len(kind.template_path))
    return [CommandPermission(Permission(verb, kind.plural, kind.group), ("check",), purpose) for kind in kinds]


COMMAND_PERMISSIONS = [
    CommandPermission(Permission("create", "pods"), ("shell", "run", "check"), "make the pod", required=True),
    CommandPermission(Permission("delete", "pods"), ("shell", "run"), "remove the pod", required=True),
    CommandPermission(Permission("create", "pods/exec"), ("shell", "exec"), "enter the pod", required=True),
    CommandPermission(Permission("get", "pods"), ("run", "exec"), "read the pod", required=True),
    CommandPermission(Permission("get", "pods/log"), ("run",), "show the output", required=True),
    CommandPermission(
        Permission("create", "pods/attach"), ("run",), "send stdin, and end a killed shell", required=True
    ),
    CommandPermission(Permission("get", "pods/exec"), ("shell", "exec"), "stream without kubectl"),
    CommandPermission(Permission("get", "pods/attach"), ("shell", "run"), "stream without kubectl"),
    CommandPermission(Permission("watch", "pods"), ("shell", "run"), "start sooner"),
    CommandPermission(Permission("watch", "events"), ("shell", "run"), "start sooner, and diagnose"),
    CommandPermission(Permission("list", "pods"), ("exec", "check"), "find a workload's pods"),
    CommandPermission(Permission("patch", "pods/ephemeralcontainers"), ("exec",), "use --image"),
]
COMMAND_PERMISSIONS += _workload_permissions("create", "check it")
COMMAND_PERMISSIONS += _workload_permissions("list", "check it live")


@dataclass(frozen=True)
class AccessReview:
    # None when the server will not say.
    allowed: bool | None
    reason: str


def review_access(client: Client, permission: Permission, namespace: str, name: str = "") -> AccessReview:
    resource, _, subresource = permission.resource.partition("/")
    attributes = {
        "namespace": namespace,
        "verb": permission.verb,
        "group": permission.group,
        "name": name,
        "resource": resource,
        "subresource": subresource,
    }
    path = api_path("selfsubjectaccessreviews", api="authorization.k8s.io/v1")
    try:
        status = client.review(path, {"spec": {"resourceAttributes": attributes}})
    except ApiError as error:
        if error.is_forbidden_or_absent:
            return AccessReview(None, error.message)
        raise
    reason = status.get("reason") or status.get("evaluationError") or ""
    return AccessReview(bool(status.get("allowed")), reason)


def allowed(client: Client, permission: Permission, namespace: str, name: str = "") -> bool | None:
    """None when the server will not say."""
    return review_access(client, permission, namespace, name).allowed


def may_stream(client: Client, subresource: str, namespace: str, pod: str) -> bool:
    """False only if both verbs are denied, since SPDY needs `create` and a websocket may need only `get`."""
    for verb in ("create", "get"):
        if allowed(client, Permission(verb, f"pods/{subresource}"), namespace, pod) is not False:
            return True
    return False


def missing_permission_error(
    client: Client, permission: Permission, namespace: str, purpose: str, command: str = ""
) -> Refused:
    """The error for a missing permission. Its Role covers all that `command` lacks, so that one request is enough."""
    missing = [permission]
    for each in COMMAND_PERMISSIONS:
        if each.required and command in each.commands and allowed(client, each.permission, namespace) is False:
            missing.append(each.permission)
    error = Refused(
        f"you may not {permission.verb} {permission.resource} in namespace {namespace}, which is needed to {purpose}"
    )
    if namespace == "default" and not client.target.flags.namespace:
        error.hints.append("if you meant another namespace, choose it with -n NAMESPACE")
    objects = role_and_binding(with_stream_verbs(missing), namespace, username(client))
    error.hints.append(format_role_request(objects))
    return error
