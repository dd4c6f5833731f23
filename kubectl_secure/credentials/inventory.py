"""Every record in every store, whether or not it opens. Looking makes no store and no key."""

import os
from dataclasses import dataclass
from pathlib import Path

from kubectl_secure.credentials import folders
from kubectl_secure.credentials.os_keyring import KeyringLocked
from kubectl_secure.credentials.record import Record
from kubectl_secure.credentials.store import KINDS, Store, folder_of, open_store, record_files


@dataclass(frozen=True)
class Holding:
    """One record's file. `store` is None when its key cannot be had."""

    kind: str
    file: Path
    store: Store | None
    locked: bool = False

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def description(self) -> str:
        return Store(self.kind, self.file.parent, b"").description

    def read(self) -> Record | None:
        try:
            return self.store.load(self.name) if self.store else None
        except OSError:
            return None


def ever_used() -> bool:
    return os.path.isdir(folders.state_folder()) or folders.memory_folder() is not None


def holdings(*, interactive: bool) -> list[Holding]:
    found = []
    for kind in KINDS:
        folder = folder_of(kind)
        if not folder or not (files := record_files(folder)):
            continue
        try:
            store = open_store(kind, create=False, interactive=interactive)
            locked = kind == "keyring" and not store  # As over SSH, where the desktop's keyring is out of reach.
        except (KeyringLocked, OSError) as error:
            store, locked = None, isinstance(error, KeyringLocked)
        found += [Holding(kind, file, store, locked) for file in files]
    return found
