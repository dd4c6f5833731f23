"""A person's session: refresh it while that works, and log in when it does not.

A login's state is `refresh_token`, the `scopes` that were asked for, and its `sub`, `name` and `claims`. Where there is
no refresh token, `spare` keeps its tokens for the other stanzas with the same scopes.

The session's state is the login that all stanzas share, since Dex keeps one refresh token for a user and client. Each
stanza's token comes from a refresh with its own scopes. Beside that login there may be:

- `separate`: by scopes, the logins that cannot be shared, being another person's, or because of `cannot_narrow`.
- `unrevoked`: the refresh tokens of replaced logins, until the provider has revoked them.
- `also_ask`: more scopes for the next login to ask for.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.sources.base import Caller, IssuedCredential, SourceState
from kubectl_secure.credentials.sources.oidc import authcode, device
from kubectl_secure.credentials.sources.oidc.browser import Browser, has_display
from kubectl_secure.credentials.sources.oidc.discovery import Provider
from kubectl_secure.credentials.sources.oidc.refresh import CannotNarrow, refresh, refuses_scopes
from kubectl_secure.credentials.sources.oidc.token_endpoint import OAuthError, TokenResponse, revoke
from kubectl_secure.credentials.sources.oidc.verification import BadToken, access_credential, id_credential
from kubectl_secure.errors import Failure, Refused
from kubectl_secure.terminal.console import console

_USE_ACCESS_TOKEN = "if the cluster accepts the provider's access tokens, add --oidc-use-access-token"
# The claims that RBAC usually rests on. Each is asked for by the scope of the same name.
_NAMING_CLAIMS = ("email", "groups")
_NOTABLE_SKEW = 300


def obtain(provider: Provider, session: SourceState, caller: Caller, variant: str) -> IssuedCredential:
    own_scopes = provider.settings.login_scopes
    login = _login_for(provider, session)
    if login.state.get("refresh_token"):
        shared_scopes = login.state.get("scopes", [])
    else:
        shared_scopes = session.state.get("also_ask", [])
    if not caller.explicit_login:
        issued = _without_login(provider, session, caller, variant)
        if issued:
            return issued
    if not set(shared_scopes) <= set(own_scopes) and not session.state.get("cannot_narrow"):
        all_scopes = list(dict.fromkeys([*shared_scopes, *own_scopes]))
        issued = _from_login_for_all(provider, session, caller, variant, all_scopes)
        if issued:
            return issued
    issued = _log_in(provider, session, caller, own_scopes, variant)
    if _revoke_replaced(provider, session) and _has_ended(provider, session):
        # Some providers revoke all of a person's tokens for the client at once.
        return _log_in(provider, session, caller, own_scopes, variant)
    return issued


def _scope_key(provider: Provider) -> str:
    return " ".join(sorted(provider.settings.login_scopes))


def _login_for(provider: Provider, session: SourceState) -> SourceState:
    """The shared login, or this stanza's separate one."""
    separate = session.state.get("separate", {}).get(_scope_key(provider))
    return session if separate is None else SourceState(separate, session.save, session.uninterrupted)


def _without_login(provider: Provider, session: SourceState, caller: Caller, variant: str) -> IssuedCredential | None:
    login = _login_for(provider, session)
    wanted = set(provider.settings.login_scopes)
    granted = set(login.state.get("scopes", []))
    if not login.state.get("refresh_token"):
        return _login_token(provider, login, variant) if wanted == granted else None
    if not wanted <= granted:
        return None
    try:
        return refreshed(provider, login, warn=caller.interactive)
    except CannotNarrow:
        console.note("the provider cannot leave other users' scopes out of a token, so this user needs its own login")
        session.state["cannot_narrow"] = True
        return None


def _from_login_for_all(
    provider: Provider, session: SourceState, caller: Caller, variant: str, scopes: Sequence[str]
) -> IssuedCredential | None:
    """One login with every stanza's scopes. Its own token is too wide, so it is never served."""
    # Another stanza's scope may name a client that is gone, and some providers say so only to the browser.
    if session.state.pop("login_for_all_failed", False):
        return None
    session.state["login_for_all_failed"] = True
    try:
        _log_in(provider, session, caller, scopes, variant)
    except OAuthError as error:
        if not refuses_scopes(error):
            raise
        return None
    _revoke_replaced(provider, session)
    return _without_login(provider, session, caller, variant)


