"""Post a form to the provider as the client (RFC 6749), and read its answer without ever repeating a secret."""

import math
import re
import time
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote_plus

import requests

from kubectl_secure.credentials.sources.oidc.discovery import Provider, json_object, one_line
from kubectl_secure.errors import Refused, Unavailable

_SECRET_FIELDS = ("code", "code_verifier", "device_code", "refresh_token", "subject_token", "actor_token", "token")
_HINTS = {
    "invalid_client": "check --oidc-client-id and the client's secret",
    "invalid_scope": "check --oidc-extra-scope",
    "unauthorized_client": "allow this grant for the client at the provider, or choose another --grant-type",
    "unsupported_grant_type": "choose another --grant-type",
}


class Denied(Refused):
    """The provider answered with an OAuth error."""

    def __init__(self, what: str, code: str, description: str) -> None:
        said = one_line(f"{code}: {description}" if description else code)
        super().__init__(f"the provider refused {what}: {said}", *filter(None, [_HINTS.get(code)]))
        self.code, self.description = code, description


@dataclass(frozen=True)
class Answer:
    fields: Mapping[str, Any] = field(repr=False)
    # The same moment by our clock and by the provider's. The two can be hours apart, as in WSL after sleep.
    received: float
    provider_time: float

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        return value if isinstance(value, str) else ""

    def seconds(self, name: str) -> float | None:
        """Entra sends numbers as strings."""
        try:
            value = float(self.fields[name])
        except (LookupError, TypeError, ValueError, OverflowError):
            return None
        return value if 0 < value < math.inf else None


def request_tokens(provider: Provider, what: str, form: Mapping[str, str]) -> Answer:
    return post(provider, "token_endpoint", what, form)


def revoke(provider: Provider, token: str, kind: str) -> bool:
    """RFC 7009."""
    if not provider.has("revocation_endpoint"):
        return False
    try:
        post(provider, "revocation_endpoint", "the revocation", {"token": token, "token_type_hint": kind})
    except Denied as denial:
        if denial.code == "unsupported_token_type":
            return False
        raise
    return True


def post(provider: Provider, endpoint: str, what: str, form: Mapping[str, str]) -> Answer:
    settings, url = provider.settings, provider.endpoint(endpoint)
    secrets = [settings.client_secret.value, *(form.get(name, "") for name in _SECRET_FIELDS)]
    secrets += settings.connection.headers.get("Authorization", "").split()[1:]
    fields = {name: value for name, value in form.items() if value} | {"client_id": settings.client_id}
    for in_header, in_body in _client_proofs(provider):
        secrets += (value.removeprefix("Basic ") for value in in_header.values())
        headers = {"Accept": "application/json"} | in_header
        # A redirect would carry the form to wherever it pointed.
        response = provider.web.request("POST", url, data=fields | in_body, headers=headers, allow_redirects=False)
        body = json_object(response)
        if response.status_code != 401 and body.get("error") != "invalid_client":
            break
    status, error = response.status_code, body.get("error")
    if status in (200, 204) and not error:
        return Answer(body, time.time(), _date(response))
    code, description = (_without(secrets, str(part or "")) for part in (error, body.get("error_description")))
    if error and status < 500 and status != 429:
        raise Denied(what, code, description)
    said = one_line(": ".join(filter(None, (f"HTTP {status}", code, description))))
    raise Unavailable(f"the provider failed to answer {what}: {said}")


def _client_proofs(provider: Provider) -> list[tuple[dict[str, str], dict[str, str]]]:
    """Headers and fields, in the order to try. A provider lists both ways even where a client may use only one."""
    client, secret = provider.settings.client_id, provider.settings.client_secret.value
    if not secret:
        return [({}, {})]
    basic = b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()  # Section 2.3.1.
    proofs = [({"Authorization": f"Basic {basic}"}, {}), ({}, {"client_secret": secret})]
    listed = provider.metadata.get("token_endpoint_auth_methods_supported")
    return proofs[::-1] if isinstance(listed, list) and "client_secret_basic" not in listed else proofs


def _without(secrets: Iterable[str], text: str) -> str:
    """Some providers quote the token that they refuse."""
    forms = {form for secret in secrets if secret for form in (secret, quote_plus(secret))}
    for form in sorted(forms, key=len, reverse=True):
        # A very short one is hidden only as a word of its own, or it would be found inside error codes.
        text = re.sub(re.escape(form) if len(form) >= 8 else rf"(?<!\w){re.escape(form)}(?!\w)", "[hidden]", text)
    return text


def _date(response: requests.Response) -> float:
    try:
        # The header is rounded down, so this is the latest that it can be there.
        return parsedate_to_datetime(response.headers["Date"]).timestamp() + 1
    except (LookupError, ValueError, OverflowError):
        return time.time()
