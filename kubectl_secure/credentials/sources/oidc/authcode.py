"""The authorization code flow. The code comes back to a port on loopback (RFC 8252), or is pasted."""

import os
import secrets
import select
import time
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import quote, urlencode

from kubectl_secure.credentials.sources.base import LOG_IN, Caller, IssuedCredential, LoginNeeded
from kubectl_secure.credentials.sources.oidc.browser import Browser, has_display
from kubectl_secure.credentials.sources.oidc.discovery import Provider, one_line
from kubectl_secure.credentials.sources.oidc.loopback import Loopback, reply_to
from kubectl_secure.credentials.sources.oidc.token_endpoint import OAuthError, Pkce, TokenResponse, request_tokens
from kubectl_secure.errors import Failure, Refused
from kubectl_secure.terminal.console import console

# It verifies the provider's response against the nonce, and stores the login.
AcceptLogin = Callable[[TokenResponse, str], IssuedCredential]

_POLL_SECONDS = 0.05


def log_in(
    provider: Provider, scopes: Sequence[str], browser: Browser, accept: AcceptLogin, caller: Caller
) -> IssuedCredential:
    settings = provider.settings
    state = secrets.token_urlsafe(24)
    if settings.grant == "authcode-keyboard":
        if not caller.interactive:
            raise LoginNeeded("--grant-type=authcode-keyboard needs a terminal to read the code from", LOG_IN)
        _, port = settings.login.addresses[0]
        request = _AuthorizationRequest(provider, scopes, state, settings.redirect_url(port), accept)
        caller.begin_login()
        request.show(browser, "then paste the code here, or the address that the browser ends on")
        return request.wait(None, caller, keyboard=True)

    with Loopback(settings.login, state) as loopback:
        request = _AuthorizationRequest(provider, scopes, state, settings.redirect_url(loopback.port), accept)
        caller.begin_login()
        # With a browser at hand, what is typed ahead is left for the command that it was meant for.
        keyboard = caller.interactive and not has_display()
        paste = "if the browser is on another machine, paste here the address that it ends on"
        request.show(browser, paste if keyboard else "")
        return request.wait(loopback, caller, keyboard=keyboard)


class _AuthorizationRequest:
    def __init__(
        self, provider: Provider, scopes: Sequence[str], state: str, redirect: str, accept: AcceptLogin
    ) -> None:
        self._provider = provider
        self._state = state
        self._redirect = redirect
        self._accept = accept
        self._nonce = secrets.token_urlsafe(24)
        self._pkce = Pkce()
        query = {
            "access_type": "offline",  # Google's way to ask for a refresh token.
            **provider.settings.extra_params,
            "response_type": "code",
            "client_id": provider.settings.client_id,
            "redirect_uri": redirect,
            "scope": " ".join(scopes),
            "state": state,
            "nonce": self._nonce,
            **self._pkce.challenge_fields(),
        }
        endpoint = provider.endpoint("authorization_endpoint")
        self._url = endpoint + ("&" if "?" in endpoint else "?") + urlencode(query, quote_via=quote)

    def show(self, browser: Browser, instruction: str) -> None:
        console.note(f"to log in, open {self._url}")
        if instruction:
            console.note(instruction)
        browser.open(self._url)

    def wait(self, loopback: Loopback | None, caller: Caller, *, keyboard: bool) -> IssuedCredential:
        timeout = self._provider.settings.login.timeout
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            caller.check_login()
            reply = loopback.next_reply(_POLL_SECONDS) if loopback else None
            if loopback and reply:
                return self._redeem_and_show_outcome(loopback, reply)
            if keyboard and select.select([0], [], [], _POLL_SECONDS)[0]:
                line = _read_line()
                if line is None and not loopback:
                    raise LoginNeeded("the input ended before a code was given", LOG_IN)
                keyboard = line is not None
                reply = self._pasted(line, bare_code=not loopback) if line else None
                if reply:
                    return self._redeem(reply)
        raise LoginNeeded(f"the login was not completed within {timeout:g} s", LOG_IN)

    def _pasted(self, line: str, *, bare_code: bool) -> Mapping[str, str] | None:
        if bare_code and "?" not in line:
            # It comes with no state or issuer to check. PKCE and the nonce still tie it to this login.
            return {"code": line, "iss": self._provider.settings.issuer}
        reply = reply_to(self._state, line)
        if not reply:
            console.warn("that is not the address that this login ends on")
        return reply

    def _redeem_and_show_outcome(self, loopback: Loopback, reply: Mapping[str, str]) -> IssuedCredential:
        try:
            issued = self._redeem(reply)
        except Failure as failure:
            loopback.failed(failure.message)
            raise
        loopback.succeeded(issued.subject)
        return issued

    def _redeem(self, reply: Mapping[str, str]) -> IssuedCredential:
        if "error" in reply:
            raise OAuthError("the login", reply["error"], reply.get("error_description", ""))
        issuer = self._provider.settings.issuer
        # RFC 9207: a provider that says that it names itself must do so.
        must_name_issuer = self._provider.metadata.get("authorization_response_iss_parameter_supported") is True
        if (must_name_issuer or "iss" in reply) and reply.get("iss") != issuer:
            raise Refused(f"the login was answered by {one_line(reply.get('iss', 'no named issuer'))}, not {issuer}")
        form = {"grant_type": "authorization_code", "code": reply["code"], "redirect_uri": self._redirect}
        response = request_tokens(self._provider, "the login's code", form | self._pkce.verifier_fields())
        return self._accept(response, self._nonce)


def _read_line() -> str | None:
    """None at the end of input, which for a background job is at once."""
    try:
        data = os.read(0, 2**16)
    except OSError:
        return None
    return data.decode(errors="replace").strip() if data else None
