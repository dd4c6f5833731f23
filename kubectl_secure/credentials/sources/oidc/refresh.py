"""The refresh grant (RFC 6749, 6). A refresh token may be good only once, so its successor is saved before all else."""

from collections.abc import Sequence
from typing import Any

from kubectl_secure.credentials.sources.base import SourceState
from kubectl_secure.credentials.sources.oidc.discovery import Provider
from kubectl_secure.credentials.sources.oidc.settings import STANDARD_SCOPES
from kubectl_secure.credentials.sources.oidc.token_endpoint import OAuthError, TokenResponse, request_tokens
from kubectl_secure.errors import Unavailable
from kubectl_secure.terminal.console import console


class CannotNarrow(Exception):
    """The provider will not leave another stanza's scopes out of a refreshed token."""


def refresh(provider: Provider, session: SourceState) -> TokenResponse | None:
    """With this stanza's scopes only. None when the provider has ended the session. Any other failure leaves it."""
    own = provider.settings.login_scopes
    try:
        if set(own) == set(session.state["scopes"]):
            response = _with_all_scopes(provider, session)
        else:
            response = _with_fewer_scopes(provider, session, own)
    except OAuthError as error:
        # Dex says invalid_request where the RFC says invalid_grant.
        from_dex = error.code == "invalid_request" and "refresh token" in error.description.lower()
        if error.code != "invalid_grant" and not from_dex:
            raise
        console.note(f"the session has ended: {error.message}")
        forget_login(session.state)
        session.save()
        return None
    if not (response.text("access_token") or response.text("id_token")):
        raise Unavailable("the provider's answer to the refresh holds no token")
    return response


def forget_login(state: dict[str, Any]) -> None:
    """What is kept of other logins stays."""
    for key in set(state) - {"separate", "unrevoked"}:
        del state[key]


def _with_all_scopes(provider: Provider, session: SourceState) -> TokenResponse:
    state = session.state
    # Okta leaves out the groups unless the scopes are sent again. A provider that granted fewer than were asked for
    # refuses that. A token that came from a kubeconfig was granted scopes that nobody wrote down.
    if not state.get("scopes_refused") and "origin" not in state:
        try:
            return _request(provider, session, state["scopes"])
        except OAuthError as error:
            if not refuses_scopes(error):
                raise
            state["scopes_refused"] = True
    return _request(provider, session, ())


def _with_fewer_scopes(provider: Provider, session: SourceState, own: Sequence[str]) -> TokenResponse:
    state = session.state
    granted = state.get("granted", own)
    try:
        response = _request(provider, session, [scope for scope in own if scope in granted or scope == "openid"])
    except OAuthError as error:
        if not refuses_scopes(error):
            raise
        # One of ours may never have been granted. A refresh that names none says which were; its token is not used.
        if "granted" not in state:
            _request(provider, session, ())
            if "granted" in state:
                return _with_fewer_scopes(provider, session, own)
        raise CannotNarrow from error
    foreign = set(state["scopes"]) - set(own) - STANDARD_SCOPES
    if foreign & set(response.text("scope").split()):
        raise CannotNarrow
    return response


def _request(provider: Provider, session: SourceState, scopes: Sequence[str]) -> TokenResponse:
    state = session.state
    form = {"grant_type": "refresh_token", "refresh_token": state["refresh_token"], "scope": " ".join(scopes)}
    with session.uninterrupted():
        response = request_tokens(provider, "the refresh", form)
        if not scopes and response.text("scope"):
            state["granted"] = response.text("scope").split()
        if response.text("refresh_token"):
            state["refresh_token"] = response.text("refresh_token")
            session.save()
    return response


def refuses_scopes(error: OAuthError) -> bool:
    """Dex says invalid_request here too."""
    return error.code == "invalid_scope" or (error.code == "invalid_request" and "scope" in error.description)
