"""A service account's token, from the TokenRequest API."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.sources.base import Caller, IssuedCredential, Source, SourceState
from kubectl_secure.credentials.sources.flags import parse_lifetime
from kubectl_secure.credentials.sources.source_context import SourceContext, require_context
from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS
from kubectl_secure.kubeconfig.flags import KUBECTL_FLAGS, GlobalFlags
from kubectl_secure.objects.fields import Object
from kubectl_secure.terminal.flags import Flag, FlagTable


@dataclass(frozen=True)
class ServiceAccountSettings:
    kubectl: GlobalFlags
    name: str
    audiences: tuple[str, ...] = ()
    duration: int = 3600
    # The token ends when this object is deleted.
    bound_kind: str = ""
    bound_name: str = ""
    bound_uid: str = ""

    def __post_init__(self) -> None:
        require_context(self.kubectl)
        is_bound = self.bound_kind or self.bound_name or self.bound_uid
        if is_bound and not (self.bound_kind and self.bound_name):
            raise UsageError("a bound token needs both --bound-object-kind and --bound-object-name")


_FLAGS = FlagTable(
    ServiceAccountSettings,
    {
        "name": Flag("--name", "NAME", "The service account.", required=True),
        "audiences": Flag("--audience", "NAME", "Instead of the API server's own. Repeatable.", repeatable=True),
        "duration": Flag("--duration", "DURATION", "The life to ask for, 10m or more (1h).", parse_lifetime),
        "bound_kind": Flag(
            "--bound-object-kind", choices=("Pod", "Secret"), help="End the token when this is deleted."
        ),
        "bound_name": Flag("--bound-object-name", "NAME", "The name of that Pod or Secret."),
        "bound_uid": Flag("--bound-object-uid", "UID", "Refuse any other object of that name."),
        "kubectl": KUBECTL_FLAGS,
    },
)


class ServiceAccountSource(Source[ServiceAccountSettings]):
    kind = "service-account"
    summary = "Request a service account's token through another context"
    usage = "--context NAME --name NAME [FLAGS]"
    help = """Request a service account's token, as the user of another context.

    kubectl does not pass its --kubeconfig on to a plugin, so give it here too if you use it.

    \b
    Example:
      kubectl-secure credential service-account --context admin -n ci \\
        --name deployer
    """
    flags = _FLAGS
    uses_context = True

    @property
    def label(self) -> str:
        account = self.settings.name
        if self.settings.kubectl.namespace:
            account = f"{self.settings.kubectl.namespace}/{account}"
        return f"service account {account} through context {self.settings.kubectl.context}"

    @property
    def longest_wait(self) -> float:
        return WAIT_SECONDS + 60  # The other context may need a login of its own.

    @cached_property
    def _context(self) -> SourceContext:
        return SourceContext(self.settings.kubectl)

    def variables(self) -> Sequence[str]:
        return self._context.VARIABLES

    def files(self) -> Sequence[str]:
        return self._context.files()

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        return {
            "through": self._context.identity(),
            # The user whom the files name now may have no right to this token.
            "contents": self._context.file_digests(),
            "namespace": self._context.target.namespace,
            "name": self.settings.name,
            "spec": self._request_spec(),
        }

    def _request_spec(self) -> Object:
        settings = self.settings
        spec: Object = {"audiences": sorted(set(settings.audiences)), "expirationSeconds": settings.duration}
        if settings.bound_kind:
            spec["boundObjectRef"] = {
                "apiVersion": "v1",
                "kind": settings.bound_kind,
                "name": settings.bound_name,
                "uid": settings.bound_uid,
            }
        return spec

    def obtain(self, session: SourceState, caller: Caller) -> IssuedCredential:
        target = self._context.target
        status = self._request_token(interactive=caller.interactive)
        token = status.get("token")
        expires = _timestamp(status.get("expirationTimestamp"))
        if not isinstance(token, str) or expires is None:
            raise Unavailable(f"{target.server} answered a TokenRequest without a token and its expiry")
        issued_at = jwt_claims(token).get("iat")
        if isinstance(issued_at, int | float):
            # Both times are the server's, so their difference holds however wrong our clock is. `iat` is rounded down.
            expires = time.time() + (expires - issued_at) - 1
        return IssuedCredential(
            expires, token, subject=f"system:serviceaccount:{target.namespace}:{self.settings.name}"
        )

    def _request_token(self, *, interactive: bool) -> Object:
        from kubectl_secure.api.client import api_path
        from kubectl_secure.api.status import ApiError

        target = self._context.target
        path = api_path("serviceaccounts/token", target.namespace, self.settings.name)
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": self._request_spec()}
        try:
            # Like a review, it stores nothing, and so is safe to send again.
            status = self._context.client(interactive=interactive).review(path, request)
        except ApiError as error:
            account = f"{target.namespace}/{self.settings.name}"
            error.message = f"context {target.context!r} got no token for {account}: {error.message}"
            if error.code == 403:
                error.hints = [f"its user needs `create` on serviceaccounts/token in namespace {target.namespace}"]
            raise
        return status if isinstance(status, dict) else {}


def _timestamp(value: object) -> float | None:
    try:
        return datetime.strptime(str(value), "%Y-%m-%dT%H:%M:%S%z").timestamp()
    except ValueError:
        return None
