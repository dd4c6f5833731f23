"""Put short-lived tokens where a cache hit finds them, and take them away again. Never a key or a refresh token."""

import contextlib
import json
import time
from collections.abc import Mapping
from pathlib import Path

from kubectl_secure.credentials import folders
from kubectl_secure.credentials.files import write_private
from kubectl_secure.credentials.hit import digest
from kubectl_secure.credentials.source import Issued

_LONGEST_LIFE = 25 * 3600


def _token_name(record: str, variant: str) -> str:
    return f"token-{record}-{digest(variant)[:8]}"


def read(record: str, variant: str) -> Issued | None:
    folder = folders.memory_folder()
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if folder:
            live = json.loads(Path(folder, _token_name(record, variant)).read_bytes())
            return Issued(float(live["expires"]), str(live["token"]), renew_at=float(live["renewAt"]))
    return None


def publish(record: str, variant: str, issued: Issued) -> None:
    folder = folders.memory_folder(create=True)
    if folder and not issued.key and issued.expires < time.time() + _LONGEST_LIFE:
        live = {"token": issued.token, "expires": issued.expires, "renewAt": issued.renew_at}
        with contextlib.suppress(OSError):  # It only saves time.
            write_private(Path(folder, _token_name(record, variant)), json.dumps(live).encode())
            for path in (*Path(folder).glob("call-*"), *Path(folder).glob("token-*")):
                if path.stat().st_mtime < time.time() - _LONGEST_LIFE:
                    path.unlink()


def remember_call(call: str, record: str, variant: str, files: Mapping[str, object], version: str | None) -> None:
    if folder := folders.memory_folder():
        entry = {"token": _token_name(record, variant), "files": files, "version": version}
        with contextlib.suppress(OSError):
            write_private(Path(folder, call), json.dumps(entry).encode())


def withdraw(record: str = "*") -> None:
    if folder := folders.memory_folder():
        for path in Path(folder).glob(f"token-{record}-*"):
            path.unlink(missing_ok=True)
