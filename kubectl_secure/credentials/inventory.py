"""Every record in every store, whether or not it opens. Looking makes no store and no key."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kubectl_secure.credentials import folders
from kubectl_secure.credentials.attempts import LOG_IN
from kubectl_secure.credentials.os_keyring import KeyringLocked
from kubectl_secure.credentials.record import Record
from kubectl_secure.credentials.store import KINDS, RECORD, Store, folders_of, memory_folders, open_store
from kubectl_secure.errors import Refused, Unavailable

# The suffix of a login that was replaced from where it could not be opened. It is kept only to be revoked.
REPLACED = ".replaced"


class KeyringOutOfReach(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "this login is stored under a key in an OS keyring that cannot be reached from here",
            "run this in the desktop session, or set DBUS_SESSION_BUS_ADDRESS as that session has it",
            f"or replace it, for every terminal, with a login that is kept in memory; {LOG_IN}",
        )


@dataclass(frozen=True)
class Holding:
    """One record's file. `store` is None when its key cannot be had."""

    kind: str
    file: Path
    store: Store | None
    keyring_fault: KeyringLocked | None = None

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def locked(self) -> bool:
        """Also as over SSH, where the desktop's keyring is out of reach."""
        return self.kind == "keyring" and not self.store

    @property
    def description(self) -> str:
        return Store(self.kind, self.file.parent, b"").description

    def read(self) -> Record | None:
        try:
            return self.store.load(self.name, self.file.suffix) if self.store else None
        except OSError:
            return None


def ever_used() -> bool:
    return os.path.isdir(folders.state_folder() or "") or bool(memory_folders())


def holdings(
    *, interactive: bool, name: str = "*", kinds: Sequence[str] = KINDS, suffixes: Sequence[str] = (RECORD,)
) -> list[Holding]:
    found = []
    for kind in kinds:
        for folder in folders_of(kind):
            files = sorted(file for suffix in suffixes for file in folder.glob(name + suffix))
            if not files:
                continue
            store, fault = None, None
            try:
                store = open_store(kind, folder, create=False, interactive=interactive)
            except KeyringLocked as error:
                fault = error
            except OSError:
                pass
            found += [Holding(kind, file, store, fault) for file in files]
    return found


def current_login(copies: Sequence[Holding], *, replacing: bool) -> Holding | None:
    """Which of one login's records to use. Earlier releases kept one for each store that a caller could reach."""
    records = {copy: record for copy in copies if (record := copy.read())}
    # An empty one is what an ended session or a killed login leaves.
    logins = [copy for copy, record in records.items() if record.state.get("scopes") or record.state.get("separate")]
    if not logins:
        for copy in copies:
            if copy.kind == "keyring" and copy not in records:
                raise copy.keyring_fault or KeyringOutOfReach()
        return next(iter(records), None)
    people = {record.state.get("sub") for record in records.values()} - {None}
    if len(people) > 1 and not replacing:
        raise Refused("logins of two people are stored for this user, so neither is used", LOG_IN)
    return max(logins, key=lambda copy: copy.file.stat().st_mtime)
