"""Nomad's HTTP API, reached as the `nomad` program reaches it. Nothing here changes the server."""

import os
import re
import ssl
from base64 import b64encode
from pathlib import Path
from typing import Any

from kubectl_secure.credentials.https import HttpsClient, origin
from kubectl_secure.errors import Unavailable, UsageError


class NomadError(Unavailable):
    """An answer other than 200. Unless a caller knows what it means, there is no verdict."""

    def __init__(self, path: str, status: int, text: str) -> None:
        super().__init__(f"Nomad answered /v1/{path} with {status}: {text}")
        self.status = status
        self.text = text


class NomadClient(HttpsClient):
    def __init__(self) -> None:
        self.address = (os.environ.get("NOMAD_ADDR") or "http://127.0.0.1:4646").rstrip("/")
        try:
            origin(self.address)
        except Unavailable:
            raise UsageError("NOMAD_ADDR must be an http:// or https:// URL") from None
        self.region = os.environ.get("NOMAD_REGION", "")
        self.token = os.environ.get("NOMAD_TOKEN", "").strip()
        if not re.fullmatch("[!-~]*", self.token):
            raise UsageError("NOMAD_TOKEN holds a character that no token has")
        super().__init__(
            ca_files=_ca_files(),
            insecure=_skips_verification(),
            headers=_authentication_headers(self.token),
            server_name=os.environ.get("NOMAD_TLS_SERVER_NAME"),
        )
        _load_client_certificate(self.tls)

    def get(self, path: str) -> dict[str, Any]:
        return self._call("GET", path, {}, None)

    def find(self, path: str) -> dict[str, Any] | None:
        """None when there is no such object."""
        try:
            return self.get(path)
        except NomadError as error:
            if error.status != 404:
                raise
            return None

    def parse_job(self, source: str, variables: str) -> dict[str, Any]:
        # The job's namespace is not known yet. With `*`, the right to parse in any namespace is enough.
        return self._call("POST", "jobs/parse", {"namespace": "*"}, {"JobHCL": source, "Variables": variables})

    def _call(self, method: str, path: str, query: dict[str, str], body: Any) -> dict[str, Any]:
        # To Nomad, `global` means the region of the agent that is asked.
        if self.region not in ("", "global"):
            query = query | {"region": self.region}
        response = self.request(method, f"{self.address}/v1/{path}", params=query, json=body)
        if response.status_code != 200:
            text = response.text.replace(self.token, "[token]") if self.token else response.text
            raise NomadError(path, response.status_code, text.strip()[:1000])
        try:
            document = response.json()
        except ValueError:
            document = None
        if not isinstance(document, dict):
            raise Unavailable(f"{origin(self.address)} does not answer as Nomad does", "check NOMAD_ADDR")
        return document


def _authentication_headers(token: str) -> dict[str, str]:
    headers = {}
    if token:
        headers["X-Nomad-Token"] = token
    login = os.environ.get("NOMAD_HTTP_AUTH")
    if login:
        if ":" not in login:
            login += ":"
        headers["Authorization"] = "Basic " + b64encode(os.fsencode(login)).decode()
    return headers


def _ca_files() -> list[str]:
    file = os.environ.get("NOMAD_CACERT")
    if file:
        return [file]
    folder = os.environ.get("NOMAD_CAPATH")
    if not folder:
        return []
    files = [str(path) for path in sorted(Path(folder).rglob("*")) if path.is_file()]
    if not files:
        raise UsageError(f"NOMAD_CAPATH names {folder}, which holds no certificates")
    return files


def _skips_verification() -> bool:
    value = os.environ.get("NOMAD_SKIP_VERIFY", "").lower()
    if value not in ("", "0", "f", "false", "1", "t", "true"):
        raise UsageError("NOMAD_SKIP_VERIFY must be true or false")
    return value in ("1", "t", "true")


def _load_client_certificate(context: ssl.SSLContext) -> None:
    certificate = os.environ.get("NOMAD_CLIENT_CERT")
    key = os.environ.get("NOMAD_CLIENT_KEY")
    if certificate and key:
        try:
            context.load_cert_chain(certificate, key, password="")  # Without a password, OpenSSL would prompt.
        except OSError as error:
            raise UsageError(f"cannot load NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY: {error.strerror}") from None
    elif certificate or key:
        raise UsageError("set both NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY, or neither")
