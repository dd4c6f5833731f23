"""A person's session: refresh it while that works, and log in when it does not.

Its state is `refresh_token`, the `scopes` that were asked for, and the `sub`, `name` and `claims` of the login. Where
there is no refresh token, `spare` keeps the login's tokens for the other clusters.
"""

import time
from collections.abc import Sequence

from kubectl_secure.cluster.expiry import jwt_claims
from kubectl_secure.console import console
from kubectl_secure.credentials.source import Caller, Issued, Session
from kubectl_secure.credentials.sources.oidc import authcode, device
from kubectl_secure.credentials.sources.oidc.browser import Browser, has_display
from kubectl_secure.credentials.sources.oidc.discovery import Provider
from kubectl_secure.credentials.sources.oidc.refresh import refresh
from kubectl_secure.credentials.sources.oidc.token_endpoint import Answer, Denied
from kubectl_secure.credentials.sources.oidc.verification import BadToken, access_credential, id_credential
from kubectl_secure.errors import Refused

_USE_ACCESS_TOKEN = "if the cluster accepts the provider's access tokens, add --oidc-use-access-token"
# The claims that RBAC usually rests on. Each is asked for by the scope of the same name.
_NAMING_CLAIMS = ("email", "groups")
_NOTABLE_SKEW = 300


def obtain(provider: Provider, session: Session, caller: Caller, variant: str) -> Issued:
    held = session.state.get("scopes", [])
    wanted = list(dict.fromkeys(["openid", *held, *provider.settings.scopes]))
    if not caller.explicit_login and set(wanted) == set(held):
        if session.state.get("refresh_token"):
            issued = _refreshed(provider, session, caller)
        else:
            issued = _spare(provider, session, variant)
        if issued:
            return issued
    return _logged_in(provider, session, caller, wanted, variant)


def _refreshed(provider: Provider, session: Session, caller: Caller) -> Issued | None:
    answer = refresh(provider, session)
    if not answer:
        return None
    if provider.settings.use_access_token:
        return access_credential(answer, session.state["name"])
    if not answer.text("id_token"):
        console.note(f"the provider's refresh gave no ID token, so a new login is needed; {_USE_ACCESS_TOKEN}")
        return None
    issued = id_credential(provider, session, answer, answer.text("id_token"))
    claims = jwt_claims(issued.token)
    if session.state["sub"] not in (None, claims["sub"]):  # OpenID Connect Core, 12.2.
        raise BadToken("it names someone other than the person who logged in")
    session.state["sub"] = claims["sub"]
    say = console.warn if caller.interactive else console.debug
    for name in session.state["claims"]:
        if name not in claims:
            say(f"the refreshed ID token has lost its {name} claim; to get it back: kubectl secure auth login")
    if skew := _skew(answer):
        say(skew)
    return issued


def _spare(provider: Provider, session: Session, variant: str) -> Issued | None:
    """A variant that comes back for more has had this token, and it was rejected or is near its end."""
    spare = session.state.get("spare", {})
    fields = spare.get("access" if provider.settings.use_access_token else "id")
    if not fields or variant in spare["given"] or time.time() >= fields["renew_at"]:
        return None
    spare["given"].append(variant)
    return Issued(**fields)


def _logged_in(provider: Provider, session: Session, caller: Caller, scopes: Sequence[str], variant: str) -> Issued:
    def accept(answer: Answer, nonce: str = "") -> Issued:
        """Nothing of a login is kept until it is verified, or a refresh would get round the check of its nonce."""
        tokens, token = {}, answer.text("id_token")
        if token:
            tokens["id"] = id_credential(provider, session, answer, token, nonce=nonce)
        elif not provider.settings.use_access_token:
            raise Refused("the provider's answer to the login holds no ID token", _USE_ACCESS_TOKEN)
        name, claims = tokens["id"].subject if token else "", jwt_claims(token)
        if answer.text("access_token") or provider.settings.use_access_token:
            tokens["access"] = access_credential(answer, name)

        for key in set(session.state) - {"jwks"}:
            del session.state[key]
        naming = [claim for claim in _NAMING_CLAIMS if claim in claims]
        session.state.update(scopes=list(scopes), sub=claims.get("sub"), name=name, claims=naming)
        if answer.text("refresh_token"):
            session.state["refresh_token"] = answer.text("refresh_token")
        else:
            spare = {kind: vars(issued) for kind, issued in tokens.items()}
            session.state.update(spare=spare | {"given": [variant]}, access_token=answer.text("access_token"))
        session.save()
        _remark(provider, answer, scopes)
        return tokens["access" if provider.settings.use_access_token else "id"]

    settings = provider.settings
    browser = Browser(settings)
    elsewhere = not (settings.login.browser_command or has_display())
    if settings.grant == "device-code" or (settings.grant == "auto" and elsewhere and provider.has(device.ENDPOINT)):
        try:
            pending = device.begin(provider, scopes)
        except Denied as denial:
            # That the provider has the device flow does not mean that this client may use it.
            if settings.grant != "auto":
                raise
            console.debug(denial.message)
        else:
            # Only now, so that an outage does not count as a login that went unanswered.
            caller.begin_login()
            return accept(device.finish(provider, pending, browser))
    return authcode.log_in(provider, scopes, browser, accept, caller)


def _remark(provider: Provider, answer: Answer, scopes: Sequence[str]) -> None:
    """Someone is watching a login, so this is the time to say what will puzzle them later."""
    if not answer.text("refresh_token"):
        remedy = "the scope offline_access" if "offline_access" not in scopes else "the parameter prompt=consent"
        console.note(f"the provider gave no refresh token, so each expiry means a login; it may want {remedy}")
    claims = jwt_claims(answer.text("id_token"))
    for name in _NAMING_CLAIMS:
        if name in scopes and name not in claims and not provider.settings.use_access_token:
            console.warn(f"the ID token has no {name} claim, though that scope was asked for; the provider must add it")
    if skew := _skew(answer):
        console.warn(skew)


def _skew(answer: Answer) -> str:
    ahead = answer.received - answer.provider_time
    if abs(ahead) < _NOTABLE_SKEW:
        return ""
    return (
        f"this machine's clock is {abs(ahead) / 60:.0f} minutes {'ahead of' if ahead > 0 else 'behind'} the provider's"
    )
