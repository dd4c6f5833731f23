"""`kubectl secure auth login`"""

from dataclasses import replace
from typing import Any

import click

from kubectl_secure.cli.argv import Command
from kubectl_secure.cli.auth import UNINTERRUPTED
from kubectl_secure.cli.auth.proof import prove, require_plugin_runs
from kubectl_secure.cli.auth.selection import cluster_info, read_call, select
from kubectl_secure.cli.auth.users import note_sharing
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.credentials.broker import Broker
from kubectl_secure.errors import Unavailable
from kubectl_secure.kubeconfig.exec_plugin import terminal_is_free
from kubectl_secure.kubeconfig.resolve import resolve
from kubectl_secure.kubeconfig.user import Pem, UserCredentials
from kubectl_secure.terminal.console import console, printable
from kubectl_secure.terminal.stdio import print_text


@click.command(cls=Command, options_metavar="[--context NAME | --user NAME]")
@click.pass_context
def command(click_context: click.Context, /, **params: Any) -> None:
    """Log in afresh as the context's user, and say who the server takes you for.

    The earlier login is then revoked. After a login that nobody answered, background programs start no other until
    you run this.

    \b
    Examples:
      kubectl secure auth login
      kubectl secure auth login --context prod
    """
    selection = select(global_flags(params))
    stanza = selection.require_stanza()
    target = resolve(selection.flags)
    require_plugin_runs(target)
    cluster = cluster_info(stanza, selection.flags)
    with stanza.entered():
        broker = Broker(read_call(stanza.arguments), cluster, interactive=terminal_is_free(), login=True)
        issued = broker.supply(click_context.meta[UNINTERRUPTED])
    # Not through the stanza again, which would be a second login where nothing is stored.
    key_pair = (Pem(data=issued.certificate.encode()), Pem(data=issued.key.encode())) if issued.key else None
    try:
        verdict = prove(replace(target, identity=UserCredentials(selection.user, issued.token, key_pair=key_pair)))
    except Unavailable as error:
        console.warn(f"the cluster could not confirm the login: {error.message}")
        verdict = f"the credential names {printable(issued.subject) or 'nobody'}"
    note_sharing(selection.user.name, selection.flags)
    print_text(f"user {selection.user.name!r} logged in: {verdict}\n")
