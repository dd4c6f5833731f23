"""`kubectl secure reach`"""

from typing import Any

import click

from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.manifest_flags import manifest_flags
from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.objects.fields import Object
from kubectl_secure.reach.files import read_inventory
from kubectl_secure.reach.inventory import Inventory
from kubectl_secure.reach.output import as_json, as_text
from kubectl_secure.reach.ports import parse_port_flag
from kubectl_secure.reach.query import Query, check_target, list_reachable
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.stdio import print_text


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument(
    "words", nargs=-1, metavar="[TYPE/NAME | IP]", shell_complete=completers.names(lambda found: found.reach_sources())
)
@click.option(
    "--to",
    metavar="TYPE/NAME|IP",
    shell_complete=completers.names(lambda found: found.reach_targets()),
    help="A workload, a Service or an address. Without it, list all that the source may reach.",
)
@click.option(
    "--to-namespace",
    metavar="NS",
    shell_complete=completers.NAMESPACES,
    help="The target's namespace. That of the source by default.",
)
@click.option("--port", metavar="PORT[/PROTOCOL]", help="A number or a name; TCP by default. Without it, any port.")
@manifest_flags
@click.option(
    "--config", metavar="FILE", shell_complete=completers.FILE, help="The config that shapes the pod of `shell`."
)
@click.option("-o", "--output", type=click.Choice(["json"]), help="Instead of text.")
@switch("-q", "--quiet", help="Show no notes on stderr.")
@click.pass_context
def command(
    click_context: click.Context,
    /,
    words: tuple[str, ...],
    to: str | None,
    to_namespace: str | None,
    port: str | None,
    filename: tuple[str, ...],
    recursive: bool | None,
    kustomize: tuple[str, ...],
    config: str | None,
    output: str | None,
    **params: Any,
) -> int:
    """Say whether NetworkPolicies let one pod reach another. No traffic is sent.

    With no source, it is the pod that `shell` would make. Exit 0 is allowed, 77 blocked, and 69 unknown.

    \b
    Examples:
      kubectl secure reach --to svc/postgres --port 5432
      kubectl secure reach deploy/web --to sts/db --to-namespace data
      kubectl secure reach deploy/web -R -f deploy/
    """
    flags = global_flags(params)
    if len(words) > 1 or click_context.meta[TRAILING]:
        raise UsageError("give one source; the target goes after --to")
    parsed_port = None if port is None else parse_port_flag(port)

    inventory: Inventory
    if filename or kustomize:
        namespace = flags.namespace or "default"
        inventory = read_inventory(filename, kustomize, recursive=bool(recursive), default_namespace=namespace)
    else:
        # Imported here, since reading files needs no API client.
        from kubectl_secure.reach.live import connect_inventory

        inventory = connect_inventory(flags, to_namespace)
        namespace = inventory.default_namespace

    source = words[0] if words else _shell_pod(flags, config)
    query = Query(source, namespace, to_namespace, parsed_port)
    result = list_reachable(inventory, query) if to is None else check_target(inventory, query, to)
    if output:
        print_text(as_json(result))
    else:
        print_text(as_text(result))
        for note in result.notes:
            console.note(note)
    return result.exit_code


def _shell_pod(flags: GlobalFlags, config_file: str | None) -> Object:
    # Imported here, since a named source needs no config.
    from kubectl_secure.session.shell_pod import plain_shell_pod

    return plain_shell_pod(flags, config_file)
