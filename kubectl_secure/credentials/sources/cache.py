"""Cache another exec plugin's answer, for as long as it is known that the plugin would pick the same account."""

import hashlib
import math
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kubectl_secure.api.expiry import certificate_expiry, jwt_claims
from kubectl_secure.credentials import hit
from kubectl_secure.credentials.cloud_accounts import Inputs, account_files, inputs_of
from kubectl_secure.credentials.protocol import Request
from kubectl_secure.credentials.source import Caller, Issued, Session, Source
from kubectl_secure.errors import UsageError
from kubectl_secure.exec_credential import V1BETA1
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS, ExecPlugin
from kubectl_secure.kubeconfig.kuberc import kuberc_path, permitted_command

_LARGEST_HASHED_FILE = 2**20
_MOST_FILES = 2000
_UNSTATED_LIFE = 300.0


@dataclass(frozen=True)
class Reliance:
    """What the stanza's flags say may be relied on."""

    ttl: float | None = None
    files: Sequence[str] = ()
    variables: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.ttl or self.files or self.variables)


class CacheSource(Source):
    kind = "cache"
    patience = WAIT_SECONDS

    def __init__(self, command: Sequence[str], reliance: Reliance, version: str | None) -> None:
        self._command, self._reliance, self._version = list(command), reliance, version
        self.label = f"the plugin {os.path.basename(command[0])}"  # Its arguments may hold a secret.

    @cached_property
    def _inputs(self) -> Inputs | None:
        """None when nothing says what picks the account."""
        reliance, known = self._reliance, inputs_of(self._command)
        if known and known.complete:
            return Inputs([*known.variables, *reliance.variables], [*known.files, *reliance.files])
        if not reliance:
            return None
        # A stanza's own `env` cannot be told from the caller's, so any variable may name the account.
        variables = [*(reliance.variables or ["*"]), *(known.variables if known else ())]
        named = [word.rpartition("=")[2] for word in self._command[1:]]
        named += [
            value for name, value in hit.environment(variables).items() if name.endswith(("_FILE", "_CREDENTIALS"))
        ]
        files = [path for path in named if not os.path.isdir(path)]
        return Inputs(variables, [*reliance.files, *files, *(known.files if known else account_files())])

    def cacheable(self) -> bool:
        return self._inputs is not None

    def variables(self) -> Sequence[str]:
        return self._inputs.variables if self._inputs else ()

    def files(self) -> Sequence[str]:
        return [str(kuberc_path()), *self._account_files()]

    def _account_files(self) -> list[str]:
        """The program too, since it may be a script that names the account."""
        program = shutil.which(self._command[0]) or self._command[0]
        return _with_folders_listed([program, *self._inputs.files]) if self._inputs else []

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        # Asked here, and so on every miss: a plugin that is no longer allowed must not live on in the cache.
        program = permitted_command(self._command[0])
        return {
            "program": os.path.abspath(shutil.which(program) or program),
            "arguments": self._command[1:],
            "cluster": caller.cluster,
            "environment": hit.environment(self.variables()),
            "ttl": self._reliance.ttl,
            # By content, so that switching back finds the earlier credential.
            "files": {path: _content(path) for path in self._account_files() if os.path.isfile(path)},
            "links": {path: os.readlink(path) for path in self._account_files() if os.path.islink(path)},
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
        if self._reliance.ttl:
            ends.append(time.time() + self._reliance.ttl)
        expires = min(end for end in ends if isinstance(end, int | float))
        subject = str(claims.get("email") or claims.get("sub") or "")
        return Issued(
            time.time() + _UNSTATED_LIFE if expires == math.inf else expires, token, certificate, key, subject
        )


def _with_folders_listed(paths: Sequence[str]) -> list[str]:
    """A folder stays in the list, so that a file which appears in it is noticed."""
    listed = []
    for path in map(os.path.expanduser, paths):
        listed.append(path)
        visited = set()
        for folder, subfolders, files in os.walk(path, followlinks=True):
            if os.path.realpath(folder) in visited:
                subfolders.clear()
                continue
            visited.add(os.path.realpath(folder))
            listed += [os.path.join(folder, name) for name in (*subfolders, *files)]
            if len(listed) > _MOST_FILES:
                raise UsageError(f"{path} holds more than {_MOST_FILES} files, which is too many to watch")
    return sorted(set(listed))


def _content(path: str) -> object:
    """Its digest, or its stamp if it is large or cannot be read."""
    try:
        if os.path.getsize(path) <= _LARGEST_HASHED_FILE:
            with open(path, "rb") as file:
                return hashlib.sha256(file.read()).hexdigest()
    except OSError:
        pass
    return hit.stamp(path)
