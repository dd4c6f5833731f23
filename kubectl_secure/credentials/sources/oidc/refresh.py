"""The refresh grant (RFC 6749, 6). A refresh token may be good only once, so its successor is saved before all else."""

from kubectl_secure.console import console
from kubectl_secure.credentials.source import Session
from kubectl_secure.credentials.sources.oidc.discovery import Provider
from kubectl_secure.credentials.sources.oidc.token_endpoint import Answer, Denied, request_tokens
from kubectl_secure.errors import Unavailable


def refresh(provider: Provider, session: Session) -> Answer | None:
    """None when the provider has ended the session. Any other failure raises, and leaves the session as it was."""
    try:
        with session.uninterrupted():
            answer = _request(provider, session)
            if successor := answer.text("refresh_token"):
                session.state["refresh_token"] = successor
                session.save()
    except Denied as denial:
        # Dex says invalid_request where the RFC says invalid_grant.
        from_dex = denial.code == "invalid_request" and "refresh token" in denial.description.lower()
        if denial.code != "invalid_grant" and not from_dex:
            raise
        console.note(f"the session has ended: {denial.message}")
        session.state.clear()
        session.save()
        return None
    if not (answer.text("access_token") or answer.text("id_token")):
        raise Unavailable("the provider's answer to the refresh holds no token")
    return answer


def _request(provider: Provider, session: Session) -> Answer:
    state = session.state
    form = {"grant_type": "refresh_token", "refresh_token": state["refresh_token"]}
    # Okta leaves out the groups unless the scopes are sent again. A provider that granted fewer than were asked for
    # refuses that, and without them gives what it gave before.
    if not state.get("scopes_refused"):
        try:
            return request_tokens(provider, "the refresh", form | {"scope": " ".join(state["scopes"])})
        except Denied as denial:
            if denial.code != "invalid_scope":
                raise
            state["scopes_refused"] = True
    return request_tokens(provider, "the refresh", form)
