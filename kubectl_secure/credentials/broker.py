"""Serve a call that missed the fast path: lock, read the store, ask the source, save, and only then answer."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from kubectl_secure.credentials import fast_path
from kubectl_secure.credentials.call import Call
from kubectl_secure.credentials.protocol import ExecRequest
from kubectl_secure.credentials.sources.base import (
    LOG_IN,
    Caller,
    IssuedCredential,
    LoginNeeded,
    PostponeSignals,
    SourceState,
)
from kubectl_secure.credentials.store import live_tokens, pruning
from kubectl_secure.credentials.store.attempts import Attempts
from kubectl_secure.credentials.store.files import identity_lock
from kubectl_secure.credentials.store.os_keyring import PROMPT_SECONDS
from kubectl_secure.credentials.store.record import Record, variable_digests
from kubectl_secure.credentials.store.stores import (
    REPLACED_SUFFIX,
    RecordFile,
    Store,
    allowed_kinds,
    choose_store,
    find_records,
    store_failure,
)
from kubectl_secure.errors import Failure, Refused, Unavailable, UsageError
from kubectl_secure.exec_credential import EXEC_INFO
from kubectl_secure.kubeconfig.exec_plugin import fingerprint, terminal_is_free
from kubectl_secure.terminal.console import console

# After a failed renewal, the old credential is served if it has this much life left.
_STILL_GOOD_SECONDS = 2.0
# How many of our plugins may be waiting for one another, each through the next one's context.
_DEEPEST_NESTING = 8
# They choose no account, but decide which files are read and which program may run.
_LOOKUP_VARIABLES = ("HOME", "PATH", "KUBERC", "KUBECTL_KUBERC")


class KeyringOutOfReach(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "this login is stored under a key in an OS keyring that cannot be reached from here",
            "run this in the desktop session, or set DBUS_SESSION_BUS_ADDRESS as that session has it",
            f"or replace it, for every terminal, with a login that is kept in memory; {LOG_IN}",
        )


def exec_credential(call: Call, uninterrupted: PostponeSignals) -> str:
    """The ExecCredential for the request in KUBERNETES_EXEC_INFO."""
    try:
        request = ExecRequest()
    except ValueError as error:
        raise UsageError(f"{EXEC_INFO}: {error}") from error
    # One client says `interactive` of a terminal on stdout, and k9s says it of a terminal that it has taken over.
    interactive = (request.interactive or not request.is_given) and terminal_is_free()
    broker = Broker(call, request.cluster, interactive=interactive, api_version=request.api_version)
    issued = broker.supply(uninterrupted)
    status = {"token": issued.token, "clientCertificateData": issued.certificate, "clientKeyData": issued.key}
    return request.response(status, issued.expires, call.options.api_version)


def record_name(call: Call, cluster: Mapping[str, Any]) -> str:
    """The name of the record that this call uses, in the present environment."""
    return fast_path.digest([call.source.kind, call.options.account, call.source.identity(Caller(cluster))])


class Broker:
    """For one call. `login` is for `auth login`, which wants a new login and no stored credential."""

    def __init__(
        self,
        call: Call,
        cluster: Mapping[str, Any],
        *,
        interactive: bool,
        login: bool = False,
        api_version: str | None = None,
    ) -> None:
        self._call = call
        self._source = call.source
        self._storage = call.options.storage
        self._caller = Caller(
            cluster=cluster,
            interactive=interactive,
            begin_login=self._begin_login,
            explicit_login=login,
            check_login=self._check_login,
            api_version=api_version or call.options.api_version,
        )
        self._headless = not (interactive or login or self._source.has_display())
        # Stamped before they are read, so that a change in between shows as a change.
        self._file_stamps = {path: fast_path.file_stamp(path) for path in self._source.files()}
        self.name = record_name(call, cluster)
        self._variant = self._source.variant(self._caller)
        self._token_file = live_tokens.token_file_name(self.name, self._variant, self._storage)
        self._attempts = Attempts(self.name)
        self._forced = call.options.force_refresh or login
        self._login_begun = False
        self._uses_live_token = self._storage != "none"
        # This login's records in other stores than the one in use.
        self._other_copies: list[RecordFile] = []

    def supply(self, uninterrupted: PostponeSignals = contextlib.nullcontext) -> IssuedCredential:
        self._uninterrupted = uninterrupted
        try:
            with self._refusing_loops():
                if not self._source.cacheable():
                    return self._from_source(SourceState({}, lambda: None))
                issued = self._live_token() or self._under_lock()
        except OSError as error:
            raise store_failure(error) from error
        if self._uses_live_token and not self._forced and self._source.inputs_are_listed():
            live_tokens.remember_call(
                fast_path.call_file_name(self._call.arguments, self._caller.cluster),
                self._token_file,
                [*self._source.variables(), *_LOOKUP_VARIABLES],
                self._file_stamps,
                self._call.options.api_version,
            )
        return issued

    def open_record(self) -> tuple[Store | None, Record]:
        """Call it under the identity's lock. A person's login stays in the store that has it, whoever asks."""
        copies = self._login_copies() if self._source.is_login else []
        current = self._current_login(copies)
        if current:
            store = current.store
        else:
            durable = self._source.needs_approval
            store = choose_store(self._storage, durable=durable, interactive=self._caller.interactive)
        self._other_copies = [copy for copy in copies if not store or copy.path.parent != store.folder]
        if any(copy.locked for copy in self._other_copies):
            # The locked copy may be another person's login, and its callers read the same live token.
            self._uses_live_token = False
        record = store.load(self.name) if store else None
        return store, record or self._new_record()

    def _new_record(self) -> Record:
        return Record(self.name, self._source.kind, self._source.label)

    def _login_copies(self) -> list[RecordFile]:
        return find_records(interactive=self._caller.interactive, name=self.name, kinds=allowed_kinds(self._storage))

    def _current_login(self, copies: list[RecordFile]) -> RecordFile | None:
        """Which of one login's records to use. The first release kept one for each store that a caller could reach."""
        states = {}
        for copy in copies:
            record = copy.read()
            if record:
                states[copy] = record.state
        # An ended session or a killed login leaves a record with no login in it.
        logins = [copy for copy, state in states.items() if self._source.holds_login(state)]
        if not logins:
            for copy in copies:
                if copy.kind == "keyring" and copy not in states:
                    raise copy.keyring_error or KeyringOutOfReach()
            return next(iter(states), None)
        people = {self._source.logged_in_user(state) for state in states.values()} - {None}
        if len(people) > 1 and not self._caller.explicit_login:
            raise Refused("logins of two people are stored for this user, so neither is used", LOG_IN)
        return max(logins, key=lambda copy: copy.path.stat().st_mtime)

    @contextlib.contextmanager
    def _refusing_loops(self) -> Iterator[None]:
        held_by_parents = os.environ.get(fast_path.LOCKS_HELD, "")
        names = held_by_parents.split()
        if self.name in names or len(names) >= _DEEPEST_NESTING:
            raise UsageError(
                f"{self._source.label} needs a credential that comes from itself",
                "name a context whose user logs in some other way",
            )
        os.environ[fast_path.LOCKS_HELD] = f"{held_by_parents} {self.name}"
        try:
            yield
        finally:
            os.environ[fast_path.LOCKS_HELD] = held_by_parents

    def _lock(self) -> contextlib.AbstractContextManager[None]:
        on_wait = None if self._headless else self._attempts.cancel_headless_login
        return identity_lock(self.name, self._source.longest_wait + PROMPT_SECONDS, on_wait)

    def _under_lock(self) -> IssuedCredential:
        try:
            with self._lock():
                # The process that had the lock may have just renewed it.
                return self._live_token() or self._from_store()
        except KeyringOutOfReach:
            if not self._caller.explicit_login:
                raise
        return self._replace_unreachable_login()

    def _live_token(self) -> IssuedCredential | None:
        issued = live_tokens.read(self._token_file) if self._uses_live_token else None
        return issued if issued and self._is_fresh(issued) else None

    def _is_fresh(self, issued: IssuedCredential) -> bool:
        return not self._forced and time.time() < issued.renew_at and not _was_rejected(issued)

    def _from_store(self) -> IssuedCredential:
        environment = fast_path.matching_variables(["*"])
        call_digest = fast_path.digest([self._call.arguments, self._caller.cluster, environment])
        failure = None if self._caller.explicit_login else self._attempts.recent_failure(call_digest)
        if failure:
            raise failure
        try:
            store, record = self.open_record()
            if self._source.is_login:
                self._revoke_replaced(find_records(interactive=False, name=self.name, suffixes=[REPLACED_SUFFIX]))
            issued = self._stored_or_renewed(store, record)
        except Failure as error:
            self._attempts.record_failure(call_digest, error)
            raise
        finally:
            pruning.remove_leftovers()
        if self._uses_live_token:
            live_tokens.publish(self._token_file, issued)
        if store:
            pruning.remove_expired_records(store)
        return issued

    def _stored_or_renewed(self, store: Store | None, record: Record) -> IssuedCredential:
        old = record.issued.get(self._variant)
        # The first release noted no time of receipt, and gave each stanza a token with all the session's scopes.
        if old and not old.received and self._source.has_other_scopes(record.state):
            old = None
        if old:
            old = old.by_present_clock()
        is_new_stanza = not record.was_used_by(self._call)
        record.add_call(self._call)
        if old and self._is_fresh(old):
            if store and is_new_stanza:
                with contextlib.suppress(OSError):
                    store.save(record)
            return old
        if old and _was_rejected(old):
            del record.issued[self._variant]
            live_tokens.withdraw(self.name)
            old = None
        record.environment = variable_digests(self._source.variables())
        record.cluster = fast_path.digest(self._caller.cluster)
        if store:
            store.save(record)  # If it cannot be written, fail now and not after a refresh token is spent.
        return self._renew(store, record, old)

    def _renew(self, store: Store | None, record: Record, old: IssuedCredential | None) -> IssuedCredential:
        def save() -> None:
            if session.person_changed:
                session.person_changed = False
                self._drop_credentials(record)
            if store:
                _save_or_warn(store, record)

        session = SourceState(record.state, save, self._uninterrupted)
        try:
            issued = self._from_source(session)
            self._add_credential(record, issued)
            self._attempts.clear()
        except Failure:
            # The old credential has left the record if the source found that another person is logged in.
            if not old or self._forced or self._variant not in record.issued:
                raise
            life_left = old.expires - time.time()
            if life_left < _STILL_GOOD_SECONDS:
                raise
            # Try again later, and not on every call until it expires.
            record.issued[self._variant] = replace(old, renew_at=time.time() + min(60.0, life_left / 2))
            return record.issued[self._variant]
        finally:
            save()
        if self._login_begun:
            self._retire(self._other_copies)
        return issued

    def _add_credential(self, record: Record, issued: IssuedCredential) -> None:
        if self._caller.explicit_login:
            self._drop_credentials(record)
        record.issued = {variant: each for variant, each in record.issued.items() if each.expires > time.time()}
        if record_name(self._call, self._caller.cluster) == self.name:
            record.issued[self._variant] = issued
        else:
            # A wrapped plugin has logged in and rewritten its account files. The credential is not the old account's.
            self._uses_live_token = False

    def _drop_credentials(self, record: Record) -> None:
        record.issued.clear()
        live_tokens.withdraw(self.name)

    def _from_source(self, session: SourceState) -> IssuedCredential:
        issued = self._source.obtain(session, self._caller)
        if issued.expires < time.time() + 1:
            raise Unavailable(f"{self._source.label} gave a credential that has already expired", "check the clock")
        return issued.received_now()

    def _replace_unreachable_login(self) -> IssuedCredential:
        """The person logs in without the lock, so that the callers who can open the old login are not held up."""
        store = choose_store(self._storage, durable=False, interactive=self._caller.interactive)
        assert store
        record = self._new_record()
        record.add_call(self._call)
        issued = self._from_source(SourceState(record.state, lambda: None))
        record.issued[self._variant] = issued
        with self._lock(), self._uninterrupted():
            self._retire(self._login_copies())
            store.save(record)
            live_tokens.publish(self._token_file, issued)
            self._attempts.clear()
        console.note(f"the new login is kept {store.description}, and serves every terminal")
        return issued

    def _retire(self, copies: list[RecordFile]) -> None:
        """After a new login, no earlier record of it may be used again."""
        retired = []
        for copy in copies:
            renamed = copy.path.replace(copy.path.with_suffix(REPLACED_SUFFIX))
            retired.append(replace(copy, path=renamed))
        if retired:
            live_tokens.withdraw(self.name)
            self._uses_live_token = True
        if any(copy.locked for copy in retired):
            console.note("the earlier login will be revoked by the next command that can reach the keyring")
        self._revoke_replaced(retired)

    def _revoke_replaced(self, copies: list[RecordFile]) -> None:
        for copy in copies:
            if copy.locked:
                continue
            try:
                record = copy.read()
                if record:
                    self._source.revoke(record.state)
                copy.path.unlink()
            except Failure as error:
                console.debug(f"an earlier login is not revoked yet: {error.message}")

    def _begin_login(self) -> None:
        if not self._login_begun:
            attended = self._caller.interactive or self._caller.explicit_login
            self._attempts.begin_login(attended=attended, headless=self._headless)
        self._login_begun = True

    def _check_login(self) -> None:
        if self._headless and not self._attempts.has_unanswered_login:
            raise LoginNeeded("a command with a terminal or a display has taken over this login", "run this again")


def _save_or_warn(store: Store, record: Record) -> None:
    try:
        if record.state or record.issued:
            store.save(record)
        else:
            store.remove(record.name)
    except OSError as error:
        console.warn(f"the new credential was not saved ({error.strerror}), so you will have to log in again")


def _was_rejected(issued: IssuedCredential) -> bool:
    return os.environ.get(fast_path.REJECTED) == fingerprint(issued.token, issued.certificate)
