"""Answer from a live token in memory, before any library is imported. Every kubectl command waits for this.

A call is known by its arguments and cluster. Its `call-` file names the `token-` files that have answered it, each
with the variables and files that chose that token. `store/live_tokens.py` writes both kinds of file. Nothing here
parses a flag, and anything unexpected is a cache miss.
"""

import hashlib
import json
import os
import time

from kubectl_secure.credentials.protocol import ExecRequest
from kubectl_secure.credentials.store import folders
from kubectl_secure.exec_credential import EXEC_INFO

TYPE_CHECKING = False  # To import `typing` for this would slow every hit.
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

# Set by our own commands after a 401, to the fingerprint of the credential that was rejected.
REJECTED = "KUBECTL_SECURE_REJECTED"
# The records that our parent processes have locked. To wait for one of them would be a deadlock.
LOCKS_HELD = "KUBECTL_SECURE_HOLDING"
# A clock that goes back by less than this many seconds is taken to be unchanged.
CLOCK_TOLERANCE = 5.0

# Variables that differ from one terminal, command or service run to the next, and choose nobody's identity.
# fmt: off
_INCIDENTAL = (
    "_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY",
    "TERM", "TMUX_PANE", "GPG_TTY", "KUBECTL_PATH", EXEC_INFO, REJECTED, LOCKS_HELD,
    "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "MANAGERPID", "MAINPID", "WATCHDOG_PID", "LISTEN_PID",
)
_INCIDENTAL_PREFIXES = (
    "TERM_", "ITERM_", "GNOME_TERMINAL_", "KONSOLE_", "KITTY_", "WEZTERM_", "XDG_SESSION_",
    "ATUIN_", "MCFLY_", "STARSHIP_", "HYPERFINE_", "MEMORY_PRESSURE_", "TRIGGER_TIMER_",
)
# fmt: on
# This clock counts time asleep, and nobody can set it.
_UPTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

# The fields of a `token-` file, and of each entry in a `call-` file. Another release may have written other ones.
_TOKEN_FIELDS = {"token": str, "expires": float, "renewAt": float, "writtenAt": float, "bootedAt": float}
_ENTRY_FIELDS = {"token": str, "variables": list, "values": str, "files": dict}


def cached_response(arguments: "Sequence[str]") -> str | None:
    """The ExecCredential for the words that follow `credential`, or None on a miss."""
    folder = folders.memory_folder()
    if not folder or REJECTED in os.environ:
        return None
    try:
        request = ExecRequest()
    except ValueError:
        return None
    for entry in read_call_file(os.path.join(folder, call_file_name(arguments, request.cluster))):
        if entry["values"] != digest(matching_variables(entry["variables"])):
            continue
        if any(file_stamp(path) != stamp for path, stamp in entry["files"].items()):
            continue
        token = read_token_file(os.path.join(folder, entry["token"]))
        if token and is_fresh(token):
            return request.response({"token": token["token"]}, token["expires"], entry.get("version"))
    return None


def call_file_name(arguments: "Sequence[str]", cluster: object) -> str:
    return "call-" + digest([arguments, cluster])


def read_call_file(path: "str | os.PathLike[str]") -> "list[dict[str, Any]]":
    entries = _read_json(path)
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if _has_fields(entry, _ENTRY_FIELDS)]


def read_token_file(path: "str | os.PathLike[str]") -> "dict[str, Any] | None":
    token = _read_json(path)
    return token if _has_fields(token, _TOKEN_FIELDS) else None


def _read_json(path: "str | os.PathLike[str]") -> "Any":
    try:
        with open(path, "rb") as file:
            return json.load(file)
    except (OSError, ValueError):
        return None


def _has_fields(value: object, types: "Mapping[str, type]") -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(name), types[name]) for name in types)


def is_fresh(token: "dict[str, Any]") -> bool:
    """Whether it is not yet due for renewal. Its times mean nothing once the clock has been set back."""
    set_back = max(token["bootedAt"] - booted_at(), token["writtenAt"] - time.time())
    return bool(time.time() < token["renewAt"] and set_back < CLOCK_TOLERANCE)


def booted_at() -> float:
    """When this machine started, by its clock. It moves only when the clock is set."""
    return time.time() - time.clock_gettime(_UPTIME)


def matching_variables(patterns: "Sequence[str]") -> dict[str, str]:
    """A pattern is a variable's name, or the start of one and `*`. Only a name can match an incidental variable."""
    matching = {name: os.environ[name] for name in patterns if name in os.environ}
    prefixes = tuple(pattern[:-1] for pattern in patterns if pattern.endswith("*"))
    if not prefixes:
        return matching
    for name in os.environ:
        if name.startswith(prefixes) and name not in _INCIDENTAL and not name.startswith(_INCIDENTAL_PREFIXES):
            matching[name] = os.environ[name]
    return matching


def file_stamp(path: str) -> list[int] | None:
    """It changes when the file does. For a relative path, it also changes with the working directory."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:40]
