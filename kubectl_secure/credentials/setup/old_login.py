"""Take over the login that a converted entry had, without changing who any user is."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.broker import Broker
from kubectl_secure.credentials.fast_path import digest
from kubectl_secure.credentials.setup.conversion import Conversion
from kubectl_secure.credentials.sources.base import Caller, PostponeSignals, SourceState
from kubectl_secure.credentials.sources.oidc.source import OidcSource
from kubectl_secure.credentials.stanza import Stanza
from kubectl_secure.credentials.store import live_tokens
from kubectl_secure.credentials.store.files import identity_lock
from kubectl_secure.credentials.store.record import Record
from kubectl_secure.credentials.store.stores import Store, ever_used, find_records
from kubectl_secure.credentials.users import call_of, record_name_of
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.edit import KubeconfigEdit
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS, terminal_is_free
from kubectl_secure.kubeconfig.load import Entry, Kubeconfig
from kubectl_secure.terminal.console import console

if TYPE_CHECKING:
    from kubectl_secure.credentials.sources.oidc.discovery import Provider

# The scope that asks for each claim.
_SCOPE_OF_CLAIM = {"email": "email", "groups": "groups", "name": "profile", "preferred_username": "profile"}


def may_be_someone_elses(stanza: Stanza, conversion: Conversion, user: str, config: Kubeconfig) -> bool:
    """Our stanzas share one login for each issuer and client, where the old entries may each have had their own."""
    if conversion.from_kubelogin:
        return _kubelogin_kept_it_apart(stanza, user, config)
    subject = jwt_claims(conversion.id_token).get("sub")
    if not (subject or conversion.refresh_token):
        return False
    for record in _records(stanza):
        if not record:
            return True
        if conversion.refresh_token:
            holds_login = any(record.state.get(key) for key in ("refresh_token", "sub", "separate"))
            if holds_login and not _was_imported_into(record, conversion):
                return True
        elif record.state.get("sub") not in (None, subject):
            return True
    return False


def _kubelogin_kept_it_apart(stanza: Stanza, user: str, config: Kubeconfig) -> bool:
    """Whether kubelogin had separate logins for this stanza and another that would now share its record."""
    own_key = _kubelogin_cache_key(_source(stanza), stanza)
    for record in _records(stanza):
        if not record:
            return True
        for call in record.calls():
            if isinstance(call.source, OidcSource) and _kubelogin_cache_key(call.source, stanza) != own_key:
                return True
    other_stanzas = [Stanza.of(entry) for entry in config.users.values() if entry.name != user]
    for other in filter(None, other_stanzas):
        with contextlib.suppress(Failure):
            source = call_of(other).source
            if not isinstance(source, OidcSource) or record_name_of(other, {}) != record_name_of(stanza, {}):
                continue
            if _kubelogin_cache_key(source, other) != own_key:
                return True
    return False


def _kubelogin_cache_key(source: OidcSource, stanza: Stanza) -> object:
    """kubelogin keeps a login for each set of scopes, secret, CA and so on, in a folder that variables can move."""
    settings = source.settings
    folder_variables = [(name, value) for name, value in stanza.environment if name in ("KUBECACHEDIR", "HOME")]
    connection = replace(settings.connection, header_pairs=tuple(sorted(settings.connection.headers.items())))
    return settings.scopes, settings.client_secret, connection, settings.use_access_token, folder_variables


def without_account(stanza: Stanza) -> Stanza:
    """For a stanza to whose end setup has added `--account`."""
    return replace(stanza, arguments=stanza.arguments[:-1])


def shared_if_same_person(separate: Stanza, uninterrupted: PostponeSignals) -> Stanza:
    """Log in as the stanza that ends in `--account`. If that is the shared login's person, it replaces that login."""
    shared = without_account(separate)
    shared_state = _stored_state(shared)
    if not shared_state.get("sub"):
        return separate
    with _opened(separate) as (store, record):
        if store and not record.state:
            # On Dex this login ends the same person's other one, so it must be able to serve those stanzas too.
            record.state["also_ask"] = shared_state["scopes"] if shared_state.get("refresh_token") else []
            store.save(record)
    Broker(call_of(separate), {}, interactive=terminal_is_free()).supply(uninterrupted)
    with _opened(separate) as (store, record), _opened(shared) as (shared_store, old), uninterrupted():
        if not (store and shared_store) or record.state.get("sub") != old.state.get("sub"):
            return separate
        state = dict(record.state)
        unrevoked = list(old.state.get("unrevoked", []))
        if old.state.get("refresh_token"):
            unrevoked.append(old.state["refresh_token"])
        if unrevoked:
            state["unrevoked"] = unrevoked
        if old.state.get("separate"):
            state["separate"] = old.state["separate"]
        shared_store.save(replace(old, state=state, issued=old.issued | record.issued))
        store.remove(record.name)
        live_tokens.withdraw(record.name)
    return shared


