"""Token exchange (RFC 8693): trade a CI job's own token for one that the cluster trusts."""

from kubectl_secure.credentials.source import Issued, Session
from kubectl_secure.credentials.sources.oidc.discovery import Provider
from kubectl_secure.credentials.sources.oidc.settings import TOKEN_TYPE
from kubectl_secure.credentials.sources.oidc.token_endpoint import request_tokens
from kubectl_secure.credentials.sources.oidc.verification import access_credential, id_credential


def obtain(provider: Provider, session: Session) -> Issued:
    settings = provider.settings
    scopes = settings.scopes if settings.use_access_token else dict.fromkeys(("openid", *settings.scopes))
    form = {
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token": settings.subject_token.value,
        "subject_token_type": settings.subject_token_type,
        "requested_token_type": TOKEN_TYPE + ("access_token" if settings.use_access_token else "id_token"),
        "scope": " ".join(scopes),
        "audience": settings.audience,
    }
    answer = request_tokens(provider, "the token exchange", {**form, **settings.extra_params})
    # Section 2.2.1: whatever its type, the new token comes in the field `access_token`.
    if answer.text("issued_token_type") == TOKEN_TYPE + "id_token":
        token = answer.text("access_token") or answer.text("id_token")
        return id_credential(provider, session, answer, token, audience=settings.audience)
    issued = access_credential(answer)
    session.state["access_token"] = issued.token
    return issued
