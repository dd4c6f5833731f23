"""Ask the issuer where its endpoints are (OpenID Connect Discovery 1.0)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kubectl_secure.credentials.https import HttpsClient, json_object
from kubectl_secure.credentials.sources.oidc.settings import OidcSettings
from kubectl_secure.errors import Unavailable, UsageError

_LONGEST_QUOTE = 300


@dataclass(frozen=True)
class Provider:
    settings: OidcSettings
    web: HttpsClient
    metadata: Mapping[str, Any]

    def has(self, endpoint: str) -> bool:
        return bool(self.metadata.get(endpoint))

    def endpoint(self, name: str) -> str:
        if not self.has(name):
            raise UsageError(f"{self.settings.issuer} has no {name}", "check --oidc-issuer-url and --grant-type")
        return https_url(self.metadata[name], name)

    def keys(self) -> list[Any]:
        keys = _fetch(self.web, self.endpoint("jwks_uri"), "signing keys").get("keys")
        return keys if isinstance(keys, list) else []


def discover(settings: OidcSettings) -> Provider:
    connection = settings.connection
    web = HttpsClient(
        connection.ca_files, connection.ca_data, connection.insecure, connection.proxy_url, connection.headers
    )
    metadata = _fetch(web, settings.issuer.rstrip("/") + "/.well-known/openid-configuration", "OpenID configuration")
    # Section 4.3. The API server compares them exactly too, so a trailing slash counts.
    if metadata.get("issuer") != settings.issuer:
        raise UsageError(
            f"the provider at {settings.issuer} calls itself {one_line(metadata.get('issuer') or 'nothing')}",
            "--oidc-issuer-url must be exactly the provider's name for itself",
        )
    return Provider(settings, web, metadata)


def https_url(value: object, name: str) -> str:
    """Secrets are sent to these and a browser is started on them, so no other scheme will do."""
    if not isinstance(value, str) or not re.fullmatch(r"https://[!-~]+", value):
        raise Unavailable(f"the provider's {name} is not an https URL: {one_line(value)}")
    return value


def one_line(text: object) -> str:
    line = " ".join(str(text).split())
    return line if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + "..."


def _fetch(web: HttpsClient, url: str, what: str) -> dict[str, Any]:
    response = web.request("GET", url)
    body = json_object(response)
    if response.status_code == 200 and body:
        return body
    answer = "no JSON object" if response.status_code == 200 else f"HTTP {response.status_code}"
    hints = ["check --oidc-issuer-url"] if response.status_code < 500 else []
    raise Unavailable(f"cannot get the provider's {what}: {url} answered with {answer}", *hints)
