"""Nomad's HTTP API, reached as the `nomad` program reaches it. Nothing here changes the server."""

import os
import re
import ssl
from base64 import b64encode
from pathlib import Path
from typing import Any

from kubectl_secure.credentials.https import Web, origin
from kubectl_secure.errors import Unavailable, UsageError


class Rejection(Unavailable):
    """An answer other than 200. Unless a caller knows what it means, there is no verdict."""

    def __init__(self, path: str, status: int, text: str) -> None:
        super().__init__(f"Nomad answered /v1/{path} with {status}: {text}")
        self.status, self.text = status, text


class Api(Web):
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
        headers = {"X-Nomad-Token": self.token} if self.token else {}
        if login := os.environ.get("NOMAD_HTTP_AUTH"):
            headers["Authorization"] = (
                "Basic " + b64encode(os.fsencode(login if ":" in login else f"{login}:")).decode()
            )
        super().__init__(
            ca_files=_authorities(),
            insecure=_skips_verification(),
            headers=headers,
            server_name=os.environ.get("NOMAD_TLS_SERVER_NAME"),
        )
        _load_client_certificate(self.tls)

    def get(self, path: str) -> dict[str, Any]:
        return self._call("GET", path, {}, None)

    def parse(self, source: str, variables: str) -> dict[str, Any]:
        # The job's namespace is not known yet. With `*`, the right to parse in any namespace is enough.
        return self._call("POST", "jobs/parse", {"namespace": "*"}, {"JobHCL": source, "Variables": variables})

    def _call(self, method: str, path: str, query: dict[str, str], body: Any) -> dict[str, Any]:
        # To Nomad, `global` means the region of the agent that is asked.
        region = {} if self.region in ("", "global") else {"region": self.region}
        response = self.request(method, f"{self.address}/v1/{path}", params=query | region, json=body)
        if response.status_code != 200:
            text = response.text.replace(self.token, "[token]") if self.token else response.text
            raise Rejection(path, response.status_code, text.strip()[:1000])
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise Unavailable(f"{origin(self.address)} does not answer as Nomad does", "check NOMAD_ADDR")
        return answer


def _authorities() -> list[str]:
    if file := os.environ.get("NOMAD_CACERT"):
        return [file]
    if not (folder := os.environ.get("NOMAD_CAPATH")):
        return []
    if not (files := [str(path) for path in sorted(Path(folder).rglob("*")) if path.is_file()]):
        raise UsageError(f"NOMAD_CAPATH names {folder}, which holds no certificates")
    return files


def _skips_verification() -> bool:
    value = os.environ.get("NOMAD_SKIP_VERIFY", "").lower()
    if value not in ("", "0", "f", "false", "1", "t", "true"):
        raise UsageError("NOMAD_SKIP_VERIFY must be true or false")
    return value in ("1", "t", "true")


def _load_client_certificate(context: ssl.SSLContext) -> None:
    certificate, key = os.environ.get("NOMAD_CLIENT_CERT"), os.environ.get("NOMAD_CLIENT_KEY")
    if certificate and key:
        try:
            context.load_cert_chain(certificate, key, password="")  # Without a password, OpenSSL would prompt.
        except OSError as error:
            raise UsageError(f"cannot load NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY: {error.strerror}") from None
    elif certificate or key:
        raise UsageError("set both NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY, or neither")
