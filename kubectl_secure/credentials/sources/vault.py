"""A token from Vault's Kubernetes secrets engine. The server and the login are found as Vault's own command does.

Each request may create a service account and its bindings, which last as long as its lease. The session's state has
`leases`, with the end of each, and the `server` and the digest of the `token` that took them.
"""

import ipaddress
import os
import re
import time
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.fast_path import digest
from kubectl_secure.credentials.sources.base import Caller, IssuedCredential, LoginNeeded, Source, SourceState, State
from kubectl_secure.credentials.sources.flags import parse_lifetime
from kubectl_secure.errors import Failure, Refused, Unavailable, UsageError
from kubectl_secure.kubeconfig.kuberc import permitted_command
from kubectl_secure.objects.fields import dig
from kubectl_secure.terminal.flags import Flag, FlagTable

_TOKEN_FILE = "~/.vault-token"
_HELPER_SETTING = re.compile(r'^[\s{]*"?token_helper"?\s*[=:]\s*"([^"]*)"', re.MULTILINE)
_HELPER_SECONDS = 60


@dataclass(frozen=True)
class VaultSettings:
    role: str
    mount: str = "kubernetes"
    kubernetes_namespace: str = ""
    duration: int | None = None
    audiences: tuple[str, ...] = ()
    cluster_role_binding: bool = False
    # Each of these three wins over its variable.
    address: str = ""
    vault_namespace: str = ""
    ca_file: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w([\w.-]*\w)?", self.role):
            raise UsageError(f"--role {self.role!r} is not the name of a role")
        if {"", ".", ".."} & set(self.mount.split("/")):
            raise UsageError(f"--mount {self.mount!r} is not a path such as kubernetes or clusters/prod")


_FLAGS = FlagTable(
    VaultSettings,
    {
        "role": Flag("--role", "NAME", "The engine's role.", required=True),
        "mount": Flag("--mount", "PATH", "Where the engine is mounted (kubernetes).", lambda text: text.strip("/")),
        "kubernetes_namespace": Flag(
            "--namespace", "NAME", "The Kubernetes namespace, if the role allows several.", short_name="-n"
        ),
        "duration": Flag(
            "--duration", "DURATION", "The life to ask for, 10m or more, instead of the role's.", parse_lifetime
        ),
        "audiences": Flag("--audience", "NAME", "Instead of the role's. Repeatable.", repeatable=True),
        "cluster_role_binding": Flag("--cluster-role-binding", help="Bind the role's ClusterRole in all namespaces."),
        "address": Flag("--address", "URL", "Instead of VAULT_ADDR."),
        "vault_namespace": Flag("--vault-namespace", "NAME", "Instead of VAULT_NAMESPACE."),
        "ca_file": Flag("--ca-cert", "FILE", "Instead of VAULT_CACERT."),
    },
)


