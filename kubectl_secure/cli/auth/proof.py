"""Ask the server who it takes us for."""

from kubectl_secure.api.client import Client
from kubectl_secure.api.status import ApiError
from kubectl_secure.errors import Refused, UsageError
from kubectl_secure.kubeconfig.resolve import Target
from kubectl_secure.rbac.identity import username
from kubectl_secure.rbac.permissions import Permission, allowed
from kubectl_secure.terminal.console import printable

_SET_UP = "set those aside with: kubectl secure auth setup"


def require_plugin_runs(target: Target) -> None:
    if not target.secure:
        raise UsageError(f"kubectl runs a credential plugin only for an https server, and {target.server} is not one")
    if not target.identity.plugin:
        raise UsageError(
            f"kubectl skips the plugin of user {target.user_name!r}, since it has a token, password or certificate",
            "remove a user:password@ from the server's URL" if "@" in target.cluster.text("server") else _SET_UP,
        )


def prove(target: Target) -> str:
    """A sentence that says who we are. To be let in as nobody is a failure."""
    client = Client(target, read_only=True)
    try:
        name = username(client)
        # A server before 1.28 names nobody, but it answers this question only for those whom it has authenticated.
        known = bool(name) or allowed(client, Permission("get", "pods"), target.namespace) is not None
    except ApiError as error:
        if error.code != 401:
            raise
        raise Refused(
            f"{target.server} does not accept the credential (HTTP 401)",
            "check that the cluster trusts its issuer and audience",
        ) from error
    if not known or name == "system:anonymous":
        raise Refused(f"{target.server} takes you for an anonymous user, so the credential did not count")
    if name:
        return f"{target.server} takes you for {printable(name)}"
    return f"{target.server} accepts the credential, but does not say as whom"
