"""`kubectl secure auth logout`"""

import contextlib
from typing import Any

import click

from kubectl_secure.cli.argv import Command, switch
from kubectl_secure.cli.auth.selection import read_call, refuse_other_identity, select
from kubectl_secure.cli.auth.users import PluginUser, owners, plugin_users
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.credentials import live, pruning
from kubectl_secure.credentials.inventory import REPLACED, Holding, ever_used, holdings
from kubectl_secure.credentials.record import Record
from kubectl_secure.credentials.store import RECORD, identity_lock
from kubectl_secure.errors import Failure, Unavailable, UsageError
from kubectl_secure.kubeconfig.exec_plugin import WAIT_SECONDS, terminal_is_free
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.terminal.console import console, printable
from kubectl_secure.terminal.stdio import print_text

# The sources whose issuer can revoke nothing.
_IRREVOCABLE = ("cache", "service-account", "certificate")


@click.command(cls=Command, options_metavar="[--context NAME | --user NAME | --all]")
@switch("--all", help="Every stored identity, with those that no kubeconfig uses and those that cannot be read.")
def command(**params: Any) -> None:
    """Remove the stored credentials of the context's user, and revoke them where the issuer allows.

    If the issuer cannot be asked, they are still removed, and the exit code is 69. A certificate's key is destroyed,
    and the next certificate needs a new approval.

    \b
    Examples:
      kubectl secure auth logout
      kubectl secure auth logout --all
    """
    flags = global_flags(params)
    refuse_other_identity(flags)
    if params["all"] and (flags.context or flags.user):
        raise UsageError("--all covers every identity, so leave out --context and --user")
    user = None if params["all"] else _chosen_user(flags)
    users, found = plugin_users(flags), holdings(interactive=terminal_is_free(), suffixes=(RECORD, REPLACED))
    due = [holding for holding in found if user is None or _belongs_to(user, holding, users)]
    problems = []
    for holding in due:
        problems += _log_out(holding, owners(users, holding.name, holding.read()))
    # A live token can outlast its record, if that was deleted by hand.
    for name in ["*"] if user is None else [name for each in users if each.name == user for name in each.records]:
        live.withdraw(name)
    if ever_used():
        pruning.remove_leftovers()
    if not due:
        console.note("nothing is stored" + (f" for user {user!r}" if user else ""))
    if user and any(holding.locked and holding not in due for holding in found):
        console.warn("the OS keyring is locked, so this user's records from other environments were not looked for")
    if problems:
        raise Unavailable("; ".join(problems), "a copy of it may still work, so end that session at its issuer")


def _chosen_user(flags: GlobalFlags) -> str:
    selection = select(flags)
    selection.require_stanza()
    return selection.user.name


def _belongs_to(user: str, holding: Holding, users: list[PluginUser]) -> bool:
    record = holding.read()
    owner = next((each for each in owners(users, holding.name, record) if each.name == user), None)
    own = next((each for each in users if each.name == user), None)
    if not (own and record) or holding.name in own.records:
        return owner is not None
    # The same words may stand in another kubeconfig, for another cluster, and a key cannot be had again.
    if owner and record.kind != "certificate":
        return True
    if own.stanza.arguments in record.calls and (owner or not owners(users, holding.name, record)):
        console.note(f"left {record.label}, which was requested with other settings; --all removes it too")
    return False


def _log_out(holding: Holding, users: list[PluginUser]) -> list[str]:
    """What could not be revoked."""
    console.progress("waiting for a login or refresh that is under way")
    with identity_lock(holding.name, WAIT_SECONDS):
        console.progress("")
        record = holding.read()  # Again, since a refresh may have rotated what is to be revoked.
        label = printable(record.label) if record else f"record {holding.name[:8]}"
        revoked, why_not = False, ""
        if record:
            try:
                revoked = _revoke(record, users)
            except Failure as error:
                why_not = error.message
        else:
            why_not = "the OS keyring is locked or out of reach" if holding.locked else "it could not be read"
        live.withdraw(holding.name)
        holding.file.unlink(missing_ok=True)
    names = ", ".join(repr(user.name) for user in users)
    whose = f" (user{'s' * (len(users) > 1)} {names})" if users else ""
    print_text(f"logged out of {label}{whose}: {'revoked and removed' if revoked else 'removed'}\n")
    if record and record.state.get("refresh_token") and not (revoked or why_not):
        console.note("the provider offers no way to revoke a login, so it lasts there until it expires")
    if record and record.kind == "certificate":
        console.note("the certificate's key is destroyed, and the next certificate needs a new approval")
    if why_not and users and users[0].stanza.arguments[0] in _IRREVOCABLE:
        console.warn(f"{label} was removed unread, because {why_not}")
        return []
    return [f"{label} was not revoked: {why_not}"] if why_not else []


def _revoke(record: Record, users: list[PluginUser]) -> bool:
    if not record.state or not record.calls:
        return False
    # A stanza's variables may hold the way to the issuer, such as a proxy.
    with users[0].stanza.entered() if users else contextlib.nullcontext():
        return read_call(users[0].stanza.arguments if users else record.calls[-1]).source.revoke(record.state)
