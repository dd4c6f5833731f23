"""Choose where records live, and read and write them there."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_secure.credentials import folders
from kubectl_secure.credentials.files import locked, write_private
from kubectl_secure.credentials.os_keyring import PROMPT_SECONDS, store_key
from kubectl_secure.credentials.record import Record, seal, unseal
from kubectl_secure.errors import Unavailable, UsageError

KINDS = ("keyring", "memory", "disk")
MAX_RECORD_BYTES = 2**22
_SUFFIX = ".record"
_PLAIN_FILES = "or accept plain files with --token-cache-storage=disk"


@dataclass(frozen=True)
class Store:
    """Only `keyring` keeps its key apart. The other two keep it beside the records, in memory or on a disk."""

    kind: str
    folder: Path
    key: bytes = field(repr=False)

    @property
    def description(self) -> str:
        if self.kind == "memory":
            return f"in memory, {folders.lifetime_of(str(self.folder))}"
        return "encrypted, with the key in the OS keyring" if self.kind == "keyring" else "in plain files"

    def load(self, name: str) -> Record | None:
        try:
            with (self.folder / (name + _SUFFIX)).open("rb") as file:
                return unseal(file.read(MAX_RECORD_BYTES), name, self.key)
        except (FileNotFoundError, IsADirectoryError):
            return None

    def save(self, record: Record) -> None:
        write_private(self.folder / (record.name + _SUFFIX), seal(record, self.key))

    def records(self) -> Iterator[Record]:
        return filter(None, (self.load(path.stem) for path in record_files(self.folder)))

    def remove(self, name: str) -> None:
        (self.folder / (name + _SUFFIX)).unlink(missing_ok=True)


def record_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*" + _SUFFIX))


def folder_of(kind: str, *, create: bool = False) -> Path | None:
    if kind != "memory":
        return Path(folders.state_folder(), kind)
    memory = folders.memory_folder(create=create)
    return Path(memory, "records") if memory else None


def open_store(kind: str, *, create: bool, interactive: bool) -> Store | None:
    """None when this system has no such store, or it is not there yet and is not to be made."""
    folder = folder_of(kind, create=create)
    if folder is None or not (create or folder.is_dir()):
        return None

    def key(create: bool) -> bytes | None:
        if kind == "keyring":
            return store_key(create=create, interactive=interactive)
        with contextlib.suppress(FileNotFoundError):
            if len(found := (folder / "key").read_bytes()) == 32:
                return found
        if create:
            write_private(folder / "key", os.urandom(32))
        return key(False) if create else None

    found = key(False)
    if found is None and create:
        with locked(lock_folder() / "key.lock", 2 * PROMPT_SECONDS, "the store's key"):
            found = key(True)
    return Store(kind, folder, found) if found else None


def choose_store(storage: str, *, durable: bool, interactive: bool) -> Store | None:
    """For `--token-cache-storage`. None means that nothing is to be kept. A locked keyring raises, so it ends here."""
    wanted = {"auto": ("keyring", "memory"), "none": ()}.get(storage, (storage,))
    for kind in wanted:
        if not (durable and kind == "memory") and (store := open_store(kind, create=True, interactive=interactive)):
            return store
    if durable:
        raise UsageError(
            "this credential cannot be had again by logging in, so it needs a store that lasts, and there is none",
            f"start an OS keyring, {_PLAIN_FILES}",
        )
    if storage == "none":
        return None
    lacking = {"keyring": "no OS keyring", "memory": "no private folder in memory"}
    raise Unavailable(
        f"there is nowhere to keep a credential: {' and '.join(lacking[kind] for kind in wanted)}",
        f"keep nothing with --token-cache-storage=none, {_PLAIN_FILES}",
    )


def lock_folder() -> Path:
    """With the durable records, since callers that share those may not share a folder in memory."""
    folder = Path(folders.state_folder(), "locks")
    with contextlib.suppress(OSError):
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
    if not os.access(folder, os.W_OK) and (memory := folders.memory_folder(create=True)):
        return Path(memory, "locks")
    return folder
