"""Answer from a live token in memory, before anything else is imported. Every kubectl command comes through here.

A call is known by its arguments and cluster. Its `call-` file names the `token-` files that have answered it, each
with the variables and files on which that choice rested. Nothing here parses a flag, so any doubt is a miss.
"""

import hashlib
import json
import os
import time

from kubectl_secure.credentials import folders, protocol
from kubectl_secure.exec_credential import EXEC_INFO

TYPE_CHECKING = False  # To import `typing` for this would slow every hit.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# Set by our own commands after a 401, to the digest of the credential that was rejected.
REJECTED = "KUBECTL_SECURE_REJECTED"
# The records that the callers above us hold locked. To wait for one of them would be to wait for ourselves.
HELD = "KUBECTL_SECURE_HOLDING"
# Variables that differ from one terminal, command or service run to the next, and choose nobody's identity.
_INCIDENTAL = (
    *("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY"),
    *("TERM", "TMUX_PANE", "GPG_TTY", "KUBECTL_PATH", EXEC_INFO, REJECTED, HELD),
    *("INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "MANAGERPID", "MAINPID", "WATCHDOG_PID", "LISTEN_PID"),
)
_INCIDENTAL_PREFIXES = (
    *("TERM_", "ITERM_", "GNOME_TERMINAL_", "KONSOLE_", "KITTY_", "WEZTERM_", "XDG_SESSION_"),
    *("ATUIN_", "MCFLY_", "STARSHIP_", "HYPERFINE_", "MEMORY_PRESSURE_", "TRIGGER_TIMER_"),
)
# A clock that goes back by less than this many seconds is taken to be unchanged.
CLOCK_TOLERANCE = 5.0
# It counts time asleep, and nobody can set it.
_UPTIME = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def environment(patterns: "Sequence[str]" = ("*",)) -> dict[str, str]:
    """A pattern is a variable's name, or the start of one and `*`. Only a name can pick an incidental variable."""
    prefixes = tuple(pattern[:-1] for pattern in patterns if pattern.endswith("*"))
    chosen = {name: os.environ[name] for name in patterns if name in os.environ}
    for name in os.environ if prefixes else ():
        if name.startswith(prefixes) and name not in _INCIDENTAL and not name.startswith(_INCIDENTAL_PREFIXES):
            chosen[name] = os.environ[name]
    return chosen


def booted_at() -> float:
    """When this machine started, by its clock. It moves only when the clock is set."""
    return time.time() - time.clock_gettime(_UPTIME)


def is_fresh(live: "dict[str, Any]") -> bool:
    """A token's times mean nothing once the clock has been set back."""
    set_back = max(live["bootedAt"] - booted_at(), live["writtenAt"] - time.time())
    return bool(time.time() < live["renewAt"] and set_back < CLOCK_TOLERANCE)


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:40]


def call_name(arguments: list[str], cluster: object) -> str:
    return "call-" + digest([arguments, cluster])


def stamp(path: str) -> list[int] | None:
    """It changes when the file does. A relative path is looked up afresh, so another working folder is a change."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def answer(arguments: list[str]) -> str | None:
    folder = folders.memory_folder()
    if not folder or REJECTED in os.environ:
        return None
    try:
        request = protocol.Request()
        with open(os.path.join(folder, call_name(arguments, request.cluster)), "rb") as file:
            earlier = json.load(file)
        for call in earlier:
            if call["values"] != digest(environment(call["variables"])):
                continue
            if any(stamp(path) != seen for path, seen in call["files"].items()):
                continue
            with open(os.path.join(folder, call["token"]), "rb") as file:
                live = json.load(file)
            if is_fresh(live):
                return request.answer({"token": live["token"]}, live["expires"], call["version"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    return None
