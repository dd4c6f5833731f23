"""Put short-lived tokens where the fast path finds them, and remove them again. Never a key or a refresh token."""

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from kubectl_secure.credentials import fast_path
from kubectl_secure.credentials.sources.base import IssuedCredential
from kubectl_secure.credentials.store import folders
from kubectl_secure.credentials.store.files import memory_folders, own_memory_folder, write_private

_LONGEST_LIFE = 25 * 3600
_ENTRIES_PER_CALL = 16


def token_file_name(record: str, variant: str, storage: str) -> str:
    """It depends on the storage flag, since stanzas that name different stores may hold different people's logins."""
    return f"token-{record}-{fast_path.digest([variant, storage])[:8]}"


def read(token_file: str) -> IssuedCredential | None:
    """None unless the token is there, and not yet due for renewal."""
    folder = folders.memory_folder()
    token = fast_path.read_token_file(Path(folder, token_file)) if folder else None
    if not token or not fast_path.is_fresh(token):
        return None
    return IssuedCredential(token["expires"], token["token"], renew_at=token["renewAt"])


def publish(token_file: str, issued: IssuedCredential) -> None:
    folder = own_memory_folder()
    if not folder or issued.key or issued.expires >= time.time() + _LONGEST_LIFE:
        return
    token = {
        "token": issued.token,
        "expires": float(issued.expires),
        "renewAt": float(issued.renew_at),
        "writtenAt": time.time(),
        "bootedAt": fast_path.booted_at(),
    }
    with contextlib.suppress(OSError):  # It only saves time.
        write_private(folder / token_file, json.dumps(token).encode())


def remember_call(
    call_file: str,
    token_file: str,
    variables: Sequence[str],
    file_stamps: Mapping[str, object],
    api_version: str | None,
) -> None:
    """The call's earlier entries stay, since one command line may serve several profiles."""
    folder = folders.memory_folder()
    if not folder or not Path(folder, token_file).exists():
        return
    values = fast_path.digest(fast_path.matching_variables(variables))
    entries = [
        {"token": token_file, "variables": variables, "values": values, "files": file_stamps, "version": api_version}
    ]
    for earlier in fast_path.read_call_file(Path(folder, call_file)):
        if earlier["token"] != token_file or earlier["values"] != values:
            entries.append(earlier)
    with contextlib.suppress(OSError):
        write_private(Path(folder, call_file), json.dumps(entries[:_ENTRIES_PER_CALL]).encode())


def withdraw(record: str = "*") -> None:
    for folder in memory_folders():
        for path in folder.glob(f"token-{record}-*"):
            path.unlink(missing_ok=True)
        _remove_calls_without_token(folder)


def remove_expired() -> None:
    """A file that the fast path cannot use, such as an earlier release's, goes too."""
    for folder in memory_folders():
        for path in folder.glob("token-*"):
            token = fast_path.read_token_file(path)
            if not token or token["expires"] < time.time():
                path.unlink(missing_ok=True)
        _remove_calls_without_token(folder)


def _remove_calls_without_token(folder: Path) -> None:
    for path in folder.glob("call-*"):
        if not any((folder / entry["token"]).exists() for entry in fast_path.read_call_file(path)):
            path.unlink(missing_ok=True)
