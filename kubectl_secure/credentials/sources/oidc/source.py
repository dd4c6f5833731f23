"""The `oidc` source: who we are, and which grant gets the next token."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.hit import digest
from kubectl_secure.credentials.source import Caller, Issued, Session, Source
from kubectl_secure.credentials.sources.oidc.browser import has_display
from kubectl_secure.credentials.sources.oidc.settings import PERSONAL_GRANTS, STANDARD_SCOPES, Settings
from kubectl_secure.errors import Failure

_REQUESTS_SECONDS = 120.0
# The claims of a subject token that are in the identity already, or that differ each time it is issued.
_UNTELLING_CLAIMS = ("iss", "sub", "iat", "nbf", "exp", "jti", "nonce", "auth_time", "at_hash", "c_hash")


class OidcSource(Source):
    kind = "oidc"

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.label = f"{settings.client_id} at {settings.issuer}"
        self.patience = settings.login.timeout + _REQUESTS_SECONDS
        self.is_login = settings.grant in PERSONAL_GRANTS

    def has_display(self) -> bool:
        return self.is_login and has_display()

    def has_other_scopes(self, state: Mapping[str, Any]) -> bool:
        others = set(state.get("scopes", [])) - set(self.settings.login_scopes)
        return bool(state.get("refresh_token") and others - STANDARD_SCOPES - {"groups"})

    def variables(self) -> Sequence[str]:
        secrets = (self.settings.client_secret, self.settings.subject_token)
        return [secret.variable for secret in secrets if secret.variable]

    def files(self) -> Sequence[str]:
        return [secret.file for secret in (self.settings.client_secret, self.settings.subject_token) if secret.file]

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        settings = self.settings
        shared = {
            "issuer": settings.issuer,
            "client": settings.client_id,
            "params": settings.extra_params,
            "compartment": settings.compartment,
        }
        if settings.grant in PERSONAL_GRANTS:
            # Browser or device, it is one session: Dex keeps one refresh token for a user and client.
            return shared | {"grant": "person"}
        holder: object = _digest(settings.client_secret.value)
        if settings.grant == "token-exchange":
            # A CI job's token is new each time it is read, and still names the same job.
            claims = jwt_claims(settings.subject_token.value)
            named = claims.get("iss") and claims.get("sub")
            holder = [claims["iss"], claims["sub"]] if named else _digest(settings.subject_token.value)
        return shared | {"grant": settings.grant, "holder": holder}

    def variant(self, caller: Caller) -> str:
        settings = self.settings
        audience = [f"for {settings.audience}"] if settings.audience else []
        words = ["access" if settings.use_access_token else "id", *sorted(settings.scopes), *audience]
        if settings.grant == "token-exchange":
            # Two jobs may have one subject, and yet another user, environment or groups.
            claims = jwt_claims(settings.subject_token.value)
            words.append(digest({name: value for name, value in claims.items() if name not in _UNTELLING_CLAIMS}))
        return " ".join(words)

    def obtain(self, session: Session, caller: Caller) -> Issued:
        from kubectl_secure.credentials.sources.oidc import client_credentials, person, token_exchange
        from kubectl_secure.credentials.sources.oidc.discovery import discover

        provider = discover(self.settings)
        if self.settings.grant == "client-credentials":
            return client_credentials.obtain(provider, session)
        if self.settings.grant == "token-exchange":
            return token_exchange.obtain(provider, session)
        return person.obtain(provider, session, caller, self.variant(caller))

    def revoke(self, state: Mapping[str, Any]) -> bool:
        tokens = [(token, "refresh_token") for token in state.get("unrevoked", [])]
        for login in (state, *state.get("separate", {}).values()):
            kind = "refresh_token" if login.get("refresh_token") else "access_token"
            if login.get(kind):
                tokens.append((login[kind], kind))
        if not tokens:
            return False
        from kubectl_secure.credentials.sources.oidc.discovery import discover
        from kubectl_secure.credentials.sources.oidc.token_endpoint import revoke

        provider, revoked, failure = discover(self.settings), False, None
        for token, kind in tokens:
            try:
                revoked |= revoke(provider, token, kind)
            except Failure as error:
                failure = error
        if failure:
            raise failure
        return revoked


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
