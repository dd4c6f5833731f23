"""Cache another exec plugin's credential, for as long as it is known that the plugin would pick the same account."""

import hashlib
import math
import os
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kubectl_secure.api.expiry import certificate_expiry, jwt_claims
from kubectl_secure.credentials.fast_path import file_stamp, matching_variables
from kubectl_secure.credentials.sources.base import Caller, IssuedCredential, Source, SourceState
from kubectl_secure.credentials.sources.cloud_accounts import AccountInputs, all_account_files, inputs_of
from kubectl_secure.credentials.sources.flags import TRAILING_WORDS
from kubectl_secure.errors import UsageError
from kubectl_secure.exec_credential import V1BETA1
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS, ExecPlugin
from kubectl_secure.kubeconfig.kuberc import kuberc_path, permitted_command
from kubectl_secure.terminal.durations import parse_duration
from kubectl_secure.terminal.flags import Flag, FlagTable

_LARGEST_HASHED_FILE = 2**20
_MOST_FILES = 2000
# The life of a credential that states no expiry, in seconds.
_DEFAULT_LIFE = 300.0


@dataclass(frozen=True)
class CacheSettings:
    command: tuple[str, ...] = field(default=(), repr=False)
    ttl: float | None = None
    watched_files: tuple[str, ...] = ()
    watched_variables: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.command or not self.command[0]:
            raise UsageError("give the plugin's command after --, as in: credential cache -- aws eks get-token")
        if self.ttl is not None and self.ttl < 5:
            raise UsageError("--ttl must be at least 5s")


_FLAGS = FlagTable(
    CacheSettings,
    {
        "ttl": Flag("--ttl", "DURATION", "Keep an answer for at most this long.", parse_duration),
        "watched_files": Flag(
            "--watch",
            "FILE",
            "A file or folder that picks the account. Repeatable.",
            repeatable=True,
            follows_working_directory=True,
        ),
        "watched_variables": Flag(
            "--watch-env", "NAME", "A variable that picks the account. Repeatable.", repeatable=True
        ),
        "command": Flag(TRAILING_WORDS, "COMMAND", repeatable=True),
    },
)


class CacheSource(Source[CacheSettings]):
    kind = "cache"
    summary = "Cache the answer of any other exec plugin"
    usage = "[FLAGS] -- COMMAND..."
    help = """Cache the answer of another exec credential plugin.

    It knows what picks the account of aws, gke-gcloud-auth-plugin, Azure's kubelogin, doctl and oci. Any other plugin
    is run each time, unless --watch, --watch-env or --ttl says what to rely on.

    \b
    Example:
      kubectl-secure credential cache -- aws eks get-token --cluster-name prod
    """
    flags = _FLAGS
    wraps_plugin = True
    max_records = 16

    @property
    def label(self) -> str:
        # Its arguments may hold a secret.
        return f"the plugin {os.path.basename(self.settings.command[0])}"

    @property
    def longest_wait(self) -> float:
        return WAIT_SECONDS

    @cached_property
    def _inputs(self) -> AccountInputs | None:
        """None when nothing says what picks the account."""
        settings = self.settings
        known = inputs_of(settings.command)
        if known and known.complete:
            variables = [*known.variables, *settings.watched_variables]
            return AccountInputs(variables, [*known.files, *settings.watched_files])
        if not (settings.ttl or settings.watched_files or settings.watched_variables):
            return None

        known = known or AccountInputs((), all_account_files())
        # A stanza's own `env` cannot be told from the caller's, so by default any variable may name the account.
        variables = [*(settings.watched_variables or ["*"]), *known.variables]
        possible_paths = [word.rpartition("=")[2] for word in settings.command[1:]]
        for name, value in matching_variables(variables).items():
            if name.endswith(("_FILE", "_CREDENTIALS")):
                possible_paths.append(value)
        named_files = [path for path in possible_paths if not os.path.isdir(path)]
        return AccountInputs(variables, [*settings.watched_files, *named_files, *known.files])

    def cacheable(self) -> bool:
        return self._inputs is not None

    def variables(self) -> Sequence[str]:
        return self._inputs.variables if self._inputs else ()

    def files(self) -> Sequence[str]:
        return [str(kuberc_path()), *self._account_files()]

    def _account_files(self) -> list[str]:
        """The program is one of them, since it may be a script that names the account."""
        if not self._inputs:
            return []
        program = self.settings.command[0]
        return _with_folder_contents([shutil.which(program) or program, *self._inputs.files])

    def identity(self, caller: Caller) -> Mapping[str, Any]:
        # kuberc is asked on every miss, so that a plugin that is no longer allowed is not served from the cache.
        program = permitted_command(self.settings.command[0])
        files = self._account_files()
        return {
            "program": os.path.abspath(shutil.which(program) or program),
            "arguments": self.settings.command[1:],
            "cluster": caller.cluster,
            "environment": matching_variables(self.variables()),
            "ttl": self.settings.ttl,
            # By content, so that switching back to an account finds its earlier credential.
            "files": {path: _content_digest(path) for path in files if os.path.isfile(path)},
            "links": {path: os.readlink(path) for path in files if os.path.islink(path)},
        }

    def obtain(self, session: SourceState, caller: Caller) -> IssuedCredential:
        plugin = ExecPlugin(
            command=self.settings.command[0],
            arguments=self.settings.command[1:],
            environment=(),
            api_version=caller.api_version or V1BETA1,
            interactive_mode="IfAvailable" if caller.interactive else "Never",
            wants_cluster=True,
            install_hint="",
            any_version=True,
        )
        credential = plugin.run(dict(caller.cluster), None)
        token = credential.authorization.removeprefix("Bearer ")
        certificate, key = (part.decode() for part in credential.key_pair or (b"", b""))
        claims = jwt_claims(token)

        stated_ends = [credential.expires, claims.get("exp")]
        if certificate:
            stated_ends.append(certificate_expiry(certificate))
        if self.settings.ttl:
            stated_ends.append(time.time() + self.settings.ttl)
        expires = min(end for end in stated_ends if isinstance(end, int | float))
        if expires == math.inf:
            expires = time.time() + _DEFAULT_LIFE
        subject = str(claims.get("email") or claims.get("sub") or "")
        return IssuedCredential(expires, token, certificate, key, subject)


def _with_folder_contents(paths: Sequence[str]) -> list[str]:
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


def _content_digest(path: str) -> object:
    """For a file that is large or cannot be read, its stamp serves instead."""
    with suppress(OSError):
        if os.path.getsize(path) <= _LARGEST_HASHED_FILE:
            with open(path, "rb") as file:
                return hashlib.sha256(file.read()).hexdigest()
    return file_stamp(path)