class ImportedLogin:
    """The refresh token of an `auth-provider: oidc`.

    Until the entry is replaced, each new refresh token is written to it too. In the record's state, `origin` is the
    digest of the token that was imported, and `in_kubeconfig` is that of the token that the entry has now.
    """

    def __init__(self, user: Entry, stanza: Stanza, conversion: Conversion) -> None:
        self._user = user
        self._stanza = stanza
        self._conversion = conversion
        self._in_kubeconfig = conversion.refresh_token
        self.is_alive = True

    @property
    def was_rotated(self) -> bool:
        return self._in_kubeconfig != self._conversion.refresh_token

    def take_over(self, uninterrupted: PostponeSignals) -> list[str]:
        """Store it and refresh it. Returns the scopes that its login was granted, which a later login needs too."""
        from kubectl_secure.credentials.sources.oidc.discovery import discover
        from kubectl_secure.credentials.sources.oidc.personal_login import refreshed
        from kubectl_secure.credentials.sources.oidc.refresh import forget_login

        with _opened(self._stanza) as (store, record):
            assert store  # A conversion never asks for none.
            if store.kind == "memory":
                console.note(f"with no keyring, the session is kept {store.description}; after that, log in again")
            state = record.state
            # If this token was imported before, the record has its successor, and the kubeconfig's is spent.
            if not _was_imported_into(record, self._conversion):
                forget_login(state)
                record.issued.clear()
                live_tokens.withdraw(record.name)
                state.update(
                    refresh_token=self._in_kubeconfig,
                    origin=digest(self._in_kubeconfig),
                    in_kubeconfig=digest(self._in_kubeconfig),
                    sub=jwt_claims(self._conversion.id_token).get("sub"),
                    name="",
                    claims=[],
                )
            source = _source(with_scopes(self._stanza, state.get("scopes", [])))
            state["scopes"] = source.settings.login_scopes

            def save() -> None:
                try:
                    store.save(record)
                finally:
                    self._write_back(store, record)

            provider = discover(source.settings)
            save()
            issued = refreshed(provider, SourceState(state, save, uninterrupted))
            self.is_alive = "refresh_token" in state
            token = issued.token if issued else self._conversion.id_token
            scopes = list(dict.fromkeys([*source.settings.login_scopes, *_granted_scopes(state, token, provider)]))
            if issued:
                state["scopes"] = scopes
                variant = _source(with_scopes(self._stanza, scopes)).variant(Caller())
                record.issued = {variant: issued.received_now()}
                live_tokens.withdraw(record.name)
            if state:
                store.save(record)
            else:
                store.remove(record.name)
        return scopes

    def is_same_person_as(self, shared: Stanza) -> bool:
        subject = jwt_claims(self._conversion.id_token).get("sub")
        return bool(subject) and _stored_state(shared).get("sub") == subject

    def hand_back(self) -> None:
        """After a failed setup, kubectl goes on refreshing the entry, so a copy here would soon be a spent token."""
        with _opened(self._stanza) as (store, record):
            if store and "in_kubeconfig" in record.state:
                self._write_back(store, record)
                store.remove(record.name)
                live_tokens.withdraw(record.name)

    def keep(self) -> None:
        with _opened(self._stanza) as (store, record):
            if store and record.state.pop("in_kubeconfig", None):
                store.save(record)

    def _write_back(self, store: Store, record: Record) -> None:
        """As kubectl does after each refresh. Not for a login that an entry converted earlier is using."""
        successor = record.state.get("refresh_token")
        if "in_kubeconfig" not in record.state or successor in (None, self._in_kubeconfig):
            return
        assert self._user.file
        edit = KubeconfigEdit(self._user.file)
        if not edit.replace_token(self._in_kubeconfig, successor):
            user = load.load(os.fspath(self._user.file)).users.get(self._user.name, self._user)
            provider = user.child("auth-provider")
            if provider.child("config").text("refresh-token") != self._in_kubeconfig:
                raise Unavailable(f"{user.file} was changed meanwhile, so it is left as it is", "run this again")
            changed = provider.fields | {"config": provider.child("config").fields | {"refresh-token": successor}}
            edit.set_user(user.name, "auth-provider", changed, (), user.fields | {"auth-provider": changed})
        edit.save()
        self._in_kubeconfig = successor
        record.state["in_kubeconfig"] = digest(successor)
        store.save(record)


