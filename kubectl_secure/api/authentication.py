"""Keep a target's credential fresh, for any number of threads."""

import math
import threading
import time
from base64 import b64encode
from dataclasses import replace
from typing import Any

from kubectl_secure.api.expiry import certificate_expiry, jwt_claims
from kubectl_secure.api.kubectl import kubectl_command
from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.kubeconfig.exec_plugin import Credential, cluster_extension
from kubectl_secure.kubeconfig.load import Entry, load, read_file
from kubectl_secure.kubeconfig.resolve import Target
from kubectl_secure.kubeconfig.user import Pem, header_value

# client-go's expiryDelta. With any larger margin, kubectl would see no reason to refresh the token.
_OIDC_MARGIN_SECONDS = 10
_OIDC_REFRESH_SECONDS = 60


class Authenticator:
    """Nothing is read or run until a credential is first needed."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._user = target.identity
        self._lock = threading.Lock()
        self._credential: Credential | None = None
        self._renewals = 0
        self._failure: Unavailable | None = None  # Of the latest renewal.
        self._certificate_changed = False
        # For each thread, the credential that it last sent and the count of renewals at that time.
        self._sent = threading.local()
        self._last_read: dict[str, bytes] = {}

    def headers(self) -> list[tuple[str, str]]:
        credential, renewals = self._current()
        self._sent.state = credential, renewals
        headers = list(self._target.impersonation)
        if credential.authorization:
            name = self._target.user_name
            label = f"the token of user {name!r}" if name else "the token"
            headers.insert(0, ("Authorization", header_value(credential.authorization, label)))
        return headers

    def client_certificate(self) -> tuple[bytes, bytes] | None:
        """The certificate chain and its key, as PEM."""
        credential, _ = self._current()
        return credential.key_pair

    def expiry(self) -> float | None:
        """The earliest expiry that the token, the certificate or the plugin states, in seconds since the epoch."""
        credential, _ = self._current()
        stated = [credential.expires, jwt_claims(credential.authorization).get("exp")]
        if credential.key_pair:
            certificate, _ = credential.key_pair
            stated.append(certificate_expiry(certificate.decode(errors="replace")))
        known = [moment for moment in stated if isinstance(moment, int | float) and 0 < moment < math.inf]
        return min(known, default=None)

    def refresh(self) -> bool:
        """After a 401, in the thread that got it: whether there is now a different credential to try.

        A certificate belongs to a connection, so the retry needs a new one. For the same reason the rejected
        certificate may be an older one than this thread was last given.
        """
        rejected, renewals = getattr(self._sent, "state", (self._credential, self._renewals))
        with self._lock:
            renewed = self._renew(renewals, rejected)
            return renewed != rejected or self._certificate_changed

    def _current(self) -> tuple[Credential, int]:
        """A credential that has not expired, and the count of renewals so far."""
        renewals = self._renewals
        with self._lock:
            credential = self._credential
            if credential is None or credential.expires <= time.time():
                credential = self._renew(renewals)
            return credential, self._renewals

    def _renew(self, renewals_seen: int, rejected: Credential | None = None) -> Credential:
        """Threads that wanted the same renewal share its outcome, so one expiry opens one browser window."""
        if self._renewals != renewals_seen and (self._user.plugin or self._user.oidc):
            if self._failure:
                raise Unavailable(self._failure.message, *self._failure.hints)
            if self._credential:
                return self._credential
        previous = self._credential
        try:
            self._credential = self._obtain(rejected)
        except Unavailable as failure:
            self._failure = failure
            self._renewals += 1
            raise
        self._failure = None
        self._renewals += 1
        if previous and previous.key_pair != self._credential.key_pair:
            self._certificate_changed = True
        return self._credential

    def _obtain(self, rejected: Credential | None) -> Credential:
        user = self._user
        if user.plugin:
            cluster = self.cluster_info() if user.plugin.wants_cluster else None
            return user.plugin.run(cluster, self._target.flags.kuberc, rejected)
        key_pair = None
        if user.key_pair:
            certificate, key = user.key_pair
            key_pair = self._pem(certificate, "client-certificate"), self._pem(key, "client-key")
        if user.oidc:
            id_token = _oidc_id_token(self._target, reread=self._renewals > 0)
            return replace(id_token, key_pair=key_pair)
        # Files are rotated without notice, and reading one costs less than a request does.
        from_files = user.token_file or any(part.file for part in user.key_pair or ())
        return Credential(self._authorization(), key_pair, expires=0 if from_files else math.inf)

    def _authorization(self) -> str:
        user = self._user
        if user.basic:
            return "Basic " + b64encode(":".join(user.basic).encode(errors="surrogateescape")).decode()
        token = user.token
        if user.token_file:
            try:
                token = self._read(user.token_file, "tokenFile").strip().decode(errors="surrogateescape")
            except UsageError:
                if not token:
                    raise
        return f"Bearer {token}" if token else ""

    def _pem(self, pem: Pem, purpose: str) -> bytes:
        return pem.data or self._read(pem.file, purpose)

    def _read(self, path: str, purpose: str) -> bytes:
        """A file that is missing or empty in mid-rotation keeps its last content."""
        try:
            self._last_read[path] = read_file(path, purpose, self._user.entry)
        except UsageError:
            if path not in self._last_read:
                raise
        return self._last_read[path]

    def cluster_info(self) -> dict[str, Any]:
        """The `spec.cluster` of an ExecCredential request."""
        target = self._target
        optional = {
            "tls-server-name": target.tls_server_name,
            "insecure-skip-tls-verify": target.insecure,
            "certificate-authority-data": b64encode(target.authority).decode(),
            "proxy-url": target.cluster.text("proxy-url"),
            "disable-compression": target.disable_compression,
        }
        # As written, since plugins key their caches on it and should share them with kubectl.
        server = target.flags.server or target.cluster.text("server") or target.server
        present = {key: value for key, value in optional.items() if value}
        return {"server": server, **present, "config": cluster_extension(target.cluster)}


def _oidc_id_token(target: Target, *, reread: bool) -> Credential:
    """For `auth-provider: oidc`. A refresh rewrites the kubeconfig under kubectl's lock, so it is left to kubectl."""
    credential = _stored_id_token(_reload_user(target) if reread else target.identity.entry)
    if credential.expires > time.time():
        return credential
    reason = _refresh_with_kubectl(target)
    credential = _stored_id_token(_reload_user(target))
    if credential.expires > time.time():
        return credential
    raise Unavailable(
        f"the OIDC id-token of user {target.user_name!r} has expired, and kubectl did not refresh it: {reason}",
        "Log in to your identity provider again.",
    )


def _reload_user(target: Target) -> Entry:
    return load(target.flags.kubeconfig).users.get(target.user_name, target.identity.entry)


def _stored_id_token(user: Entry) -> Credential:
    token = user.child("auth-provider").child("config").text("id-token")
    stated = jwt_claims(token).get("exp")
    expires = stated if isinstance(stated, int | float) else 0
    return Credential(f"Bearer {token}", expires=expires - _OIDC_MARGIN_SECONDS)


def _refresh_with_kubectl(target: Target) -> str:
    """Any request makes kubectl refresh the token. Returns the reason to give if the token is still expired."""
    import subprocess

    command = [*kubectl_command(target), "get", "--raw", "/version"]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_OIDC_REFRESH_SECONDS)
    except OSError as error:
        return f"cannot run {command[0]}: {error.strerror}"
    except subprocess.TimeoutExpired:
        return f"no answer in {_OIDC_REFRESH_SECONDS} s"
    message = " ".join(done.stderr.decode(errors="replace").split())
    return message[:300] or "the kubeconfig is unchanged"
