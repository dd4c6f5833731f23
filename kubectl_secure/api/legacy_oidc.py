"""`auth-provider: oidc`. Refreshing it rewrites the kubeconfig under kubectl's lock, so that is left to kubectl."""

import time

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.api.kubectl import kubectl_command
from kubectl_secure.errors import Unavailable
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.exec_plugin import Credential
from kubectl_secure.kubeconfig.load import Entry
from kubectl_secure.kubeconfig.resolve import Target

MARGIN_SECONDS = 10  # client-go's expiryDelta: with any larger margin, kubectl would see no reason to refresh.
WAIT_SECONDS = 60


def id_token(target: Target, *, reread: bool) -> Credential:
    credential = _stored(_reloaded(target) if reread else target.identity.entry)
    if credential.expires > time.time():
        return credential
    complaint = _let_kubectl_refresh(target)
    credential = _stored(_reloaded(target))
    if credential.expires > time.time():
        return credential
    raise Unavailable(
        f"the OIDC id-token of user {target.user_name!r} has expired, and kubectl did not refresh it: {complaint}",
        "Log in to your identity provider again.",
    )


def _reloaded(target: Target) -> Entry:
    return load.load(target.flags.kubeconfig).users.get(target.user_name, target.identity.entry)


def _stored(user: Entry) -> Credential:
    token = user.child("auth-provider").child("config").text("id-token")
    stated = jwt_claims(token).get("exp")
    expires = stated if isinstance(stated, int | float) else 0
    return Credential(f"Bearer {token}", expires=expires - MARGIN_SECONDS)


def _let_kubectl_refresh(target: Target) -> str:
    """Any request will do. Returns the reason to give if the token is still stale."""
    import subprocess

    command = [*kubectl_command(target), "get", "--raw", "/version"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=WAIT_SECONDS)
    except OSError as error:
        return f"cannot run {command[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        return f"no answer in {WAIT_SECONDS} s"
    return " ".join(done.stderr.decode(errors="replace").split())[:300] or "the kubeconfig is unchanged"
