"""`kubectl secure cleanup`"""

from typing import Any

import click

from kubectl_secure.api.client import Client
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.resolve import resolve
from kubectl_secure.session.cleanup import find_leftovers
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.stdio import print_text


@click.command(cls=Command, options_metavar="[FLAGS]")
@switch("--running", help="Also those that are still running or starting, which ends any live session.")
@switch("--all-users", help="Also those that other users made.")
@switch("-A", "--all-namespaces", help="Look in every namespace.")
@click.option(
    "--dry-run",
    type=click.Choice(["none", "client", "server"]),
    default="none",
    metavar="",
    help="List them, and remove nothing.",
)
@click.option("-o", "--output", type=click.Choice(["name"]), help="Print only the names.")
@switch("-q", "--quiet", help="Say nothing on stderr but warnings and errors.")
@click.pass_context
def command(click_context: click.Context, /, **params: Any) -> None:
    """Remove your throw-away pods whose container has ended.

    A killed client leaves one behind. A pod made with --keep, or by run without --rm, is never touched.

    \b
    Examples:
      kubectl secure cleanup --dry-run
      kubectl secure cleanup
    """
    if click_context.meta[TRAILING]:
        raise UsageError("cleanup takes no command")
    dry_run = params["dry_run"] != "none"
    client = Client(resolve(global_flags(params)), read_only=dry_run)
    namespace = None if params["all_namespaces"] else client.target.namespace
    found = list(find_leftovers(client, namespace, all_users=bool(params["all_users"])))
    due = [leftover for leftover in found if params["running"] or leftover.has_ended]
    for leftover in due:
        if dry_run or leftover.remove(client):
            where = "" if namespace else f" from {leftover.namespace}"
            suffix = " (dry run)" if dry_run else ""
            verb = "" if params["output"] else f" deleted{where}{suffix}"
            print_text(f"{leftover.reference}{verb}\n")
    if len(found) > len(due):
        console.note(f"left {len(found) - len(due)} still running or starting; --running removes those too")
    elif not found:
        console.note("nothing to remove")
