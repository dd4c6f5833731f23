"""The kubeconfig's users: which one an `auth` command is about, and which records are whose."""

from dataclasses import dataclass, replace
from typing import Any

from kubectl_secure.api.authentication import Authenticator
from kubectl_secure.credentials.broker import record_name
from kubectl_secure.credentials.call import Call, parse_call
from kubectl_secure.credentials.fast_path import digest
from kubectl_secure.credentials.stanza import Stanza
from kubectl_secure.credentials.store.record import Record, variable_digests
from kubectl_secure.credentials.store.stores import ever_used
from kubectl_secure.errors import Failure, UsageError
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.load import Entry, Kubeconfig
from kubectl_secure.kubeconfig.resolve import resolve
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.flags import FlagError


@dataclass(frozen=True)
class SelectedUser:
    config: Kubeconfig
    # They name the context, so that `resolve` comes to the same one.
    flags: GlobalFlags
    context: Entry
    # It has no file if it is not defined yet.
    user: Entry

    def require_stanza(self) -> Stanza:
        stanza = Stanza.of(self.user)
        if stanza:
            return stanza
        problem = "does not get its credential from kubectl-secure" if self.user.file else "is not defined"
        raise UsageError(f"user {self.user.name!r} {problem}", "to change that, see: kubectl secure auth setup --help")


def select_user(flags: GlobalFlags) -> SelectedUser:
    refuse_other_identity(flags)
    config = load.load(flags.kubeconfig)
    if not config.files:
        raise UsageError(f"no kubeconfig found at {config.origin}", "pass --kubeconfig FILE, or set KUBECONFIG")
    name = flags.context or config.current_context
    if flags.user and not flags.context:
        # This user's credential must not be sent to the cluster of a context that is not the user's.
        own_contexts = contexts_of(config, flags.user)
        if own_contexts and name not in own_contexts:
            name = own_contexts[0]
    if name not in config.contexts:
        problem = f"context {name!r} is not defined" if name else "no current-context is set"
        raise UsageError(f"{config.origin}: {problem}", "pass --context NAME; list them: kubectl config get-contexts")
    context = config.contexts[name]
    user = flags.user or context.text("user")
    if not user:
        raise context.fault("no user is set", f"name one: kubectl config set-context {name} --user NAME")
    return SelectedUser(config, replace(flags, context=name), context, config.users.get(user, Entry("user", user)))


def refuse_other_identity(flags: GlobalFlags) -> None:
    values = {
        "--token": flags.token,
        "--username": flags.username,
        "--password": flags.password,
        "--client-certificate": flags.client_certificate,
        "--client-key": flags.client_key,
        "--as": flags.as_user,
        "--as-uid": flags.as_uid,
        "--as-group": flags.as_groups,
        "--as-user-extra": flags.as_user_extra,
    }
    for flag, value in values.items():
        if value:
            raise UsageError(f"{flag} does not apply to auth, which is about a kubeconfig's own users")


def contexts_of(config: Kubeconfig, user: str) -> list[str]:
    return [name for name, context in config.contexts.items() if context.text("user") == user]


def call_of(stanza: Stanza) -> Call:
    """An error in a flag names the source, so that it is not taken for one in the flags of `auth` itself."""
    try:
        return parse_call(stanza.arguments)
    except FlagError as error:
        raise UsageError(f"{stanza.arguments[0]}: {error.message}") from error


def record_name_of(stanza: Stanza, cluster: dict[str, Any]) -> str:
    with stanza.in_environment():
        return record_name(call_of(stanza), cluster)


def cluster_info(stanza: Stanza, flags: GlobalFlags) -> dict[str, Any]:
    """What kubectl would tell the stanza of its cluster."""
    return Authenticator(resolve(flags)).cluster_info() if stanza.wants_cluster else {}


@dataclass(frozen=True)
class PluginUser:
    """A user whose stanza calls this plugin."""

    name: str
    stanza: Stanza
    # The records that kubectl would get now, by name, each with a digest of the cluster info that the stanza is given.
    records: dict[str, str]

    def has_settings_of(self, record: Record) -> bool:
        try:
            # In its environment, since a `~` in a flag depends on HOME.
            with self.stanza.in_environment():
                return record.was_used_by(call_of(self.stanza))
        except UsageError:
            return False

    def has_made(self, record: Record) -> bool:
        """Another stanza may have the same settings, and differ in its `env` or its cluster."""
        if not self.has_settings_of(record):
            return False
        if record.environment is None:
            return True
        source = call_of(self.stanza).source
        if source.wraps_plugin and self.records and record.cluster not in self.records.values():
            return False
        try:
            with self.stanza.in_environment():
                present = variable_digests(source.variables())
        except Failure:
            return False
        # A lease or a login must be revoked even from a terminal that lacks the variables that it was made with.
        # So only the stanza's own variables are compared, unless the record is a wrapped plugin's.
        compared = present.keys() & dict(self.stanza.environment).keys()
        if source.wraps_plugin:
            compared |= record.environment.keys()
        return all(record.environment.get(name) == present.get(name) for name in compared)


def plugin_users(flags: GlobalFlags) -> list[PluginUser]:
    """A broken kubeconfig is only a warning, so that the stored credentials can still be listed and removed."""
    try:
        config = load.load(flags.kubeconfig)
        stanzas = {name: Stanza.of(user) for name, user in config.users.items()}
    except UsageError as error:
        console.warn(error.message)
        return []
    may_have_records = ever_used()
    users = []
    for name, stanza in stanzas.items():
        if stanza:
            records = _present_records(stanza, name, config, flags) if may_have_records else {}
            users.append(PluginUser(name, stanza, records))
    return users


def _present_records(stanza: Stanza, user: str, config: Kubeconfig, flags: GlobalFlags) -> dict[str, str]:
    records = {}
    contexts = contexts_of(config, user) if stanza.wants_cluster else []
    for context in contexts or [flags.context or ""]:
        try:
            cluster = cluster_info(stanza, replace(flags, context=context, user=user))
            records[record_name_of(stanza, cluster)] = digest(cluster)
        except Failure as error:
            console.debug(f"user {user!r} has no identity here: {error.message}")
    return records


def owners(users: list[PluginUser], name: str, record: Record | None) -> list[PluginUser]:
    """Those who would get the record now, or else those whose stanza made it when its files said something else."""
    present = [user for user in users if name in user.records]
    if present or not record:
        return present
    return [user for user in users if user.has_made(record)]


def note_shared_login(name: str, flags: GlobalFlags) -> None:
    users = plugin_users(flags)
    own_records: set[str] = set()
    for user in users:
        if user.name == name:
            own_records.update(user.records)
    others = [repr(user.name) for user in users if user.name != name and own_records & set(user.records)]
    if others:
        console.note(f"this login also serves {', '.join(others)}; for another person, give the source --account NAME")
