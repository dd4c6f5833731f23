"""Remove what has expired, and what killed processes left behind."""

import contextlib
import time
from collections import Counter

from kubectl_secure.credentials import live
from kubectl_secure.credentials.attempts import remove_old_failures
from kubectl_secure.credentials.files import TEMPORARY_PREFIX, locked
from kubectl_secure.credentials.record import Record
from kubectl_secure.credentials.store import (
    KINDS,
    RECORD,
    Store,
    folders_of,
    identity_lock,
    lock_folder,
    memory_folders,
)
from kubectl_secure.errors import Unavailable
from kubectl_secure.yamltext.replacement import remove_abandoned

# For one `cache` stanza, whose key may hold a variable that never has the same value twice.
_MOST_RECORDS = 16


def remove_expired_records(store: Store) -> None:
    files = []
    with contextlib.suppress(OSError):  # Another process is pruning too.
        files = sorted(store.folder.glob("*" + RECORD), key=lambda file: file.stat().st_mtime, reverse=True)
    newer: Counter[str] = Counter()
    for file in files:
        with contextlib.suppress(OSError, Unavailable):
            record = store.load(file.stem)
            if not record:
                continue
            stanza = str(record.calls[-1:])
            newer[stanza] += 1
            if _is_spent(record) or (record.kind == "cache" and newer[stanza] > _MOST_RECORDS):
                with identity_lock(record.name, 0):
                    if store.load(record.name) == record:
                        store.remove(record.name)
                        live.withdraw(record.name)


def _is_spent(record: Record) -> bool:
    """Never a certificate or a refresh token: a wrong clock must not destroy what only a person can get again."""
    if record.kind == "certificate" or {"refresh_token", "separate", "unrevoked"} & set(record.state):
        return False
    ends = [issued.expires for issued in record.issued.values()]
    ends += record.state.get("leases", {}).values()
    return max(ends, default=0) < time.time()


def remove_leftovers() -> None:
    """Expired live tokens, half-written files, and the locks and failure notes that nobody uses."""
    locks = lock_folder()
    with contextlib.suppress(OSError):
        live.remove_expired()
        remove_old_failures()
    for folder in (locks, *memory_folders(), *(folder for kind in KINDS for folder in folders_of(kind))):
        remove_abandoned(folder, TEMPORARY_PREFIX)
    for lock in locks.glob("*.lock"):
        with contextlib.suppress(OSError, Unavailable), locked(lock, 0, "it"):
            pass  # To release a lock removes its file.