class VaultSource(Source[VaultSettings]):
    kind = "vault"
    summary = "Get a token from Vault's Kubernetes secrets engine"
    usage = "--role NAME [FLAGS]"
    help = """Get a token from Vault's Kubernetes secrets engine, with the login in VAULT_TOKEN or ~/.vault-token.

    \b
    Example:
      kubectl-secure credential vault --address https://vault.example.com:8200 \\
        --role developer -n web
    """
    flags = _FLAGS
    can_revoke = True

    @property
    def label(self) -> str:
        return f"Vault's {self._path}"

    @property
    def _path(self) -> str:
        return f"{self.settings.mount}/creds/{self.settings.role}"

    @cached_property
    def _server(self) -> "VaultServer":
        return VaultServer.locate(self.settings.address, self.settings.vault_namespace, self.settings.ca_file)

    @cached_property
    def _token(self) -> str:
        """Read once, so that the token that is sent is the one in the identity."""
        return _read_token(self.settings.address)

    def _request(self) -> dict[str, Any]:
        fields = {
            "kubernetes_namespace": self.settings.kubernetes_namespace,
            "ttl": self.settings.duration,
            "audiences": sorted(set(self.settings.audiences)),
            "cluster_role_binding": self.settings.cluster_role_binding,
        }
        return {name: value for name, value in fields.items() if value}

    def inputs_are_listed(self) -> bool:
        return not _token_helper()

    def variables(self) -> Sequence[str]:
        return ("VAULT_ADDR", "VAULT_NAMESPACE", "VAULT_TOKEN", "VAULT_CONFIG_PATH")

    def files(self) -> Sequence[str]:
        return [os.path.expanduser(_TOKEN_FILE), os.path.expanduser(_config_file())]

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        return {
            "address": self._server.address,
            "namespace": self._server.namespace,
            "token": digest(self._token),
            "path": self._path,
            "request": self._request(),
        }

    def obtain(self, session: SourceState, caller: Caller) -> IssuedCredential:
        response = self._server.call("POST", self._path, self._token, self._request())
        received = time.time()
        token = dig(response, "data", "service_account_token")
        lease = response.get("lease_id")
        life = response.get("lease_duration")
        if not (isinstance(token, str) and isinstance(lease, str) and isinstance(life, int | float)):
            raise Unavailable(f"{self.label} gave no Kubernetes token", "check --mount and the address")
        leases = _running_leases(session.state) | {lease: received + life}
        session.state.update(server=asdict(self._server), token=digest(self._token), leases=leases)
        session.save()  # A lease cannot be revoked without its ID.

        claims = jwt_claims(token)
        if isinstance(claims.get("exp"), int | float) and isinstance(claims.get("iat"), int | float):
            life = min(life, claims["exp"] - claims["iat"])  # The API server may give less than Vault asked for.
        # A lease ends with the Vault token that took it, though its stated duration may be longer.
        life = min(life, self._vault_token_life() or life)
        return IssuedCredential(received + life - 1, token, subject=str(claims.get("sub") or ""))

    def _vault_token_life(self) -> float:
        """0 if the token never ends, or may not look itself up."""
        try:
            response = self._server.call("GET", "auth/token/lookup-self", self._token)
        except Failure:
            return 0
        ttl = dig(response, "data", "ttl")
        return ttl if isinstance(ttl, int | float) else 0

    def revoke(self, state: State) -> bool:
        leases = _running_leases(state)
        if not leases:
            return False
        server = VaultServer(**state["server"])
        # The present token may belong to another Vault, and must not be sent to this one.
        if digest(self._token) != state["token"] and self._server.address != server.address:
            raise Refused(f"the lease is from {server.address}", "set VAULT_ADDR and VAULT_TOKEN for that Vault")
        for lease in leases:
            try:
                server.call("PUT", "sys/leases/revoke", self._token, {"lease_id": lease, "sync": True})
            except Refused:
                # A policy may allow only this form of the path, which it can limit to the leases of one role.
                server.call("PUT", f"sys/leases/revoke/{lease}", self._token, {"sync": True})
        return True

    def state_expires(self, state: State) -> float:
        return max(_running_leases(state).values(), default=0.0)


def _running_leases(state: State) -> dict[str, float]:
    """An earlier token may still be in use, so its lease is left to run, and remembered for a logout."""
    return {lease: end for lease, end in state.get("leases", {}).items() if end > time.time()}


