"""The `oidc` source: who we are, and which grant gets the next token."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.fast_path import digest
from kubectl_secure.credentials.sources.base import Caller, IssuedCredential, Source, SourceState, State
from kubectl_secure.credentials.sources.oidc.browser import has_display
from kubectl_secure.credentials.sources.oidc.settings import OIDC_FLAGS, PERSONAL_GRANTS, STANDARD_SCOPES, OidcSettings
from kubectl_secure.errors import Failure

# For all the requests to the provider that one login makes.
_REQUESTS_SECONDS = 120.0
# The claims of a subject token that are in the identity already, or that differ each time it is issued.
_IGNORED_CLAIMS = ("iss", "sub", "iat", "nbf", "exp", "jti", "nonce", "auth_time", "at_hash", "c_hash")


class OidcSource(Source[OidcSettings]):
    """`personal_login.py` describes the state of a person's session."""

    kind = "oidc"
    summary = "Log in to an OpenID Connect provider"
    usage = "--oidc-issuer-url URL --oidc-client-id ID [FLAGS]"
    help = """Log in to an OpenID Connect provider. Clusters that share the issuer and client share the login.

    \b
    Examples:
      # In a browser, or with a device code over SSH
      kubectl-secure credential oidc --oidc-issuer-url https://id.example.com \\
        --oidc-client-id kubernetes --oidc-extra-scope email,offline_access
      # In CI, with the job's own token
      kubectl-secure credential oidc --oidc-issuer-url https://id.example.com \\
        --oidc-client-id ci --grant-type token-exchange \\
        --subject-token-env JOB_TOKEN
    """
    flags = OIDC_FLAGS
    can_revoke = True

    @property
    def label(self) -> str:
        return f"{self.settings.client_id} at {self.settings.issuer}"

    @property
    def longest_wait(self) -> float:
        return self.settings.login.timeout + _REQUESTS_SECONDS

    @property
    def is_login(self) -> bool:
        return self.settings.grant in PERSONAL_GRANTS

    def has_display(self) -> bool:
        return self.is_login and has_display()

    def variables(self) -> Sequence[str]:
        names = (self.settings.client_secret_variable, self.settings.subject_token_variable)
        return [name for name in names if name]

    def files(self) -> Sequence[str]:
        paths = (self.settings.client_secret_file, self.settings.subject_token_file)
        return [path for path in paths if path]

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        settings = self.settings
        common = {
            "issuer": settings.issuer,
            "client": settings.client_id,
            "params": settings.extra_params,
            "compartment": settings.token_cache_dir,
        }
        if self.is_login:
            # Browser or device, it is one session: Dex keeps one refresh token for a user and client.
            return common | {"grant": "person"}
        holder: object = _sha256(settings.client_secret.value)
        if settings.grant == "token-exchange":
            # A CI job's token is new each time it is read, and still names the same job.
            claims = jwt_claims(settings.subject_token.value)
            names_job = claims.get("iss") and claims.get("sub")
            holder = [claims["iss"], claims["sub"]] if names_job else _sha256(settings.subject_token.value)
        return common | {"grant": settings.grant, "holder": holder}

    def variant(self, caller: Caller) -> str:
        settings = self.settings
        words = ["access" if settings.use_access_token else "id"]
        words += sorted(settings.scopes)
        if settings.audience:
            words.append(f"for {settings.audience}")
        if settings.grant == "token-exchange":
            # Two jobs may have one subject, and yet another user, environment or groups.
            claims = jwt_claims(settings.subject_token.value)
            words.append(digest({name: value for name, value in claims.items() if name not in _IGNORED_CLAIMS}))
        return " ".join(words)

    def obtain(self, session: SourceState, caller: Caller) -> IssuedCredential:
        from kubectl_secure.credentials.sources.oidc import machine_grants, personal_login
        from kubectl_secure.credentials.sources.oidc.discovery import discover

        provider = discover(self.settings)
        if self.settings.grant == "client-credentials":
            return machine_grants.client_credentials(provider, session)
        if self.settings.grant == "token-exchange":
            return machine_grants.token_exchange(provider, session)
        return personal_login.obtain(provider, session, caller, self.variant(caller))

    def can_refresh(self, state: State) -> bool:
        return "refresh_token" in state or not self.is_login

    def revoke(self, state: State) -> bool:
        tokens = _revocable_tokens(state)
        if not tokens:
            return False
        from kubectl_secure.credentials.sources.oidc.discovery import discover
        from kubectl_secure.credentials.sources.oidc.token_endpoint import revoke

        provider = discover(self.settings)
        revoked = False
        failure = None
        for token, token_type in tokens:
            try:
                revoked |= revoke(provider, token, token_type)
            except Failure as error:
                failure = error
        if failure:
            raise failure
        return revoked

    def logout_note(self, state: State, *, revoked: bool) -> str:
        if state.get("refresh_token") and not revoked:
            return "the provider offers no way to revoke a login, so it lasts there until it expires"
        return ""

    def holds_login(self, state: State) -> bool:
        return bool(state.get("scopes") or state.get("separate"))

    def logged_in_user(self, state: State) -> str | None:
        return state.get("sub")

    def has_other_scopes(self, state: State) -> bool:
        others = set(state.get("scopes", [])) - set(self.settings.login_scopes) - STANDARD_SCOPES - {"groups"}
        return bool(state.get("refresh_token") and others)

    def state_expires(self, state: State) -> float:
        """A refresh token states no expiry, and only a person can replace it."""
        return math.inf if {"refresh_token", "separate", "unrevoked"} & set(state) else 0.0


def _revocable_tokens(state: State) -> list[tuple[str, str]]:
    """Each token with its type."""
    tokens = [(token, "refresh_token") for token in state.get("unrevoked", [])]
    for login in (state, *state.get("separate", {}).values()):
        token_type = "refresh_token" if login.get("refresh_token") else "access_token"
        if login.get(token_type):
            tokens.append((login[token_type], token_type))
    return tokens


def _sha256(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
