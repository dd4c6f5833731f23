"""A service account's token, from the TokenRequest API."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kubectl_secure.api.client import api_path
from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.api.status import ApiError
from kubectl_secure.credentials.source import Caller, Issued, Session, Source
from kubectl_secure.credentials.sources.source_context import SourceContext
from kubectl_secure.errors import Unavailable
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS


@dataclass(frozen=True)
class BoundObject:
    """The token dies with it."""

    kind: str
    name: str
    uid: str = ""


class ServiceAccountSource(Source):
    kind = "service-account"
    patience = WAIT_SECONDS + 60  # The other context may need a login of its own.

    def __init__(
        self, context: SourceContext, name: str, audiences: Sequence[str], seconds: int, bound: BoundObject | None
    ) -> None:
        self._context, self._name = context, name
        self._spec: dict[str, Any] = {"audiences": sorted(set(audiences)), "expirationSeconds": seconds}
        if bound:
            self._spec["boundObjectRef"] = {"apiVersion": "v1", **vars(bound)}
        account = "/".join(filter(None, (context.flags.namespace, name)))
        self.label = f"service account {account} through context {context.flags.context}"

    def variables(self) -> Sequence[str]:
        return self._context.VARIABLES

    def files(self) -> Sequence[str]:
        return self._context.files()

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        return {
            "through": self._context.identity(),
            # Whoever the files name now may have no right to this token.
            "contents": self._context.file_digests(),
            "namespace": self._context.target.namespace,
            "name": self._name,
            "spec": self._spec,
        }

    def obtain(self, session: Session, caller: Caller) -> Issued:
        target = self._context.target
        path = api_path("serviceaccounts/token", target.namespace, self._name)
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": self._spec}
        try:
            # Like a review, it stores nothing, and so is safe to send again.
            status = self._context.client(interactive=caller.interactive).review(path, request)
        except ApiError as error:
            error.message = (
                f"context {target.context!r} got no token for {target.namespace}/{self._name}: {error.message}"
            )
            if error.code == 403:
                error.hints = [f"its user needs `create` on serviceaccounts/token in namespace {target.namespace}"]
            raise
        try:
            token = str(status["token"])
            expires = datetime.strptime(status["expirationTimestamp"], "%Y-%m-%dT%H:%M:%S%z").timestamp()
        except (LookupError, TypeError, ValueError):
            raise Unavailable(f"{target.server} answered a TokenRequest without a token and its expiry") from None
        if isinstance(issued_at := jwt_claims(token).get("iat"), int | float):
            # Both times are the server's, so their difference holds however wrong our clock is. `iat` is rounded down.
            expires = time.time() + (expires - issued_at) - 1
        return Issued(expires, token, subject=f"system:serviceaccount:{target.namespace}:{self._name}")
