"""Cache any other exec plugin, keyed on all that can pick its identity."""

import hashlib
import math
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from kubectl_secure.cluster.exec_plugin import WAIT_SECONDS, ExecPlugin
from kubectl_secure.cluster.expiry import certificate_expiry, jwt_claims
from kubectl_secure.cluster.kuberc import kuberc_path, permitted_command
from kubectl_secure.credentials import hit
from kubectl_secure.credentials.cloud_accounts import account_files, active_accounts
from kubectl_secure.credentials.protocol import V1BETA1, Request
from kubectl_secure.credentials.source import Caller, Issued, Session, Source

_LARGEST_ARGUMENT_FILE = 2**20


class CacheSource(Source):
    kind = "cache"
    patience = WAIT_SECONDS

    def __init__(self, command: Sequence[str], ttl: float, watch: Sequence[str], version: str | None) -> None:
        self._command, self._ttl, self._watch, self._version = list(command), ttl, list(watch), version
        self.label = f"the plugin {os.path.basename(command[0])}"  # Its arguments may hold a secret.

    @cached_property
    def _named_files(self) -> list[str]:
        """What the arguments and variables point at, such as a key file or a script, chooses an identity too."""
        words = [word.rpartition("=")[2] for word in self._command[1:]]
        variables = [value for name, value in hit.environment().items() if name.endswith(("_FILE", "_CREDENTIALS"))]
        # Absent ones too: in another working folder they may be there.
        return [*self._watch, *(word for word in (*words, *variables) if not os.path.isdir(word))]

    def files(self) -> Sequence[str]:
        program = shutil.which(self._command[0]) or self._command[0]
        return [program, str(kuberc_path()), *self._named_files, *account_files()]

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        # Asked here, and so on every miss: a plugin that is no longer allowed must not live on in the cache.
        program = permitted_command(self._command[0])
        return {
            "program": os.path.abspath(shutil.which(program) or program),
            "arguments": self._command[1:],
            "cluster": caller.cluster,
            "environment": hit.environment(),
            "accounts": active_accounts(),
            # The program too, since it may be a script that names the account.
            "files": [_content_digest(path) for path in (shutil.which(program) or program, *self._named_files)],
        }

    def obtain(self, session: Session, caller: Caller) -> Issued:
        version = Request().version or self._version or V1BETA1
        mode = "IfAvailable" if caller.interactive else "Never"
        plugin = ExecPlugin(self._command[0], tuple(self._command[1:]), (), version, mode, True, "", any_version=True)
        credential = plugin.run(dict(caller.cluster), None)
        token = credential.authorization.removeprefix("Bearer ")
        certificate, key = (part.decode() for part in credential.key_pair or (b"", b""))
        claims = jwt_claims(token)
        ends = [credential.expires, claims.get("exp"), certificate and certificate_expiry(certificate)]
        expires = min(end for end in ends if isinstance(end, int | float))
        subject = str(claims.get("email") or claims.get("sub") or "")
        return Issued(time.time() + self._ttl if expires == math.inf else expires, token, certificate, key, subject)


def _content_digest(path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return hashlib.sha256(file.read(_LARGEST_ARGUMENT_FILE)).hexdigest()
    except OSError:
        return None