@dataclass(frozen=True)
class VaultServer:
    """It holds no secret, and is stored with a lease so that the lease can be revoked from another environment."""

    address: str
    namespace: str
    ca_files: list[str]
    ca_data: list[str]
    insecure: bool

    @classmethod
    def locate(cls, address: str, namespace: str, ca_file: str) -> "VaultServer":
        """An argument that is empty is taken from its variable."""
        ca_file = ca_file or os.environ.get("VAULT_CACERT", "")
        ca_pem = os.environ.get("VAULT_CACERT_BYTES")
        ca_folder = os.environ.get("VAULT_CAPATH")
        ca_files = []
        ca_data = []
        if ca_file:
            ca_files = [os.path.abspath(os.path.expanduser(ca_file))]
        elif ca_pem:
            ca_data = [b64encode(os.fsencode(ca_pem)).decode()]
        elif ca_folder:
            ca_files = sorted(str(path) for path in Path(ca_folder).absolute().rglob("*") if path.is_file())
            if not ca_files:
                raise UsageError(f"VAULT_CAPATH {ca_folder} holds no file")
        return cls(
            address=_checked_address(address or os.environ.get("VAULT_ADDR", "")),
            namespace=(namespace or os.environ.get("VAULT_NAMESPACE", "")).strip("/"),
            ca_files=ca_files,
            ca_data=ca_data,
            insecure=os.environ.get("VAULT_SKIP_VERIFY", "").lower() in ("1", "t", "true"),
        )

    def call(self, method: str, path: str, token: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        from kubectl_secure.credentials.https import HttpsClient, json_object

        log_in = f"log in with: vault login -address={self.address}"
        if not token:
            raise LoginNeeded(f"there is no Vault token in VAULT_TOKEN or {_token_helper() or _TOKEN_FILE}", log_in)
        # Vault Agent and Vault Proxy can be set to refuse a request without X-Vault-Request.
        headers = {"X-Vault-Token": token, "X-Vault-Request": "true"}
        if self.namespace:
            headers["X-Vault-Namespace"] = self.namespace
        proxy = os.environ.get("VAULT_PROXY_ADDR") or os.environ.get("VAULT_HTTP_PROXY")
        web = HttpsClient(self.ca_files, self.ca_data, self.insecure, proxy, headers)
        response = web.request(method, f"{self.address}/v1/{quote(path)}", json=body)
        fields = json_object(response)
        if response.status_code in (200, 204):
            return fields

        errors = fields.get("errors")
        reason = " ".join(map(str, errors)) if isinstance(errors, list) else ""
        reason = " ".join(reason.split()).replace(token, "[token]")[:400] or "no reason was given"
        problem = f"Vault at {self.address} answered HTTP {response.status_code} to {path}: {reason}"
        if response.status_code in (401, 403):
            raise Refused(problem, log_in, f"the token's policy needs `update` on {path}")
        if response.status_code in (400, 404):
            raise UsageError(problem)
        raise Unavailable(problem)


def _checked_address(address: str) -> str:
    if not address:
        raise UsageError("Vault's address is not known", "set VAULT_ADDR, or give --address")
    with suppress(ValueError):
        url = urlsplit(address)
        has_extras = url.username or url.password or url.query or url.fragment
        is_plain = url.hostname and url.port != 0 and not has_extras
        if is_plain and (url.scheme == "https" or (url.scheme == "http" and _is_loopback(str(url.hostname)))):
            return address.rstrip("/")
    raise UsageError("Vault's address must be like https://vault.example.com:8200; plain http is only for loopback")


def _is_loopback(host: str) -> bool:
    """Raises ValueError for any other name than localhost."""
    return host == "localhost" or ipaddress.ip_address(host).is_loopback


def _config_file() -> str:
    return os.environ.get("VAULT_CONFIG_PATH") or "~/.vault"


def _token_helper() -> str:
    """The program with which Vault's own command keeps its token in place of the file. Empty when none is in use."""
    if os.environ.get("VAULT_TOKEN", "").strip() or os.path.isdir(os.path.expanduser(_config_file())):
        return ""
    setting = _HELPER_SETTING.search(_read_file(_config_file()))
    return setting[1] if setting else ""


def _read_token(address: str) -> str:
    """Empty when there is none. `address` is the flag's value."""
    token = os.environ.get("VAULT_TOKEN", "").strip()
    if token:
        return token
    helper = _token_helper()
    return _run_token_helper(helper, address) if helper else _read_file(_TOKEN_FILE)


def _run_token_helper(helper: str, address: str) -> str:
    import subprocess

    command = [permitted_command(os.path.abspath(helper)), "get"]
    environment = dict(os.environ)
    if address:
        environment["VAULT_ADDR"] = address
    try:
        done = subprocess.run(command, input=b"", capture_output=True, env=environment, timeout=_HELPER_SECONDS)
    except OSError as error:
        raise UsageError(f"cannot run Vault's token helper {helper}: {error.strerror}") from error
    except subprocess.TimeoutExpired:
        raise Unavailable(f"Vault's token helper {helper} gave no answer in {_HELPER_SECONDS} s") from None
    if done.returncode:
        raise Unavailable(f"Vault's token helper {helper} failed with exit code {done.returncode}")
    return done.stdout.decode("ascii", "replace").strip()


def _read_file(path: str) -> str:
    try:
        with open(os.path.expanduser(path), encoding="utf-8", errors="replace") as file:
            return file.read(2**16).strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
