"""Who the caller is."""

import hashlib
import os
from dataclasses import dataclass

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError


@dataclass(frozen=True)
class UserInfo:
    """Each field is None where the server does not say, as one before Kubernetes 1.28 does not."""

    username: str | None = None
    groups: list[str] | None = None


def user_info(client: Client) -> UserInfo:
    try:
        status = client.review(api_path("selfsubjectreviews", api="authentication.k8s.io/v1"), {})
    except ApiError as error:
        if error.is_forbidden_or_absent:
            return UserInfo()
        raise
    user = status.get("userInfo") or {}
    return UserInfo(user.get("username"), user.get("groups"))


def username(client: Client) -> str | None:
    return user_info(client).username or None


def caller_name(client: Client) -> str:
    """A name to show. Where the server cannot say, it is the impersonated user or the kubeconfig's."""
    target = client.target
    impersonated = dict(target.impersonation).get("Impersonate-User")
    return username(client) or impersonated or f"kubeconfig user {target.user_name!r}"


def owner_hash(client: Client) -> str:
    """A hash that marks a pod as this user's without naming them.

    It keeps `cleanup` from deleting another user's pod by mistake. Only RBAC keeps someone from doing so on purpose.
    """
    name = username(client)
    if not name:
        target = client.target
        name = repr((target.user_name, target.impersonation, os.getuid(), os.uname().nodename))
    return hashlib.sha256(name.encode()).hexdigest()[:20]
