"""Remove what has expired, and what killed processes left behind."""

import contextlib
import time
from collections import Counter

from kubectl_secure.credentials.fast_path import digest
from kubectl_secure.credentials.store import live_tokens
from kubectl_secure.credentials.store.attempts import remove_old_failures
from kubectl_secure.credentials.store.files import TEMPORARY_PREFIX, identity_lock, lock_folder, locked, memory_folders
from kubectl_secure.credentials.store.record import Record
from kubectl_secure.credentials.store.stores import RECORD_SUFFIX, STORE_KINDS, Store, record_folders
from kubectl_secure.errors import Unavailable
from kubectl_secure.yamltext.atomic_write import remove_abandoned


def remove_expired_records(store: Store) -> None:
    try:
        newest_first = sorted(store.folder.glob("*" + RECORD_SUFFIX), key=lambda path: -path.stat().st_mtime)
    except OSError:
        return  # Another process is pruning too.
    counts: Counter[str] = Counter()
    for path in newest_first:
        # Unavailable means that another process holds the record's lock.
        with contextlib.suppress(OSError, Unavailable):
            record = store.load(path.stem)
            if not record:
                continue
            stanza = digest([record.kind, record.settings[-1:]])
            counts[stanza] += 1
            if _can_go(record, rank=counts[stanza]):
                _remove_if_unchanged(store, record)


def _can_go(record: Record, rank: int) -> bool:
    """`rank` is 1 for its stanza's newest record. A wrong clock must not destroy what only a person can replace."""
    ends = [issued.expires for issued in record.issued.values()]
    source = record.source()
    if not source:
        return not record.state and max(ends, default=0) < time.time()
    if source.needs_approval:
        return False
    ends.append(source.state_expires(record.state))
    return max(ends) < time.time() or rank > source.max_records


def _remove_if_unchanged(store: Store, record: Record) -> None:
    with identity_lock(record.name, timeout=0):
        if store.load(record.name) == record:
            store.remove(record.name)
            live_tokens.withdraw(record.name)


def remove_leftovers() -> None:
    """Expired live tokens, half-written files, and the locks and failure notes that nobody uses."""
    locks = lock_folder()
    with contextlib.suppress(OSError):
        live_tokens.remove_expired()
        remove_old_failures()
    every_folder = [locks, *memory_folders()]
    for kind in STORE_KINDS:
        every_folder += record_folders(kind)
    for folder in every_folder:
        remove_abandoned(folder, TEMPORARY_PREFIX)
    for lock in locks.glob("*.lock"):
        with contextlib.suppress(OSError, Unavailable), locked(lock, 0, "it"):
            pass  # To release a lock removes its file.
