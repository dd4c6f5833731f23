"""Keep a target's credential fresh, for any number of threads."""

import math
import threading
import time
from base64 import b64encode
from dataclasses import replace
from typing import Any

from kubectl_secure.api import legacy_oidc
from kubectl_secure.api.expiry import certificate_expiry, jwt_claims
from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.kubeconfig.exec_plugin import Credential, cluster_extension
from kubectl_secure.kubeconfig.load import read_file
from kubectl_secure.kubeconfig.resolve import Target
from kubectl_secure.kubeconfig.user import Pem, header_value


class Authenticator:
    """Nothing is read or run until a credential is first needed."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._identity = target.identity
        self._lock = threading.Lock()
        self._credential: Credential | None = None
        self._renewals = 0
        self._failure: Unavailable | None = None  # Of the latest renewal.
        self._certificate_changed = False
        self._sent = threading.local()
        self._last_read: dict[str, bytes] = {}

    def headers(self) -> list[tuple[str, str]]:
        self._sent.state = credential, _ = self._current()
        headers = list(self._target.impersonation)
        if credential.authorization:
            label = f"the token of user {self._target.user_name!r}" if self._target.user_name else "the token"
            headers.insert(0, ("Authorization", header_value(credential.authorization, label)))
        return headers

    def client_certificate(self) -> tuple[bytes, bytes] | None:
        """The certificate chain and its key, as PEM."""
        return self._current()[0].key_pair

    def expiry(self) -> float | None:
        """The earliest that the credential, or the plugin that gave it, states."""
        credential = self._current()[0]
        pem = credential.key_pair[0].decode(errors="replace") if credential.key_pair else ""
        stated = [jwt_claims(credential.authorization).get("exp"), certificate_expiry(pem) if pem else None]
        ends = [end for end in (credential.expires, *stated) if isinstance(end, int | float) and 0 < end < math.inf]
        return min(ends, default=None)

    def refresh(self) -> bool:
        """After a 401, in the thread that got it: whether there is now a different credential to try.

        A certificate belongs to a connection, so the retry needs a new one. For the same reason the rejected
        certificate may be an older one than this thread was last given.
        """
        rejected, renewals = getattr(self._sent, "state", (self._credential, self._renewals))
        with self._lock:
            return self._renew(unless_since=renewals, rejected=rejected) != rejected or self._certificate_changed

    def _current(self) -> tuple[Credential, int]:
        renewals = self._renewals
        with self._lock:
            credential = self._credential
            if credential is None or credential.expires <= time.time():
                credential = self._renew(unless_since=renewals)
            return credential, self._renewals

    def _renew(self, unless_since: int, rejected: Credential | None = None) -> Credential:
        """Threads that wanted the same renewal share its outcome, so one expiry opens one browser window."""
        if self._renewals != unless_since and (self._identity.plugin or self._identity.oidc):
            if self._failure:
                raise Unavailable(self._failure.message, *self._failure.hints)
            if self._credential:
                return self._credential
        previous = self._credential
        try:
            self._credential, self._failure = self._obtain(rejected), None
        except Unavailable as failure:
            self._failure = failure
            self._renewals += 1
            raise
        self._renewals += 1
        if previous and previous.key_pair != self._credential.key_pair:
            self._certificate_changed = True
        return self._credential

    def _obtain(self, rejected: Credential | None) -> Credential:
        identity = self._identity
        if identity.plugin:
            cluster = self.cluster_info() if identity.plugin.wants_cluster else None
            return identity.plugin.run(cluster, self._target.flags.kuberc, rejected)
        key_pair = None
        if identity.key_pair:
            certificate, key = identity.key_pair
            key_pair = self._pem(certificate, "client-certificate"), self._pem(key, "client-key")
        if identity.oidc:
            return replace(legacy_oidc.id_token(self._target, reread=self._renewals > 0), key_pair=key_pair)
        # Files are rotated without notice, and reading one costs less than a request does.
        from_files = identity.token_file or any(part.file for part in identity.key_pair or ())
        return Credential(self._authorization(), key_pair, expires=0 if from_files else math.inf)

    def _authorization(self) -> str:
        identity = self._identity
        if identity.basic:
            return "Basic " + b64encode(":".join(identity.basic).encode(errors="surrogateescape")).decode()
        token = identity.token
        if identity.token_file:
            try:
                token = self._read(identity.token_file, "tokenFile").strip().decode(errors="surrogateescape")
            except UsageError:
                if not token:
                    raise
        return f"Bearer {token}" if token else ""

    def _pem(self, source: Pem, purpose: str) -> bytes:
        return source.data or self._read(source.file, purpose)

    def _read(self, path: str, purpose: str) -> bytes:
        """A file that is missing or empty in mid-rotation keeps its last content."""
        try:
            self._last_read[path] = read_file(path, purpose, self._identity.entry)
        except UsageError:
            if path not in self._last_read:
                raise
        return self._last_read[path]

    def cluster_info(self) -> dict[str, Any]:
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
