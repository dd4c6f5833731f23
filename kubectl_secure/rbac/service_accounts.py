"""What a service account may do, asked in a way that the caller's role allows."""

from functools import cache

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.rbac.roles import Permission, parse_denial

_API = "authorization.k8s.io/v1"


def account_user(namespace: str, account: str) -> str:
    return f"system:serviceaccount:{namespace}:{account}"


@cache
def account_is_allowed(client: Client, namespace: str, account: str, permission: Permission, name: str) -> bool:
    """False also when the server will not say. `name` is that of the object that the permission is for.

    The `admin` role may ask about any user in its namespace. `edit` may not, but may impersonate a service account
    there, and anyone may ask about themselves.
    """
    user = account_user(namespace, account)
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
    attributes = {
        "namespace": namespace,
        "verb": permission.verb,
        "group": permission.group,
        "resource": permission.resource,
        "name": name,
    }
    path = api_path("localsubjectaccessreviews", namespace, api=_API)
    about_account = {"spec": {"user": user, "groups": groups, "resourceAttributes": attributes}}
    try:
        return bool(client.review(path, about_account).get("allowed"))
    except ApiError as error:
        # To impersonate the account in place of the user of --as would use rights that this user may lack.
        if error.code != 403 or client.target.impersonation:
            return False

    # A proxy may drop the impersonation, and a review of oneself would then be about the caller. So the same question
    # is asked again first: either it is answered, or its denial says whom the server took us for.
    try:
        return bool(client.review(path, about_account, as_user=user).get("allowed"))
    except ApiError as error:
        denial = parse_denial(error.message)
        if not denial or denial.user != user:
            return False
    about_self = {"spec": {"resourceAttributes": attributes}}
    return bool(client.review(api_path("selfsubjectaccessreviews", api=_API), about_self, as_user=user).get("allowed"))
