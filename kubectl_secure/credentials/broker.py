"""Serve one call: lock, read again, obtain, save, and only then answer."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kubectl_secure.cluster.exec_plugin import fingerprint
from kubectl_secure.console import console
from kubectl_secure.credentials import hit, live
from kubectl_secure.credentials.attempts import Attempts
from kubectl_secure.credentials.files import locked
from kubectl_secure.credentials.os_keyring import PROMPT_SECONDS
from kubectl_secure.credentials.record import Record
from kubectl_secure.credentials.source import Caller, Issued, Session, Shield, Source
from kubectl_secure.credentials.store import Store, choose_store, lock_folder
from kubectl_secure.errors import Failure, Unavailable, UsageError

_STILL_GOOD_SECONDS = 2.0


@dataclass(frozen=True)
class Call:
    """One run of `credential`, with its flags read."""

    arguments: list[str] = field(repr=False)
    source: Source
    storage: str = "auto"
    account: str = ""
    force_refresh: bool = False
    pinned_version: str | None = None


class Broker:
    def __init__(self, call: Call, cluster: Mapping[str, Any], *, interactive: bool, login: bool = False) -> None:
        self._call, self._source = call, call.source
        self._caller = Caller(cluster, interactive, self._begin_login, login)
        self._call_name = hit.call_name(call.arguments, cluster)
        # Stamped before they are read, so that a change in between shows as a change.
        self._files = {path: hit.stamp(path) for path in self._source.files()}
        self.name = hit.digest([self._source.kind, call.account, self._source.identity(self._caller)])
        self._variant = self._source.variant(self._caller)
        self._attempts = Attempts(self.name)
        self._forced = call.force_refresh or login

    def supply(self, uninterrupted: Shield = contextlib.nullcontext) -> Issued:
        self._uninterrupted = uninterrupted
        try:
            with self._lock():
                issued = self._live() or self._from_store()
        except OSError as error:
            raise Unavailable(f"cannot use the credential store: {error.strerror}: {error.filename}") from error
        if not self._forced and self._call.storage != "none":
            live.remember_call(self._call_name, self.name, self._variant, self._files, self._call.pinned_version)
        return issued

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        above = os.environ.get(hit.HELD, "")
        if self.name in above or above.count(" ") >= 8:
            raise UsageError(
                f"{self._source.label} needs a credential that comes from itself",
                "name a context whose user logs in some other way",
            )
        os.environ[hit.HELD] = f"{above} {self.name}"
        try:
            with identity_lock(self.name, self._source.patience + PROMPT_SECONDS):
                yield
        finally:
            os.environ[hit.HELD] = above

    def _live(self) -> Issued | None:
        issued = None if self._call.storage == "none" else live.read(self.name, self._variant)
        return issued if issued and self._is_fresh(issued) else None

    def _is_fresh(self, issued: Issued) -> bool:
        return not self._forced and time.time() < issued.renew_at and not _was_rejected(issued)

    def _from_store(self) -> Issued:
        if not self._caller.explicit_login and (failure := self._attempts.recent_failure(self._call_name)):
            raise failure
        try:
            store = choose_store(self._call.storage, durable=self._source.durable, interactive=self._caller.interactive)
            issued = self._current(store)
        except Failure as error:
            self._attempts.failed(self._call_name, error)
            raise
        if store:
            live.publish(self.name, self._variant, issued)
        return issued

    def _current(self, store: Store | None) -> Issued:
        record = (store and store.load(self.name)) or Record(self.name, self._source.kind, self._source.label)
        old = record.issued.get(self._variant)
        unknown_call = self._call.arguments not in record.calls
        if unknown_call:
            record.calls = [*record.calls[-15:], self._call.arguments]
        if old and self._is_fresh(old):
            if store and unknown_call:
                with contextlib.suppress(OSError):
                    store.save(record)
            return old
        if old and _was_rejected(old):
            del record.issued[self._variant]
            live.withdraw(self.name)
            old = None
        if store:
            store.save(record)  # Learn that it cannot be written now, and not after a refresh token is spent.
        return self._obtain(store, record, old)

    def _obtain(self, store: Store | None, record: Record, old: Issued | None) -> Issued:
        def save() -> None:
            try:
                if store and (record.state or record.issued):
                    store.save(record)
                elif store:
                    store.remove(record.name)
            except OSError as error:
                console.warn(f"the new credential was not saved ({error.strerror}), so you will have to log in again")

        try:
            issued = self._source.obtain(Session(record.state, save, self._uninterrupted), self._caller)
            if issued.expires < time.time() + 1:
                raise Unavailable(f"{self._source.label} gave a credential that has already expired", "check the clock")
            # After a new login, the session's other credentials may be another person's.
            if self._caller.explicit_login or any(each.subject != issued.subject for each in record.issued.values()):
                record.issued.clear()
                live.withdraw(self.name)
            record.issued[self._variant] = issued
            self._attempts.clear()
        except Failure:
            if not old or self._forced or old.expires < time.time() + _STILL_GOOD_SECONDS:
                raise
            # Try again later, and not on every call from now to the end.
            pause = min(60.0, (old.expires - time.time()) / 2)
            issued = record.issued[self._variant] = replace(old, renew_at=time.time() + pause)
        finally:
            save()
        return issued

    def _begin_login(self) -> None:
        self._attempts.begin_login(attended=self._caller.interactive or self._caller.explicit_login)


def identity_lock(name: str, patience: float) -> contextlib.AbstractContextManager[None]:
    return locked(Path(lock_folder(), f"{name}.lock"), patience, "this login")


def _was_rejected(issued: Issued) -> bool:
    return os.environ.get(hit.REJECTED) == fingerprint(issued.token, issued.certificate)
