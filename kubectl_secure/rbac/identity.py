"""Who the caller is."""

import hashlib
import os

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.api.status import ApiError


def user_info(client: Client) -> Object:
    """The name and groups that the server knows us by. Servers before 1.28 cannot say, and then it is empty."""
    try:
        status = client.review(api_path("selfsubjectreviews", api="authentication.k8s.io/v1"), {})
    except ApiError as error:
        if error.is_forbidden_or_absent:
            return {}
        raise
    return status.get("userInfo") or {}


def username(client: Client) -> str | None:
    return user_info(client).get("username") or None


def caller_name(client: Client) -> str:
    """For showing. Where the server cannot say, it is what the kubeconfig calls us."""
    target = client.target
    impersonated = dict(target.impersonation).get("Impersonate-User")
    return username(client) or impersonated or f"kubeconfig user {target.user_name!r}"


def owner_mark(client: Client) -> str:
    """Stands for this user on a pod without naming them. It guards against mistakes, and RBAC against malice."""
    target = client.target
    name = username(client) or repr((target.user_name, target.impersonation, os.getuid(), os.uname().nodename))
    return hashlib.sha256(name.encode()).hexdigest()[:20]
