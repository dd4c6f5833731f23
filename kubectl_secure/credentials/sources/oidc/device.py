"""The device flow (RFC 8628): the person logs in on any machine, while we poll."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubectl_secure.credentials.sources.base import LOG_IN, Caller, LoginNeeded
from kubectl_secure.credentials.sources.oidc.browser import Browser
from kubectl_secure.credentials.sources.oidc.discovery import Provider, https_url, one_line
from kubectl_secure.credentials.sources.oidc.token_endpoint import OAuthError, Pkce, TokenResponse, post, request_tokens
from kubectl_secure.errors import Unavailable
from kubectl_secure.terminal.console import console

ENDPOINT = "device_authorization_endpoint"
# Both are set by the RFC, in sections 3.2 and 3.5.
_INTERVAL = 5.0
_SLOW_DOWN = 5.0


@dataclass(frozen=True)
class DeviceAuthorization:
    response: TokenResponse
    # What to send to the token endpoint until the person has logged in.
    poll_form: dict[str, str] = field(repr=False)


def begin(provider: Provider, scopes: Sequence[str]) -> DeviceAuthorization:
    pkce = Pkce()  # Keycloak can demand it here too.
    form = {**provider.settings.extra_params, "scope": " ".join(scopes), **pkce.challenge_fields()}
    response = post(provider, ENDPOINT, "a device login", form)
    if not (response.text("device_code") and response.text("user_code")):
        raise Unavailable("the provider's answer to a device login holds no code")
    grant = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "device_code": response.text("device_code")}
    return DeviceAuthorization(response, grant | pkce.verifier_fields())


def finish(provider: Provider, authorization: DeviceAuthorization, browser: Browser, caller: Caller) -> TokenResponse:
    response = authorization.response
    # The last name is Google's.
    address = (
        response.text("verification_uri_complete")
        or response.text("verification_uri")
        or response.text("verification_url")
    )
    url = https_url(address or None, "verification_uri")
    console.note(f"to log in, confirm the code {one_line(response.text('user_code'))} at {url}")
    browser.open(url)

    timeout: float = provider.settings.login.timeout
    timeout = min(timeout, response.seconds("expires_in") or timeout)
    deadline = time.monotonic() + timeout
    interval = response.seconds("interval") or _INTERVAL
    outage: Unavailable | None = None
    while (left := deadline - time.monotonic()) > 0:
        caller.check_login()
        time.sleep(min(interval, left))
        try:
            return request_tokens(provider, "the login", authorization.poll_form)
        except Unavailable as failure:
            outage = failure
            interval *= 2
        except OAuthError as error:
            outage = None
            if error.code == "expired_token":
                raise LoginNeeded("the device code expired before the login was completed", LOG_IN) from None
            if error.code not in ("authorization_pending", "slow_down"):
                raise
            if error.code == "slow_down":
                interval += _SLOW_DOWN
    raise outage or LoginNeeded(f"the login was not completed within {timeout:g} s", LOG_IN)
