"""The device flow (RFC 8628): the person logs in on any machine, while we poll."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubectl_secure.credentials.attempts import LOG_IN
from kubectl_secure.credentials.source import Caller, LoginNeeded
from kubectl_secure.credentials.sources.oidc.browser import Browser
from kubectl_secure.credentials.sources.oidc.discovery import Provider, https_url, one_line
from kubectl_secure.credentials.sources.oidc.pkce import new_proof
from kubectl_secure.credentials.sources.oidc.token_endpoint import Answer, Denied, post, request_tokens
from kubectl_secure.errors import Unavailable
from kubectl_secure.terminal.console import console

ENDPOINT = "device_authorization_endpoint"
# Both are set by the RFC, in sections 3.2 and 3.5.
_INTERVAL = 5.0
_SLOW_DOWN = 5.0


@dataclass(frozen=True)
class Pending:
    offer: Answer
    form: dict[str, str] = field(repr=False)


def begin(provider: Provider, scopes: Sequence[str]) -> Pending:
    challenge, proof = new_proof()  # Keycloak can demand it here too.
    form = {**provider.settings.extra_params, "scope": " ".join(scopes), **challenge}
    offer = post(provider, ENDPOINT, "a device login", form)
    if not (offer.text("device_code") and offer.text("user_code")):
        raise Unavailable("the provider's answer to a device login holds no code")
    grant = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "device_code": offer.text("device_code")}
    return Pending(offer, grant | proof)


def finish(provider: Provider, pending: Pending, browser: Browser, caller: Caller) -> Answer:
    offer = pending.offer
    spellings = ("verification_uri_complete", "verification_uri", "verification_url")  # The last is Google's.
    url = https_url(next(filter(None, map(offer.text, spellings)), None), "verification_uri")
    console.note(f"to log in, confirm the code {one_line(offer.text('user_code'))} at {url}")
    browser.open(url)

    timeout = provider.settings.login.timeout
    patience = min(timeout, offer.seconds("expires_in") or timeout)
    deadline, interval = time.monotonic() + patience, offer.seconds("interval") or _INTERVAL
    outage: Unavailable | None = None
    while (left := deadline - time.monotonic()) > 0:
        caller.check_login()
        time.sleep(min(interval, left))
        try:
            return request_tokens(provider, "the login", pending.form)
        except Unavailable as failure:
            outage, interval = failure, interval * 2
        except Denied as denial:
            outage = None
            if denial.code == "expired_token":
                raise LoginNeeded("the device code expired before the login was completed", LOG_IN) from None
            if denial.code not in ("authorization_pending", "slow_down"):
                raise
            interval += _SLOW_DOWN if denial.code == "slow_down" else 0
    raise outage or LoginNeeded(f"the login was not completed within {patience:g} s", LOG_IN)
