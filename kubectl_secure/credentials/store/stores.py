"""The three stores of records: choose one to write to, and find what is in all of them."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from kubectl_secure.credentials.call import Storage
from kubectl_secure.credentials.store import folders
from kubectl_secure.credentials.store.files import (
    NoHome,
    lock_folder,
    locked,
    memory_folders,
    own_memory_folder,
    write_private,
)
from kubectl_secure.credentials.store.os_keyring import PROMPT_SECONDS, KeyringLocked, store_key
from kubectl_secure.credentials.store.record import Record, seal, unseal
from kubectl_secure.errors import Unavailable, UsageError

StoreKind = Literal["keyring", "memory", "disk"]
STORE_KINDS: tuple[StoreKind, ...] = ("keyring", "memory", "disk")
RECORD_SUFFIX = ".record"
# The suffix of a login that was replaced by a caller that could not open it. It is kept only to be revoked.
REPLACED_SUFFIX = ".replaced"

_MAX_RECORD_BYTES = 2**22
_KEY_BYTES = 32
_PLAIN_FILES = "or accept plain files with --token-cache-storage=disk"


@dataclass(frozen=True)
class Store:
    """Only `keyring` keeps its key apart. The other two keep it beside the records, in memory or on a disk."""

    kind: StoreKind
    folder: Path
    key: bytes = field(repr=False)

    @property
    def description(self) -> str:
        return _describe(self.kind, self.folder)

    def load(self, name: str, suffix: str = RECORD_SUFFIX) -> Record | None:
        try:
            with (self.folder / (name + suffix)).open("rb") as file:
                return unseal(file.read(_MAX_RECORD_BYTES), name, self.key)
        except (FileNotFoundError, IsADirectoryError):
            return None

    def save(self, record: Record) -> None:
        write_private(self.folder / (record.name + RECORD_SUFFIX), seal(record, self.key))

    def remove(self, name: str) -> None:
        (self.folder / (name + RECORD_SUFFIX)).unlink(missing_ok=True)


@dataclass(frozen=True)
class RecordFile:
    """One record's file, whether or not it opens. `store` is None when its key cannot be had."""

    kind: StoreKind
    path: Path
    store: Store | None
    keyring_error: KeyringLocked | None = None

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def locked(self) -> bool:
        """The keyring is locked, or out of reach, as the desktop's is over SSH."""
        return self.kind == "keyring" and not self.store

    @property
    def description(self) -> str:
        return _describe(self.kind, self.path.parent)

    def read(self) -> Record | None:
        try:
            return self.store.load(self.name, self.path.suffix) if self.store else None
        except OSError:
            return None


def _describe(kind: StoreKind, folder: Path) -> str:
    if kind == "memory":
        return f"in memory, {folders.lifetime_of(str(folder))}"
    if kind == "keyring":
        return "encrypted, with the key in the OS keyring"
    return "in plain files"


def allowed_kinds(storage: Storage) -> tuple[StoreKind, ...]:
    """The stores that a value of `--token-cache-storage` allows, best first."""
    if storage == "auto":
        return ("keyring", "memory")
    if storage == "none":
        return ()
    return (storage,)


def record_folders(kind: StoreKind) -> list[Path]:
    """Everywhere that records of this kind may be."""
    if kind == "memory":
        return [folder / "records" for folder in memory_folders()]
    state = folders.state_folder()
    return [Path(state, kind)] if state else []


def ever_used() -> bool:
    return os.path.isdir(folders.state_folder() or "") or bool(memory_folders())


def find_records(
    *,
    interactive: bool,
    name: str = "*",
    kinds: Sequence[StoreKind] = STORE_KINDS,
    suffixes: Sequence[str] = (RECORD_SUFFIX,),
) -> list[RecordFile]:
    """Looking makes no store and no key."""
    found = []
    for kind in kinds:
        for folder in record_folders(kind):
            paths = sorted(path for suffix in suffixes for path in folder.glob(name + suffix))
            if not paths:
                continue
            store = None
            keyring_error = None
            try:
                store = open_store(kind, folder, create=False, interactive=interactive)
            except KeyringLocked as error:
                keyring_error = error
            except OSError:
                pass  # Its records are listed as unreadable.
            found += [RecordFile(kind, path, store, keyring_error) for path in paths]
    return found


def open_store(kind: StoreKind, folder: Path, *, create: bool, interactive: bool) -> Store | None:
    """None when this system has no such store, or it has no key yet and none is to be made."""

    def read_key(*, create: bool) -> bytes | None:
        if kind == "keyring":
            return store_key(create=create, interactive=interactive)
        return _key_from_file(folder / "key", create=create)

    key = read_key(create=False)
    if key is None and create:
        with locked(lock_folder() / "key.lock", 2 * PROMPT_SECONDS, "the store's key"):
            key = read_key(create=True)
    return Store(kind, folder, key) if key else None


def _key_from_file(path: Path, *, create: bool) -> bytes | None:
    with contextlib.suppress(FileNotFoundError):
        key = path.read_bytes()
        if len(key) == _KEY_BYTES:
            return key
    if not create:
        return None
    key = os.urandom(_KEY_BYTES)
    write_private(path, key)
    return key


def choose_store(storage: Storage, *, durable: bool, interactive: bool) -> Store | None:
    """None means that nothing is to be kept. A locked keyring raises, and so never leads to another store."""
    kinds = allowed_kinds(storage)
    for kind in kinds:
        if durable and kind == "memory":
            continue
        folder = _folder_to_write(kind)
        store = open_store(kind, folder, create=True, interactive=interactive) if folder else None
        if store:
            return store
    if not folders.has_home() and (durable or kinds):
        raise NoHome
    if durable:
        raise UsageError(
            "this credential cannot be had again by logging in, so it needs a store that lasts, and there is none",
            f"start an OS keyring, {_PLAIN_FILES}",
        )
    if storage == "none":
        return None
    lacking = {"keyring": "no OS keyring", "memory": "no private folder in memory"}
    raise Unavailable(
        f"there is nowhere to keep a credential: {' and '.join(lacking[kind] for kind in kinds)}",
        f"keep nothing with --token-cache-storage=none, {_PLAIN_FILES}",
    )


def _folder_to_write(kind: StoreKind) -> Path | None:
    if kind == "memory":
        memory = own_memory_folder()
        return memory / "records" if memory else None
    return next(iter(record_folders(kind)), None)


def store_failure(error: OSError) -> Unavailable:
    return Unavailable(f"cannot use the credential store: {error.strerror}: {error.filename}")
