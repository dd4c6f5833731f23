"""Answer from a live token in memory, before anything else is imported. Every kubectl command comes through here.

A call is known by its arguments, environment and cluster. Its `call-` file names the `token-` file that answered it
last time, and the files on which that choice rested. Nothing here parses a flag, so any doubt is a miss.
"""

import hashlib
import json
import os
import time

from kubectl_secure.credentials import folders, protocol

# Set by our own commands after a 401, to the digest of the credential that was rejected.
REJECTED = "KUBECTL_SECURE_REJECTED"
# The records that the callers above us hold locked. To wait for one of them would be to wait for ourselves.
HELD = "KUBECTL_SECURE_HOLDING"
# Variables that differ from one terminal or caller to the next, and choose nobody's identity.
_INCIDENTAL = (
    *("_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "WINDOWID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY"),
    *("TERM", "TMUX_PANE", "GPG_TTY", "KUBECTL_PATH", protocol.EXEC_INFO, REJECTED, HELD),
)
_INCIDENTAL_PREFIXES = ("TERM_", "ITERM_", "GNOME_TERMINAL_", "KONSOLE_", "KITTY_", "WEZTERM_", "XDG_SESSION_")


def environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name not in _INCIDENTAL and not name.startswith(_INCIDENTAL_PREFIXES)
    }


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:40]


def call_name(arguments: list[str], cluster: object) -> str:
    return "call-" + digest([arguments, cluster, environment()])


def stamp(path: str) -> list[int] | None:
    """It changes when the file does. A relative path is looked up afresh, so another working folder is a change."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns]


def answer(arguments: list[str]) -> str | None:
    folder = folders.memory_folder()
    if not folder or REJECTED in os.environ:
        return None
    try:
        request = protocol.Request()
        with open(os.path.join(folder, call_name(arguments, request.cluster)), "rb") as file:
            call = json.load(file)
        with open(os.path.join(folder, call["token"]), "rb") as file:
            live = json.load(file)
        if time.time() < live["renewAt"] and all(stamp(path) == seen for path, seen in call["files"].items()):
            return request.answer({"token": live["token"]}, live["expires"], call["version"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    return None
