"""`auth login`, and asking the server who it takes us for."""

from dataclasses import replace

from kubectl_secure.api.client import Client
from kubectl_secure.api.status import ApiError
from kubectl_secure.credentials.broker import Broker
from kubectl_secure.credentials.sources.base import PostponeSignals
from kubectl_secure.credentials.users import SelectedUser, call_of, cluster_info, note_shared_login
from kubectl_secure.errors import Refused, Unavailable, UsageError
from kubectl_secure.kubeconfig.exec_plugin import terminal_is_free
from kubectl_secure.kubeconfig.resolve import Target, resolve
from kubectl_secure.kubeconfig.user import Pem, UserCredentials
from kubectl_secure.rbac.identity import username
from kubectl_secure.rbac.permissions import allowed
from kubectl_secure.rbac.roles import Permission
from kubectl_secure.terminal.console import console, printable


def log_in(selected: SelectedUser, uninterrupted: PostponeSignals) -> str:
    """Returns a sentence that says who we now are."""
    stanza = selected.require_stanza()
    target = resolve(selected.flags)
    require_plugin_runs(target)
    cluster = cluster_info(stanza, selected.flags)
    with stanza.in_environment():
        broker = Broker(
            call_of(stanza), cluster, interactive=terminal_is_free(), login=True, api_version=stanza.api_version
        )
        issued = broker.supply(uninterrupted)
    # The credential is sent directly. To run the stanza again would be a second login where nothing is stored.
    key_pair = (Pem(data=issued.certificate.encode()), Pem(data=issued.key.encode())) if issued.key else None
    credentials = UserCredentials(selected.user, issued.token, key_pair=key_pair)
    try:
        confirmation = confirm_identity(replace(target, identity=credentials))
    except Unavailable as error:
        console.warn(f"the cluster could not confirm the login: {error.message}")
        confirmation = f"the credential names {printable(issued.subject) or 'nobody'}"
    note_shared_login(selected.user.name, selected.flags)
    return confirmation


def require_plugin_runs(target: Target) -> None:
    if not target.secure:
        raise UsageError(f"kubectl runs a credential plugin only for an https server, and {target.server} is not one")
    if not target.identity.plugin:
        hint = "set those aside with: kubectl secure auth setup"
        if "@" in target.cluster.text("server"):
            hint = "remove a user:password@ from the server's URL"
        raise UsageError(
            f"kubectl skips the plugin of user {target.user_name!r}, since it has a token, password or certificate",
            hint,
        )


def confirm_identity(target: Target) -> str:
    """Returns a sentence that says who we are. To be let in as an anonymous user is a failure."""
    client = Client(target, read_only=True)
    try:
        name = username(client)
        # A server before 1.28 names nobody, but it answers an access review only for those it has authenticated.
        is_known = bool(name) or allowed(client, Permission("get", "pods"), target.namespace) is not None
    except ApiError as error:
        if error.code != 401:
            raise
        raise Refused(
            f"{target.server} does not accept the credential (HTTP 401)",
            "check that the cluster trusts its issuer and audience",
        ) from error
    if not is_known or name == "system:anonymous":
        raise Refused(f"{target.server} takes you for an anonymous user, so the credential did not count")
    if name:
        return f"{target.server} takes you for {printable(name)}"
    return f"{target.server} accepts the credential, but does not say as whom"
