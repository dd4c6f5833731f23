"""A token from Vault's Kubernetes secrets engine. Each request may create an account and its bindings."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.hit import digest
from kubectl_secure.credentials.source import Caller, Issued, Session, Source
from kubectl_secure.credentials.sources.vault_server import TOKEN_FILE, Server, config_file, read_token, token_helper
from kubectl_secure.errors import Failure, Refused, Unavailable


@dataclass(frozen=True)
class ServerFlags:
    address: str | None = None
    namespace: str | None = None
    ca_file: str | None = None


class VaultSource(Source):
    kind = "vault"

    def __init__(self, flags: ServerFlags, mount: str, role: str, request: Mapping[str, Any]) -> None:
        self._flags, self._path = flags, f"{mount}/creds/{role}"
        self._request = {name: value for name, value in request.items() if value}
        self.label = f"Vault's {self._path}"

    @cached_property
    def _server(self) -> Server:
        return Server.locate(**asdict(self._flags))

    @cached_property
    def _token(self) -> str:
        """Read once, so that the token that is sent is the one that the credential is filed under."""
        return read_token(self._flags.address)

    def inputs_are_listed(self) -> bool:
        return not token_helper()

    def variables(self) -> Sequence[str]:
        return ("VAULT_ADDR", "VAULT_NAMESPACE", "VAULT_TOKEN", "VAULT_CONFIG_PATH")

    def files(self) -> Sequence[str]:
        return [os.path.expanduser(TOKEN_FILE), os.path.expanduser(config_file())]

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        return {
            "address": self._server.address,
            "namespace": self._server.namespace,
            "token": digest(self._token),
            "path": self._path,
            "request": self._request,
        }

    def obtain(self, session: Session, caller: Caller) -> Issued:
        answer = self._server.call("POST", self._path, self._token, self._request)
        received = time.time()
        try:
            token, lease = str(answer["data"]["service_account_token"]), str(answer["lease_id"])
            life = float(answer["lease_duration"])
        except (LookupError, TypeError, ValueError):
            raise Unavailable(f"{self.label} gave no Kubernetes token", "check --mount and the address") from None
        leases = _running(session.state) | {lease: received + life}
        session.state.update(server=asdict(self._server), token=digest(self._token), leases=leases)
        session.save()  # Nothing else can revoke it.

        claims = jwt_claims(token)
        with suppress(LookupError, TypeError):
            life = min(life, claims["exp"] - claims["iat"])  # The API server may give less than Vault asked for.
        with suppress(Failure, LookupError, TypeError):
            # A lease ends with the token that took it, though its stated duration may be longer. 0 means never.
            life = min(life, self._server.call("GET", "auth/token/lookup-self", self._token)["data"]["ttl"] or life)
        return Issued(received + life - 1, token, subject=str(claims.get("sub") or ""))

    def revoke(self, state: Mapping[str, Any]) -> bool:
        if not (leases := _running(state)):
            return False
        server = Server(**state["server"])
        # Today's token may belong to another Vault, and must not be shown to this one.
        if digest(self._token) != state["token"] and self._server.address != server.address:
            raise Refused(f"the lease is from {server.address}", "set VAULT_ADDR and VAULT_TOKEN for that Vault")
        for lease in leases:
            try:
                server.call("PUT", "sys/leases/revoke", self._token, {"lease_id": lease, "sync": True})
            except Refused:
                # A policy can limit this spelling to the leases of one role.
                server.call("PUT", f"sys/leases/revoke/{lease}", self._token, {"sync": True})
        return True


def _running(state: Mapping[str, Any]) -> dict[str, float]:
    """An earlier token may still be in use, so its lease is left to run, and remembered for a logout."""
    return {lease: end for lease, end in state.get("leases", {}).items() if end > time.time()}