def with_scopes(stanza: Stanza, scopes: list[str]) -> Stanza:
    missing = [scope for scope in scopes if scope not in _source(stanza).settings.login_scopes]
    return replace(stanza, arguments=[*stanza.arguments, *(f"--oidc-extra-scope={scope}" for scope in missing)])


def _granted_scopes(state: dict[str, Any], id_token: str, provider: "Provider") -> list[str]:
    """Those that the refresh named. Dex names none, and then they are those that the token's claims show."""
    claims = jwt_claims(id_token)
    listed = provider.metadata.get("scopes_supported")
    supported = listed if isinstance(listed, list) else []
    scopes = ["offline_access"] if "offline_access" in supported else []
    if "granted" in state:
        return [*state["granted"], *scopes]
    scopes += [scope for claim, scope in _SCOPE_OF_CLAIM.items() if claim in claims and scope in supported]
    # Dex adds another client to the audience only for this scope, and then names the one that asked in `azp`.
    if isinstance(claims.get("aud"), list) and claims.get("azp") == provider.settings.client_id:
        others = [audience for audience in claims["aud"] if audience != claims["azp"]]
        scopes += [f"audience:server:client_id:{audience}" for audience in others]
    return scopes


def _was_imported_into(record: Record, conversion: Conversion) -> bool:
    origins = (record.state.get("origin"), record.state.get("in_kubeconfig"))
    return digest(conversion.refresh_token) in origins or record.state.get("refresh_token") == conversion.refresh_token


def _source(stanza: Stanza) -> OidcSource:
    source = call_of(stanza).source
    assert isinstance(source, OidcSource)
    return source


def _records(stanza: Stanza) -> list[Record | None]:
    """None stands for one that cannot be opened from here."""
    if not ever_used():
        return []
    files = find_records(interactive=terminal_is_free(), name=record_name_of(stanza, {}))
    return [file.read() for file in files]


def _stored_state(stanza: Stanza) -> dict[str, Any]:
    return next((record.state for record in _records(stanza) if record), {})


@contextlib.contextmanager
def _opened(stanza: Stanza) -> Iterator[tuple[Store | None, Record]]:
    call = call_of(stanza)
    broker = Broker(call, {}, interactive=terminal_is_free())
    with identity_lock(broker.name, WAIT_SECONDS):
        store, record = broker.open_record()
        if not record.settings:
            record.add_call(call)
        yield store, record
