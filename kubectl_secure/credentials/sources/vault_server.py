"""Find a Vault and a token for it as Vault's own command does, and call its API."""

import ipaddress
import os
import re
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from kubectl_secure.credentials.source import LoginNeeded
from kubectl_secure.errors import Refused, Unavailable, UsageError
from kubectl_secure.kubeconfig.kuberc import permitted_command

TOKEN_FILE = "~/.vault-token"
_HELPER_SETTING = re.compile(r'^[\s{]*"?token_helper"?\s*[=:]\s*"([^"]*)"', re.MULTILINE)
_HELPER_SECONDS = 60


def config_file() -> str:
    return os.environ.get("VAULT_CONFIG_PATH") or "~/.vault"


def token_helper() -> str:
    """The program with which Vault's own command keeps its token in place of the file. Empty when none is in use."""
    if os.environ.get("VAULT_TOKEN", "").strip() or os.path.isdir(os.path.expanduser(config_file())):
        return ""
    setting = _HELPER_SETTING.search(_read(config_file()))
    return setting[1] if setting else ""


def read_token(address: str | None) -> str:
    """Empty when there is none. `address` is the flag's value."""
    if token := os.environ.get("VAULT_TOKEN", "").strip():
        return token
    helper = token_helper()
    return _ask(helper, address) if helper else _read(TOKEN_FILE)


def _ask(helper: str, address: str | None) -> str:
    import subprocess

    command = [permitted_command(os.path.abspath(helper)), "get"]
    environment = dict(os.environ) | ({"VAULT_ADDR": address} if address else {})
    try:
        done = subprocess.run(command, input=b"", capture_output=True, env=environment, timeout=_HELPER_SECONDS)
    except OSError as error:
        raise UsageError(f"cannot run Vault's token helper {helper}: {error.strerror}") from error
    except subprocess.TimeoutExpired:
        raise Unavailable(f"Vault's token helper {helper} gave no answer in {_HELPER_SECONDS} s") from None
    if done.returncode:
        raise Unavailable(f"Vault's token helper {helper} failed with exit code {done.returncode}")
    return done.stdout.decode("ascii", "replace").strip()


def _read(path: str) -> str:
    try:
        with open(os.path.expanduser(path), encoding="utf-8", errors="replace") as file:
            return file.read(2**16).strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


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
            raise LoginNeeded(f"there is no Vault token in VAULT_TOKEN or {token_helper() or TOKEN_FILE}", log_in)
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
