"""The two grants for CI, in which no person logs in."""

from kubectl_secure.credentials.sources.base import IssuedCredential, SourceState
from kubectl_secure.credentials.sources.oidc.discovery import Provider
from kubectl_secure.credentials.sources.oidc.settings import TOKEN_TYPE
from kubectl_secure.credentials.sources.oidc.token_endpoint import request_tokens
from kubectl_secure.credentials.sources.oidc.verification import access_credential, id_credential


def client_credentials(provider: Provider, session: SourceState) -> IssuedCredential:
    """RFC 6749, 4.4: the client is the user."""
    settings = provider.settings
    # No `openid` unless it was asked for: there is no person, and providers refuse it here.
    form = {"grant_type": "client_credentials", "scope": " ".join(settings.scopes), "audience": settings.audience}
    response = request_tokens(provider, "the client's credentials", {**form, **settings.extra_params})
    if response.text("id_token") and not settings.use_access_token:
        return id_credential(provider, session, response, response.text("id_token"))
    issued = access_credential(response, settings.client_id)
    session.state["access_token"] = issued.token
    return issued


def token_exchange(provider: Provider, session: SourceState) -> IssuedCredential:
    """RFC 8693: trade a CI job's own token for one that the cluster trusts."""
    settings = provider.settings
    scopes = settings.scopes if settings.use_access_token else settings.login_scopes
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": settings.subject_token.value,
        "subject_token_type": settings.subject_token_type,
        "requested_token_type": TOKEN_TYPE + ("access_token" if settings.use_access_token else "id_token"),
        "scope": " ".join(scopes),
        "audience": settings.audience,
    }
    response = request_tokens(provider, "the token exchange", {**form, **settings.extra_params})
    # Section 2.2.1: whatever its type, the new token comes in the field `access_token`.
    if response.text("issued_token_type") == TOKEN_TYPE + "id_token":
        token = response.text("access_token") or response.text("id_token")
        return id_credential(provider, session, response, token, audience=settings.audience)
    issued = access_credential(response)
    session.state["access_token"] = issued.token
    return issued
