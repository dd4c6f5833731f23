"""Put short-lived tokens where a cache hit finds them, and take them away again. Never a key or a refresh token."""

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kubectl_secure.credentials import folders, hit
from kubectl_secure.credentials.files import write_private
from kubectl_secure.credentials.source import Issued
from kubectl_secure.credentials.store import memory_folders, own_memory_folder

_LONGEST_LIFE = 25 * 3600
_ANSWERS_PER_CALL = 16
_DAMAGED = (OSError, ValueError, LookupError, TypeError)


def token_name(record: str, variant: str, storage: str) -> str:
    """With the storage flag, since stanzas that name different stores may hold different people's logins."""
    return f"token-{record}-{hit.digest([variant, storage])[:8]}"


def read(name: str) -> Issued | None:
    """None unless the token is there, and not yet due for renewal."""
    folder = folders.memory_folder()
    with contextlib.suppress(*_DAMAGED):
        if folder:
            live = json.loads(Path(folder, name).read_bytes())
            if hit.is_fresh(live):
                return Issued(float(live["expires"]), str(live["token"]), renew_at=float(live["renewAt"]))
    return None


def publish(name: str, issued: Issued) -> None:
    folder = own_memory_folder()
    if folder and not issued.key and issued.expires < time.time() + _LONGEST_LIFE:
        live = {"token": issued.token, "expires": issued.expires, "renewAt": issued.renew_at}
        live |= {"writtenAt": time.time(), "bootedAt": hit.booted_at()}
        with contextlib.suppress(OSError):  # It only saves time.
            write_private(folder / name, json.dumps(live).encode())


def remember_call(
    call: str, token: str, variables: Sequence[str], files: Mapping[str, object], version: str | None
) -> None:
    """Beside the call's earlier answers, since one command line may serve several profiles."""
    folder = folders.memory_folder()
    if not folder or not Path(folder, token).exists():
        return
    values = hit.digest(hit.environment(variables))
    answer = {"token": token, "variables": variables, "values": values, "files": files, "version": version}
    earlier = [each for each in _answers(Path(folder, call)) if (each["token"], each["values"]) != (token, values)]
    with contextlib.suppress(OSError):
        write_private(Path(folder, call), json.dumps([answer, *earlier][:_ANSWERS_PER_CALL]).encode())


def withdraw(record: str = "*") -> None:
    """From every folder in memory: a cron job and a desktop do not use the same one."""
    for folder in memory_folders():
        for path in folder.glob(f"token-{record}-*"):
            path.unlink(missing_ok=True)
        _remove_calls_without_token(folder)


def remove_expired() -> None:
    for folder in memory_folders():
        for path in folder.glob("token-*"):
            with contextlib.suppress(*_DAMAGED):
                if json.loads(path.read_bytes())["expires"] < time.time():
                    path.unlink()
        _remove_calls_without_token(folder)


def _remove_calls_without_token(folder: Path) -> None:
    for path in folder.glob("call-*"):
        if not any((folder / answer["token"]).exists() for answer in _answers(path)):
            path.unlink(missing_ok=True)


def _answers(call: Path) -> list[dict[str, Any]]:
    try:
        return [answer for answer in json.loads(call.read_bytes()) if answer["token"] and answer["values"]]
    except _DAMAGED:
        return []
