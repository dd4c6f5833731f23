"""Which user entry an `auth` command is about, and which identities its stanza stands for."""

from dataclasses import dataclass, replace
from typing import Any

import click

from kubectl_secure.api.authentication import Authenticator
from kubectl_secure.cli.sources.command import parse_call
from kubectl_secure.credentials.broker import Broker, Call
from kubectl_secure.credentials.hit import digest
from kubectl_secure.credentials.stanza import Stanza
from kubectl_secure.errors import Failure, UsageError
from kubectl_secure.kubeconfig import load
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.load import Entry, Kubeconfig
from kubectl_secure.kubeconfig.resolve import resolve
from kubectl_secure.terminal.console import console

_OTHER_IDENTITY = (
    *("token", "username", "password", "client_certificate", "client_key"),
    *("as_user", "as_uid", "as_groups", "as_user_extra"),
)


@dataclass(frozen=True)
class Selection:
    config: Kubeconfig
    # They name the context, so that `resolve` comes to the same one.
    flags: GlobalFlags
    context: Entry
    # Without a file if it is not defined yet.
    user: Entry

    def require_stanza(self) -> Stanza:
        if stanza := Stanza.of(self.user):
            return stanza
        problem = "does not get its credential from kubectl-secure" if self.user.file else "is not defined"
        raise UsageError(f"user {self.user.name!r} {problem}", "to change that, see: kubectl secure auth setup --help")


def select(flags: GlobalFlags) -> Selection:
    refuse_other_identity(flags)
    config = load.load(flags.kubeconfig)
    if not config.files:
        raise UsageError(f"no kubeconfig found at {config.origin}", "pass --kubeconfig FILE, or set KUBECONFIG")
    name = flags.context or config.current_context
    if flags.user and not flags.context and (own := contexts_of(config, flags.user)) and name not in own:
        name = own[0]  # The current context's cluster has no business seeing this user's credential.
    if name not in config.contexts:
        problem = f"context {name!r} is not defined" if name else "no current-context is set"
        raise UsageError(f"{config.origin}: {problem}", "pass --context NAME; list them: kubectl config get-contexts")
    context = config.contexts[name]
    if not (user := flags.user or context.text("user")):
        raise context.fault("no user is set", f"name one: kubectl config set-context {name} --user NAME")
    return Selection(config, replace(flags, context=name), context, config.users.get(user, Entry("user", user)))


def refuse_other_identity(flags: GlobalFlags) -> None:
    for name in _OTHER_IDENTITY:
        if getattr(flags, name):
            flag = {"as_user": "as", "as_groups": "as-group"}.get(name, name.replace("_", "-"))
            raise UsageError(f"--{flag} does not apply to auth, which is about a kubeconfig's own users")


def contexts_of(config: Kubeconfig, user: str) -> list[str]:
    return [name for name, context in config.contexts.items() if context.text("user") == user]


def read_call(arguments: list[str]) -> Call:
    """The `-v` that counts is the one that was typed, and not the stanza's."""
    verbosity = console.verbosity
    try:
        return parse_call(arguments)
    except click.UsageError as error:
        raise UsageError(f"{arguments[0]}: {' '.join(error.format_message().split())}") from error
    finally:
        console.verbosity = verbosity


def cluster_info(stanza: Stanza, flags: GlobalFlags) -> dict[str, Any]:
    """What kubectl would tell the stanza of its cluster."""
    return Authenticator(resolve(flags)).cluster_info() if stanza.wants_cluster else {}


def record_names(stanza: Stanza, user: str, config: Kubeconfig, flags: GlobalFlags) -> dict[str, str]:
    """The identities that kubectl would get now, each with a digest of the cluster info that the stanza is given."""
    names = {}
    contexts = contexts_of(config, user) if stanza.wants_cluster else []
    for context in contexts or [flags.context or ""]:
        try:
            cluster = cluster_info(stanza, replace(flags, context=context, user=user))
            with stanza.entered():
                names[Broker(read_call(stanza.arguments), cluster, interactive=False).name] = digest(cluster)
        except Failure as error:
            console.debug(f"user {user!r} has no identity here: {error.message}")
    return names