def _revoke_replaced(provider: Provider, session: SourceState) -> bool:
    """Only after the new login, so that one which fails costs nothing. True if any token was revoked."""
    revoked = False
    for token in session.state.pop("unrevoked", []):
        try:
            revoked |= revoke(provider, token, "refresh_token")
        except Failure as error:
            session.state.setdefault("unrevoked", []).append(token)
            console.warn(f"the earlier login is not revoked yet; the next login or logout tries again: {error.message}")
    return revoked


def _has_ended(provider: Provider, session: SourceState) -> bool:
    login = _login_for(provider, session)
    with contextlib.suppress(Failure):
        return bool(login.state.get("refresh_token")) and refresh(provider, login) is None
    return False


def refreshed(provider: Provider, session: SourceState, *, warn: bool = False) -> IssuedCredential | None:
    response = refresh(provider, session)
    if not response:
        return None
    if provider.settings.use_access_token:
        return access_credential(response, session.state["name"])
    if not response.text("id_token"):
        console.note(f"the provider's refresh gave no ID token, so a new login is needed; {_USE_ACCESS_TOKEN}")
        return None
    issued = id_credential(provider, session, response, response.text("id_token"))
    claims = jwt_claims(issued.token)
    if session.state["sub"] not in (None, claims["sub"]):  # OpenID Connect Core, 12.2.
        raise BadToken("it names someone other than the person who logged in")
    session.state["sub"] = claims["sub"]
    say = console.warn if warn else console.debug
    left_out = set(session.state["scopes"]) - set(provider.settings.login_scopes)
    for name in session.state["claims"]:
        if name not in claims and name not in left_out:
            say(f"the refreshed ID token has lost its {name} claim; to get it back: kubectl secure auth login")
    skew = _clock_skew_warning(response)
    if skew:
        say(skew)
    return replace(issued, subject=session.state["name"] or issued.subject)


def _login_token(provider: Provider, session: SourceState, variant: str) -> IssuedCredential | None:
    """The token of a login that gave no refresh token.

    Each variant gets it once. One that asks again has had it rejected, or needs a newer one.
    """
    spare = session.state.get("spare", {})
    fields = spare.get("access" if provider.settings.use_access_token else "id")
    if not fields or variant in spare["given"]:
        return None
    issued = IssuedCredential(**fields).by_present_clock()
    if time.time() >= issued.renew_at:
        return None
    spare["given"].append(variant)
    return issued


def _log_in(
    provider: Provider, session: SourceState, caller: Caller, scopes: Sequence[str], variant: str
) -> IssuedCredential:
    def accept(response: TokenResponse, nonce: str = "") -> IssuedCredential:
        """Nothing of a login is kept until it is verified, or a refresh would get round the check of its nonce."""
        tokens = _verified_tokens(provider, session, response, nonce)
        login = _new_login(response, tokens, scopes, variant)
        _store_login(provider, session, login, explicit=caller.explicit_login)
        session.save()
        _warn_about_login(provider, response, scopes)
        return tokens["access" if provider.settings.use_access_token else "id"]

    browser = Browser(provider.settings)
    authorization = _begin_device_login(provider, scopes)
    if not authorization:
        return authcode.log_in(provider, scopes, browser, accept, caller)
    # Only now, so that an outage does not count as a login that went unanswered.
    caller.begin_login()
    return accept(device.finish(provider, authorization, browser, caller))


def _begin_device_login(provider: Provider, scopes: Sequence[str]) -> device.DeviceAuthorization | None:
    """None if the login is to use the authorization code flow."""
    settings = provider.settings
    if settings.grant == "device-code":
        return device.begin(provider, scopes)
    has_browser = settings.login.browser_command or has_display()
    if settings.grant != "auto" or has_browser or not provider.has(device.ENDPOINT):
        return None
    try:
        return device.begin(provider, scopes)
    except OAuthError as error:
        # That the provider has the device flow does not mean that this client may use it.
        console.debug(error.message)
        return None


