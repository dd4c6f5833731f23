"""Post a form to the provider as the client (RFC 6749), and read its answer without ever repeating a secret."""

import hashlib
import math
import re
import secrets
import time
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote_plus

import requests

from kubectl_secure.credentials.https import json_object
from kubectl_secure.credentials.sources.oidc.discovery import Provider, one_line
from kubectl_secure.errors import Refused, Unavailable

_SECRET_FIELDS = ("code", "code_verifier", "device_code", "refresh_token", "subject_token", "actor_token", "token")
_HINTS = {
    "invalid_client": "check --oidc-client-id and the client's secret",
    "invalid_scope": "check --oidc-extra-scope",
    "unauthorized_client": "allow this grant for the client at the provider, or choose another --grant-type",
    "unsupported_grant_type": "choose another --grant-type",
}


class OAuthError(Refused):
    """The provider answered with an OAuth error."""

    def __init__(self, what: str, code: str, description: str) -> None:
        reason = one_line(f"{code}: {description}" if description else code)
        super().__init__(f"the provider refused {what}: {reason}")
        if code in _HINTS:
            self.hints.append(_HINTS[code])
        self.code = code
        self.description = description


@dataclass(frozen=True)
class Pkce:
    """Proof Key for Code Exchange (RFC 7636). It is always sent, since Entra supports it without saying so."""

    verifier: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)

    def challenge_fields(self) -> dict[str, str]:
        """For the request that begins a login."""
        challenge = urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).rstrip(b"=").decode()
        return {"code_challenge": challenge, "code_challenge_method": "S256"}

    def verifier_fields(self) -> dict[str, str]:
        """For the request that redeems it."""
        return {"code_verifier": self.verifier}


@dataclass(frozen=True)
class _ClientAuthentication:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    fields: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class TokenResponse:
    fields: Mapping[str, Any] = field(repr=False)
    # The same moment by our clock and by the provider's. The two can be hours apart, as in WSL after sleep.
    received: float
    provider_time: float

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        return value if isinstance(value, str) else ""

    def seconds(self, name: str) -> float | None:
        """Entra sends numbers as strings."""
        value = self.fields.get(name)
        if not isinstance(value, str | int | float):
            return None
        try:
            seconds = float(value)
        except (ValueError, OverflowError):
            return None
        return seconds if 0 < seconds < math.inf else None


def request_tokens(provider: Provider, what: str, form: Mapping[str, str]) -> TokenResponse:
    return post(provider, "token_endpoint", what, form)


def revoke(provider: Provider, token: str, kind: str) -> bool:
    """RFC 7009."""
    if not provider.has("revocation_endpoint"):
        return False
    try:
        post(provider, "revocation_endpoint", "the revocation", {"token": token, "token_type_hint": kind})
    except OAuthError as error:
        if error.code == "unsupported_token_type":
            return False
        raise
    return True


def post(provider: Provider, endpoint: str, what: str, form: Mapping[str, str]) -> TokenResponse:
    """`what` names the request in messages. Fields with no value are left out."""
    settings = provider.settings
    url = provider.endpoint(endpoint)
    sent_secrets = [settings.client_secret.value]
    sent_secrets += [form.get(name, "") for name in _SECRET_FIELDS]
    sent_secrets += settings.connection.headers.get("Authorization", "").split()[1:]
    fields = {name: value for name, value in form.items() if value} | {"client_id": settings.client_id}
    for authentication in _client_authentications(provider):
        sent_secrets += [value.removeprefix("Basic ") for value in authentication.headers.values()]
        response = provider.web.request(
            "POST",
            url,
            data=fields | authentication.fields,
            headers={"Accept": "application/json"} | authentication.headers,
            allow_redirects=False,  # A redirect would carry the form to wherever it pointed.
        )
        body = json_object(response)
        if response.status_code != 401 and body.get("error") != "invalid_client":
            break

    status = response.status_code
    if status in (200, 204) and not body.get("error"):
        return TokenResponse(body, time.time(), _provider_time(response))
    code = _hide(sent_secrets, str(body.get("error") or ""))
    description = _hide(sent_secrets, str(body.get("error_description") or ""))
    if code and status < 500 and status != 429:
        raise OAuthError(what, code, description)
    reason = ": ".join(part for part in (f"HTTP {status}", code, description) if part)
    raise Unavailable(f"the provider failed to answer {what}: {one_line(reason)}")


def _client_authentications(provider: Provider) -> list[_ClientAuthentication]:
    """In the order to try. A provider lists both methods even where a client may use only one."""
    client = provider.settings.client_id
    secret = provider.settings.client_secret.value
    if not secret:
        return [_ClientAuthentication()]
    basic = b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()  # Section 2.3.1.
    in_header = _ClientAuthentication(headers={"Authorization": f"Basic {basic}"})
    in_body = _ClientAuthentication(fields={"client_secret": secret})
    supported = provider.metadata.get("token_endpoint_auth_methods_supported")
    if isinstance(supported, list) and "client_secret_basic" not in supported:
        return [in_body, in_header]
    return [in_header, in_body]


def _hide(sent_secrets: Iterable[str], text: str) -> str:
    """Some providers quote the token that they refuse."""
    forms = {form for secret in sent_secrets if secret for form in (secret, quote_plus(secret))}
    for form in sorted(forms, key=len, reverse=True):
        # A very short one is hidden only as a word of its own, or it would be found inside error codes.
        pattern = re.escape(form) if len(form) >= 8 else rf"(?<!\w){re.escape(form)}(?!\w)"
        text = re.sub(pattern, "[hidden]", text)
    return text


def _provider_time(response: requests.Response) -> float:
    try:
        # The header is rounded down, so this is the latest that it can be there.
        return parsedate_to_datetime(response.headers.get("Date", "")).timestamp() + 1
    except (ValueError, OverflowError):
        return time.time()
