"""Choose where records live, and read and write them there."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_secure.credentials import folders
from kubectl_secure.credentials.files import locked, write_private
from kubectl_secure.credentials.hit import digest
from kubectl_secure.credentials.os_keyring import PROMPT_SECONDS, store_key
from kubectl_secure.credentials.record import Record, seal, unseal
from kubectl_secure.errors import Unavailable, UsageError

KINDS = ("keyring", "memory", "disk")
MAX_RECORD_BYTES = 2**22
RECORD = ".record"
_NO_HOME = ("there is nowhere to keep a credential, since HOME names no usable folder", "set HOME to a folder of yours")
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

    def load(self, name: str, suffix: str = RECORD) -> Record | None:
        try:
            with (self.folder / (name + suffix)).open("rb") as file:
                return unseal(file.read(MAX_RECORD_BYTES), name, self.key)
        except (FileNotFoundError, IsADirectoryError):
            return None

    def save(self, record: Record) -> None:
        write_private(self.folder / (record.name + RECORD), seal(record, self.key))

    def remove(self, name: str) -> None:
        (self.folder / (name + RECORD)).unlink(missing_ok=True)


def own_memory_folder() -> Path | None:
    """Made if need be. Its place is noted with the durable records, so that callers who have another can find it."""
    folder = folders.memory_folder(create=True)
    if not folder:
        return None
    base, state = os.path.dirname(folder), _writable_state_folder()
    if state:
        note = state / "runtime" / digest(base)
        with contextlib.suppress(OSError):
            if not note.exists():
                write_private(note, os.fsencode(base))
    return Path(folder)


def memory_folders() -> list[Path]:
    bases, state = [], folders.state_folder()
    for note in Path(state, "runtime").glob("[!.]*") if state else ():
        with contextlib.suppress(OSError):
            base = os.fsdecode(note.read_bytes())
            bases.append(base)
            if not os.path.isdir(base):
                note.unlink()
    return [Path(folder) for folder in folders.existing_memory_folders(bases)]


def folders_of(kind: str) -> list[Path]:
    """Everywhere that records of this kind may be."""
    if kind == "memory":
        return [folder / "records" for folder in memory_folders()]
    state = folders.state_folder()
    return [Path(state, kind)] if state else []


def kinds_for(storage: str) -> tuple[str, ...]:
    """The stores that a value of `--token-cache-storage` allows, best first."""
    return {"auto": ("keyring", "memory"), "none": ()}.get(storage, (storage,))


def open_store(kind: str, folder: Path, *, create: bool, interactive: bool) -> Store | None:
    """None when this system has no such store, or it has no key yet and none is to be made."""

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
    wanted = kinds_for(storage)
    for kind in wanted:
        folder = None if durable and kind == "memory" else _folder_to_write(kind)
        store = folder and open_store(kind, folder, create=True, interactive=interactive)
        if store:
            return store
    if not folders.has_home() and (durable or wanted):
        raise Unavailable(*_NO_HOME)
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


def _folder_to_write(kind: str) -> Path | None:
    if kind == "memory":
        memory = own_memory_folder()
        return memory / "records" if memory else None
    return next(iter(folders_of(kind)), None)


def _writable_state_folder() -> Path | None:
    state = folders.state_folder()
    if not state:
        return None
    with contextlib.suppress(OSError):
        os.makedirs(state, 0o700, exist_ok=True)
    return Path(state) if os.access(state, os.W_OK) else None


def lock_folder() -> Path:
    """With the durable records, since callers that share those may not share a folder in memory."""
    parent = _writable_state_folder() or own_memory_folder() or folders.state_folder()
    if not parent:
        raise Unavailable(*_NO_HOME)
    return Path(parent, "locks")


def identity_lock(
    name: str, patience: float, on_wait: Callable[[], None] | None = None
) -> contextlib.AbstractContextManager[None]:
    return locked(lock_folder() / f"{name}.lock", patience, "this login", on_wait)
