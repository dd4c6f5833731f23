"""The kubeconfig's users that call this plugin, and the records that are theirs."""

from dataclasses import dataclass

from kubectl_secure.cli.auth.selection import read_call, record_names
from kubectl_secure.credentials.inventory import ever_used
from kubectl_secure.credentials.record import Record, describe_environment
from kubectl_secure.credentials.stanza import Stanza
from kubectl_secure.errors import Failure, UsageError
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.terminal.console import console


@dataclass(frozen=True)
class PluginUser:
    name: str
    stanza: Stanza
    # By name, each with a digest of its cluster info.
    records: dict[str, str]


def plugin_users(flags: GlobalFlags) -> list[PluginUser]:
    """A broken kubeconfig must not stand between anyone and their stored credentials."""
    try:
        config = load.load(flags.kubeconfig)
        stanzas = {name: stanza for name, user in config.users.items() if (stanza := Stanza.of(user))}
        # To work out a name makes the folder of locks, and there is nothing to find before the first use.
        return [
            PluginUser(name, stanza, record_names(stanza, name, config, flags) if ever_used() else {})
            for name, stanza in stanzas.items()
        ]
    except UsageError as error:
        console.warn(error.message)
        return []


def note_sharing(name: str, flags: GlobalFlags) -> None:
    users = plugin_users(flags)
    own = {record for user in users if user.name == name for record in user.records}
    if others := [repr(user.name) for user in users if user.name != name and own & set(user.records)]:
        console.note(f"this login also serves {', '.join(others)}; for another person, give the source --account NAME")


def owners(users: list[PluginUser], name: str, record: Record | None) -> list[PluginUser]:
    """Those who would get the record now, or else those whose stanza made it when its files said something else."""
    present = [user for user in users if name in user.records]
    return present or [user for user in users if record and _made(user, record)]


def _made(user: PluginUser, record: Record) -> bool:
    """Another stanza may have the same arguments, and differ in its `env` or its cluster."""
    if user.stanza.arguments not in record.calls:
        return False
    if record.environment is None:
        return True
    if user.records and record.cluster not in user.records.values() and record.kind == "cache":
        return False
    try:
        with user.stanza.entered():
            now = describe_environment(read_call(user.stanza.arguments).source.variables())
    except Failure:
        return False
    compared = now.keys() & dict(user.stanza.environment).keys()
    # A lease or a login must be revoked even from a terminal that lacks the variables that it was made with.
    compared |= record.environment.keys() if record.kind == "cache" else set()
    return all(record.environment.get(name) == now.get(name) for name in compared)