def _verified_tokens(
    provider: Provider, session: SourceState, response: TokenResponse, nonce: str
) -> dict[str, IssuedCredential]:
    """Under `id` and `access`, whichever of them the response has."""
    tokens = {}
    if response.text("id_token"):
        tokens["id"] = id_credential(provider, session, response, response.text("id_token"), nonce=nonce)
    elif not provider.settings.use_access_token:
        raise Refused("the provider's answer to the login holds no ID token", _USE_ACCESS_TOKEN)
    if response.text("access_token") or provider.settings.use_access_token:
        tokens["access"] = access_credential(response, tokens["id"].subject if "id" in tokens else "")
    return tokens


def _new_login(
    response: TokenResponse, tokens: dict[str, IssuedCredential], scopes: Sequence[str], variant: str
) -> dict[str, Any]:
    claims = jwt_claims(response.text("id_token"))
    login = {
        "scopes": list(scopes),
        "sub": claims.get("sub"),
        "name": tokens["id"].subject if "id" in tokens else "",
        "claims": [claim for claim in _NAMING_CLAIMS if claim in claims],
    }
    if response.text("refresh_token"):
        login["refresh_token"] = response.text("refresh_token")
    else:
        spare = {kind: asdict(issued.received_now()) for kind, issued in tokens.items()}
        login["spare"] = spare | {"given": [variant]}
        login["access_token"] = response.text("access_token")
    return login


def _store_login(provider: Provider, session: SourceState, login: dict[str, Any], *, explicit: bool) -> None:
    """As the shared login, or as this stanza's separate one. Only `auth login` may change who the other stanzas are."""
    shared = session.state
    scope_key = _scope_key(provider)
    separate = shared.pop("separate", {})
    is_other_person = shared.get("sub") != login["sub"]
    serves_others = bool(shared.get("refresh_token")) and set(shared["scopes"]) != set(provider.settings.login_scopes)
    if is_other_person:
        keep_separate = scope_key in separate or (serves_others and shared["sub"] and not explicit)
    else:
        keep_separate = serves_others and shared.get("cannot_narrow", False)
    if is_other_person and keep_separate:
        console.note("someone else is logged in with this issuer and client; to keep the two apart, use --account NAME")

    replaced = [separate.pop(scope_key, {})]
    if keep_separate:
        separate[scope_key] = login
    else:
        replaced.append(dict(shared))
        # The earlier person's separate logins end with their shared one.
        for key in list(separate):
            if is_other_person and separate[key].get("sub") == shared.get("sub"):
                replaced.append(separate.pop(key))
        for name in set(shared) - {"jwks", "unrevoked", "cannot_narrow"}:
            del shared[name]
        shared.update(login)
    shared.pop("login_for_all_failed", None)
    if separate:
        shared["separate"] = separate

    session.person_changed = not login["sub"] or any(old.get("sub") != login["sub"] for old in replaced if old)
    for old in replaced:
        if old.get("refresh_token") not in (None, login.get("refresh_token")):
            shared.setdefault("unrevoked", []).append(old["refresh_token"])


def _warn_about_login(provider: Provider, response: TokenResponse, scopes: Sequence[str]) -> None:
    """Someone is watching a login, so this is the time to say what will go wrong later."""
    if not response.text("refresh_token"):
        remedy = "the scope offline_access" if "offline_access" not in scopes else "the parameter prompt=consent"
        console.note(f"the provider gave no refresh token, so each expiry means a login; it may want {remedy}")
    claims = jwt_claims(response.text("id_token"))
    for name in _NAMING_CLAIMS:
        if name in provider.settings.scopes and name not in claims and not provider.settings.use_access_token:
            console.warn(f"the ID token has no {name} claim, though that scope was asked for; the provider must add it")
    skew = _clock_skew_warning(response)
    if skew:
        console.warn(skew)


def _clock_skew_warning(response: TokenResponse) -> str:
    ahead = response.received - response.provider_time
    if abs(ahead) < _NOTABLE_SKEW:
        return ""
    direction = "ahead of" if ahead > 0 else "behind"
    return f"this machine's clock is {abs(ahead) / 60:.0f} minutes {direction} the provider's"
