"""The client credentials grant (RFC 6749, 4.4): the client is the user."""

from kubectl_secure.credentials.source import Issued, Session
from kubectl_secure.credentials.sources.oidc.discovery import Provider
from kubectl_secure.credentials.sources.oidc.token_endpoint import request_tokens
from kubectl_secure.credentials.sources.oidc.verification import access_credential, id_credential


def obtain(provider: Provider, session: Session) -> Issued:
    settings = provider.settings
    # No `openid` unless it was asked for: there is no person, and providers refuse it here.
    form = {"grant_type": "client_credentials", "scope": " ".join(settings.scopes), "audience": settings.audience}
    answer = request_tokens(provider, "the client's credentials", {**form, **settings.extra_params})
    if answer.text("id_token") and not settings.use_access_token:
        return id_credential(provider, session, answer, answer.text("id_token"))
    issued = access_credential(answer, settings.client_id)
    session.state["access_token"] = issued.token
    return issued
