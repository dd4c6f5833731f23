"""`auth logout`: revoke records where the issuer allows, and remove them."""

from collections.abc import Callable
from dataclasses import dataclass

from kubectl_secure.credentials.sources.table import SOURCES
from kubectl_secure.credentials.store import live_tokens, pruning
from kubectl_secure.credentials.store.files import identity_lock
from kubectl_secure.credentials.store.record import Record
from kubectl_secure.credentials.store.stores import RECORD_SUFFIX, REPLACED_SUFFIX, RecordFile, ever_used, find_records
from kubectl_secure.credentials.users import PluginUser, call_of, owners, plugin_users
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS, terminal_is_free
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.terminal.console import console, printable


@dataclass
class RemovedRecord:
    label: str
    users: list[str]
    revoked: bool = False
    # Why the issuer could not be asked to revoke it.
    problem: str = ""
    note: str = ""


def log_out(flags: GlobalFlags, user: str | None, on_removed: Callable[[RemovedRecord], None]) -> None:
    """Of one user, or with None of every identity. A record that cannot be revoked is still removed."""
    users = plugin_users(flags)
    files = find_records(interactive=terminal_is_free(), suffixes=(RECORD_SUFFIX, REPLACED_SUFFIX))
    own = next((each for each in users if each.name == user), None)
    to_remove = [file for file in files if user is None or (own and _belongs_to(own, file, users))]

    problems = []
    for file in to_remove:
        its_users = owners(users, file.name, file.read())
        removed = _revoke_and_remove(file, its_users)
        on_removed(removed)
        if removed.note:
            console.note(removed.note)
        if removed.problem and _has_nothing_to_revoke(its_users):
            console.warn(f"{removed.label} was removed unread, because {removed.problem}")
        elif removed.problem:
            problems.append(f"{removed.label} was not revoked: {removed.problem}")

    # A live token can outlast its record, if that was deleted by hand.
    if user is None:
        live_tokens.withdraw()
    elif own:
        for name in own.records:
            live_tokens.withdraw(name)
    if ever_used():
        pruning.remove_leftovers()

    if not to_remove:
        console.note(f"nothing is stored for user {user!r}" if user else "nothing is stored")
    if user and any(file.locked and file not in to_remove for file in files):
        console.warn("the OS keyring is locked, so this user's records from other environments were not looked for")
    if problems:
        raise Unavailable("; ".join(problems), "a copy of it may still work, so end that session at its issuer")


def _belongs_to(user: PluginUser, file: RecordFile, users: list[PluginUser]) -> bool:
    record = file.read()
    its_users = owners(users, file.name, record)
    if not record or file.name in user.records:
        return user in its_users
    # The same stanza may stand in another kubeconfig, for another cluster, and an approval is costly to get again.
    if user in its_users and not call_of(user.stanza).source.needs_approval:
        return True
    if user.has_settings_of(record) and (user in its_users or not its_users):
        console.note(f"left {record.label}, which was requested with other settings; --all removes it too")
    return False


def _revoke_and_remove(file: RecordFile, users: list[PluginUser]) -> RemovedRecord:
    removed = RemovedRecord(f"record {file.name[:8]}", [user.name for user in users])
    console.progress("waiting for a login or refresh that is under way")
    with identity_lock(file.name, WAIT_SECONDS):
        console.progress("")
        record = file.read()  # Under the lock, since a refresh may have rotated the token that is to be revoked.
        if record:
            removed.label = printable(record.label)
            try:
                removed.revoked = _revoke(record, users)
            except Failure as error:
                removed.problem = error.message
            source = record.source()
            if source and not removed.problem:
                removed.note = source.logout_note(record.state, revoked=removed.revoked)
        else:
            removed.problem = "the OS keyring is locked or out of reach" if file.locked else "it could not be read"
        live_tokens.withdraw(file.name)
        file.path.unlink(missing_ok=True)
    return removed


def _revoke(record: Record, users: list[PluginUser]) -> bool:
    if not record.state:
        return False
    if users:
        # A stanza's variables may hold the way to the issuer, such as a proxy.
        with users[0].stanza.in_environment():
            return call_of(users[0].stanza).source.revoke(record.state)
    source = record.source()
    if not source:
        raise Unavailable("its settings cannot be read")
    return source.revoke(record.state)


def _has_nothing_to_revoke(users: list[PluginUser]) -> bool:
    """For a record that cannot be read, only its user's stanza says what its source is."""
    source_type = SOURCES.get(users[0].stanza.arguments[0]) if users else None
    return source_type is not None and not source_type.can_revoke
