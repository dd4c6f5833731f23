"""Serve one call: lock, read again, obtain, save, and only then answer."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kubectl_secure.credentials import hit, live, pruning
from kubectl_secure.credentials.attempts import Attempts
from kubectl_secure.credentials.inventory import REPLACED, Holding, KeyringOutOfReach, current_login, holdings
from kubectl_secure.credentials.os_keyring import PROMPT_SECONDS
from kubectl_secure.credentials.record import Record, describe_environment
from kubectl_secure.credentials.source import Caller, Issued, LoginNeeded, Session, Shield, Source
from kubectl_secure.credentials.store import Store, choose_store, identity_lock, kinds_for
from kubectl_secure.errors import Failure, Unavailable, UsageError
from kubectl_secure.kubeconfig.exec_plugin import fingerprint
from kubectl_secure.terminal.console import console

_STILL_GOOD_SECONDS = 2.0
# They choose no account, but decide which files are read and which program may run.
_LOOKUP_VARIABLES = ("HOME", "PATH", "KUBERC", "KUBECTL_KUBERC")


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
        self._caller = Caller(cluster, interactive, self._begin_login, login, self._check_login)
        self._headless = not (interactive or login or self._source.has_display())
        # Stamped before they are read, so that a change in between shows as a change.
        self._files = {path: hit.stamp(path) for path in self._source.files()}
        self.name = self._identity_name()
        self._variant = self._source.variant(self._caller)
        self._token_name = live.token_name(self.name, self._variant, call.storage)
        self._attempts = Attempts(self.name)
        self._forced = call.force_refresh or login
        self._login_begun = False
        self._may_publish = call.storage != "none"
        # This login's records in other stores than the one in use.
        self._other_copies: list[Holding] = []

    def supply(self, uninterrupted: Shield = contextlib.nullcontext) -> Issued:
        self._uninterrupted = uninterrupted
        try:
            with self._refusing_loops():
                if not self._source.cacheable():
                    return self._from_source(Session({}, lambda: None))
                issued = self._live() or self._under_lock()
        except OSError as error:
            raise Unavailable(f"cannot use the credential store: {error.strerror}: {error.filename}") from error
        if self._may_publish and not self._forced and self._source.inputs_are_listed():
            call_name = hit.call_name(self._call.arguments, self._caller.cluster)
            variables = [*self._source.variables(), *_LOOKUP_VARIABLES]
            live.remember_call(call_name, self._token_name, variables, self._files, self._call.pinned_version)
        return issued

    def open_record(self) -> tuple[Store | None, Record]:
        """Call it under the identity's lock. A person's login stays in the store that has it, whoever asks."""
        storage, interactive = self._call.storage, self._caller.interactive
        copies = self._login_copies() if self._source.is_login else []
        current = current_login(copies, replacing=self._caller.explicit_login)
        store = (
            current.store if current else choose_store(storage, durable=self._source.durable, interactive=interactive)
        )
        self._other_copies = [copy for copy in copies if not store or copy.file.parent != store.folder]
        if any(copy.locked for copy in self._other_copies):
            self._may_publish = False  # That one may be another person's, and its callers read live tokens too.
        record = (store and store.load(self.name)) or Record(self.name, self._source.kind, self._source.label)
        return store, record

    def _identity_name(self) -> str:
        return hit.digest([self._source.kind, self._call.account, self._source.identity(self._caller)])

    def _login_copies(self) -> list[Holding]:
        return holdings(interactive=self._caller.interactive, name=self.name, kinds=kinds_for(self._call.storage))

    @contextlib.contextmanager
    def _refusing_loops(self) -> Iterator[None]:
        above = os.environ.get(hit.HELD, "")
        if self.name in above or above.count(" ") >= 8:
            raise UsageError(
                f"{self._source.label} needs a credential that comes from itself",
                "name a context whose user logs in some other way",
            )
        os.environ[hit.HELD] = f"{above} {self.name}"
        try:
            yield
        finally:
            os.environ[hit.HELD] = above

    def _lock(self) -> contextlib.AbstractContextManager[None]:
        on_wait = None if self._headless else self._attempts.cancel_headless_login
        return identity_lock(self.name, self._source.patience + PROMPT_SECONDS, on_wait)

    def _under_lock(self) -> Issued:
        try:
            with self._lock():
                return self._live() or self._from_store()
        except KeyringOutOfReach:
            if not self._caller.explicit_login:
                raise
        return self._replace_unreachable_login()

    def _live(self) -> Issued | None:
        issued = live.read(self._token_name) if self._may_publish else None
        return issued if issued and self._is_fresh(issued) else None

    def _is_fresh(self, issued: Issued) -> bool:
        return not self._forced and time.time() < issued.renew_at and not _was_rejected(issued)

    def _from_store(self) -> Issued:
        attempt = hit.digest([self._call.arguments, self._caller.cluster, hit.environment()])
        if not self._caller.explicit_login and (failure := self._attempts.recent_failure(attempt)):
            raise failure
        try:
            store, record = self.open_record()
            if self._source.is_login:
                self._revoke_replaced(holdings(interactive=False, name=self.name, suffixes=[REPLACED]))
            issued = self._current(store, record)
        except Failure as error:
            self._attempts.failed(attempt, error)
            raise
        finally:
            pruning.remove_leftovers()
        if self._may_publish:
            live.publish(self._token_name, issued)
        if store:
            pruning.remove_expired_records(store)
        return issued

    def _current(self, store: Store | None, record: Record) -> Issued:
        old = record.issued.get(self._variant)
        # The first release noted no time of receipt, and gave each stanza a token with all the session's scopes.
        if old and not old.received and self._source.has_other_scopes(record.state):
            old = None
        if old:
            old = old.by_present_clock()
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
        record.environment = describe_environment(self._source.variables())
        record.cluster = hit.digest(self._caller.cluster)
        if store:
            store.save(record)  # Learn that it cannot be written now, and not after a refresh token is spent.
        return self._obtain(store, record, old)

    def _obtain(self, store: Store | None, record: Record, old: Issued | None) -> Issued:
        def save() -> None:
            if session.person_changed:
                session.person_changed = False
                record.issued.clear()
                live.withdraw(self.name)
            try:
                if store and (record.state or record.issued):
                    store.save(record)
                elif store:
                    store.remove(record.name)
            except OSError as error:
                console.warn(f"the new credential was not saved ({error.strerror}), so you will have to log in again")

        session = Session(record.state, save, self._uninterrupted)
        try:
            issued = self._from_source(session)
            if self._caller.explicit_login:
                record.issued.clear()
                live.withdraw(self.name)
            record.issued = {variant: each for variant, each in record.issued.items() if each.expires > time.time()}
            # A plugin that logs in writes down its account as it runs. The answer is then not that of the old files.
            if self._identity_name() != self.name:
                self._may_publish = False
            else:
                record.issued[self._variant] = issued
            self._attempts.clear()
        except Failure:
            if not old or self._forced or self._variant not in record.issued:
                raise
            if old.expires < time.time() + _STILL_GOOD_SECONDS:
                raise
            # Try again later, and not on every call from now to the end.
            pause = min(60.0, (old.expires - time.time()) / 2)
            issued = record.issued[self._variant] = replace(old, renew_at=time.time() + pause)
            return issued
        finally:
            save()
        if self._login_begun:
            self._retire(self._other_copies)
        return issued

    def _from_source(self, session: Session) -> Issued:
        issued = self._source.obtain(session, self._caller)
        if issued.expires < time.time() + 1:
            raise Unavailable(f"{self._source.label} gave a credential that has already expired", "check the clock")
        return issued.stamped()

    def _replace_unreachable_login(self) -> Issued:
        """The person logs in without the lock, so that the callers who can open the old login are not held up."""
        store = choose_store(self._call.storage, durable=False, interactive=self._caller.interactive)
        assert store
        record = Record(self.name, self._source.kind, self._source.label, [self._call.arguments])
        issued = record.issued[self._variant] = self._from_source(Session(record.state, lambda: None))
        with self._lock(), self._uninterrupted():
            self._retire(self._login_copies())
            store.save(record)
            live.publish(self._token_name, issued)
            self._attempts.clear()
        console.note(f"the new login is kept {store.description}, and serves every terminal")
        return issued

    def _retire(self, copies: list[Holding]) -> None:
        """After a new login, no earlier record of it may be used again."""
        retired = [replace(copy, file=copy.file.replace(copy.file.with_suffix(REPLACED))) for copy in copies]
        if retired:
            live.withdraw(self.name)
            self._may_publish = True
        if any(copy.locked for copy in retired):
            console.note("the earlier login will be revoked by the next command that can reach the keyring")
        self._revoke_replaced(retired)

    def _revoke_replaced(self, copies: list[Holding]) -> None:
        for copy in copies:
            if copy.locked:
                continue
            try:
                if record := copy.read():
                    self._source.revoke(record.state)
                copy.file.unlink()
            except Failure as error:
                console.debug(f"an earlier login is not revoked yet: {error.message}")

    def _begin_login(self) -> None:
        if not self._login_begun:
            attended = self._caller.interactive or self._caller.explicit_login
            self._attempts.begin_login(attended=attended, headless=self._headless)
        self._login_begun = True

    def _check_login(self) -> None:
        if self._headless and not self._attempts.unanswered:
            raise LoginNeeded("a command with a terminal or a display has taken over this login", "run this again")


def _was_rejected(issued: Issued) -> bool:
    return os.environ.get(hit.REJECTED) == fingerprint(issued.token, issued.certificate)
