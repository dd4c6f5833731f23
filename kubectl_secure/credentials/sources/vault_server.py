"""Find a Vault and a token for it as Vault's own command does, and call its API."""

import ipaddress
import os
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from kubectl_secure.credentials.source import LoginNeeded
from kubectl_secure.errors import Refused, Unavailable, UsageError

TOKEN_FILE = "~/.vault-token"


def read_token() -> str:
    """Empty when there is none."""
    if token := os.environ.get("VAULT_TOKEN", "").strip():
        return token
    try:
        with open(os.path.expanduser(TOKEN_FILE), encoding="ascii", errors="replace") as file:
            return file.read(2**16).strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UsageError(f"cannot read {TOKEN_FILE}: {error.strerror}") from error


@dataclass(frozen=True)
class Server:
    """It holds no secret, and is kept with a lease so that the lease can be revoked from another environment."""

    address: str
    namespace: str
    ca_files: list[str]
    ca_data: list[str]
    insecure: bool

    @classmethod
    def locate(cls, address: str | None, namespace: str | None, ca_file: str | None) -> "Server":
        """Each argument is a flag, and wins over its variable."""
        variable = os.environ.get
        files, data = [], []
        if ca_file := ca_file or variable("VAULT_CACERT"):
            files = [os.path.abspath(os.path.expanduser(ca_file))]
        elif pem := variable("VAULT_CACERT_BYTES"):
            data = [b64encode(os.fsencode(pem)).decode()]
        elif folder := variable("VAULT_CAPATH"):
            files = sorted(str(path) for path in Path(folder).absolute().rglob("*") if path.is_file())
            if not files:
                raise UsageError(f"VAULT_CAPATH {folder} holds no file")
        insecure = variable("VAULT_SKIP_VERIFY", "").lower() in ("1", "t", "true")
        namespace = (namespace or variable("VAULT_NAMESPACE") or "").strip("/")
        return cls(_checked(address or variable("VAULT_ADDR") or ""), namespace, files, data, insecure)

    def call(self, method: str, path: str, token: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        from kubectl_secure.credentials.https import Web

        log_in = f"log in with: vault login -address={self.address}"
        if not token:
            raise LoginNeeded(f"there is no Vault token in VAULT_TOKEN or {TOKEN_FILE}", log_in)
        # Vault Agent and Vault Proxy can be set to refuse a request without X-Vault-Request.
        headers = {"X-Vault-Token": token, "X-Vault-Request": "true"}
        if self.namespace:
            headers["X-Vault-Namespace"] = self.namespace
        proxy = os.environ.get("VAULT_PROXY_ADDR") or os.environ.get("VAULT_HTTP_PROXY")
        web = Web(self.ca_files, self.ca_data, self.insecure, proxy, headers)
        response = web.request(method, f"{self.address}/v1/{quote(path)}", json=body)
        answer: dict[str, Any] = {}
        with suppress(ValueError, TypeError, RecursionError):
            answer = dict(response.json())
        if response.status_code in (200, 204):
            return answer
        errors = answer.get("errors")
        said = " ".join(" ".join(map(str, errors)).split()) if isinstance(errors, list) else ""
        said = said.replace(token, "[token]")[:400] or "no reason was given"
        problem = f"Vault at {self.address} answered HTTP {response.status_code} to {path}: {said}"
        if response.status_code in (401, 403):
            raise Refused(problem, log_in, f"the token's policy needs `update` on {path}")
        raise (UsageError if response.status_code in (400, 404) else Unavailable)(problem)


def _checked(address: str) -> str:
    if not address:
        raise UsageError("Vault's address is not known", "set VAULT_ADDR, or give --address")
    with suppress(ValueError):
        url = urlsplit(address)
        if url.hostname and url.port != 0 and not (url.username or url.password or url.query or url.fragment):
            if url.scheme == "https":
                return address.rstrip("/")
            if url.scheme == "http" and (url.hostname == "localhost" or ipaddress.ip_address(url.hostname).is_loopback):
                return address.rstrip("/")
    raise UsageError("Vault's address must be like https://vault.example.com:8200; plain http is only for loopback")
