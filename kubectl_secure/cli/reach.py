"""`kubectl secure reach`"""

from typing import Any

import click

from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.manifest_flags import manifest_flags
from kubectl_secure.errors import InputError, Refused, Unavailable, UsageError
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.manifests.sources import read_sources
from kubectl_secure.reach.conflicts import refuse_conflicts
from kubectl_secure.reach.endpoints import Endpoint, endpoints_of
from kubectl_secure.reach.evaluation import Network
from kubectl_secure.reach.inventory import Inventory, Manifests
from kubectl_secure.reach.output import print_answer, print_survey
from kubectl_secure.reach.question import Answer, Unknown, ask, find_sources, parse_port
from kubectl_secure.reach.survey import survey

_EXIT_CODES = {"allowed": 0, "blocked": Refused.exit_code, "unknown": Unavailable.exit_code}


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument("words", nargs=-1, metavar="[TYPE/NAME | IP]")
@click.option(
    "--to",
    metavar="TYPE/NAME|IP",
    help="A workload, a Service or an address. Without it, list all that the source may reach.",
)
@click.option("--to-namespace", metavar="NS", help="The target's namespace. That of the source by default.")
@click.option("--port", metavar="PORT[/PROTOCOL]", help="A number or a name; TCP by default. Without it, any port.")
@manifest_flags
@click.option("--config", metavar="FILE", help="The config that shapes the pod of `shell`.")
@click.option("-o", "--output", type=click.Choice(["json"]), help="Instead of text.")
@switch("-q", "--quiet", help="Show no notes on stderr.")
@click.pass_context
def command(click_context: click.Context, /, words: tuple[str, ...], **params: Any) -> int:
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
    port = None if params["port"] is None else parse_port(params["port"])
    answer = Answer()
    from_files = params["filename"] or params["kustomize"]
    inventory, namespace = _read_files(flags, params) if from_files else _connect(flags, params["to_namespace"])
    network, target = Network(inventory), params["to"]
    source = words[0] if words else "the pod of shell"
    rows = []
    try:
        sources = find_sources(inventory, source, namespace, answer) if words else _shell(flags, params, namespace)
        if target is not None:
            ask(network, sources, target, params["to_namespace"] or namespace, port, answer)
        else:
            pods = _candidates(inventory, params["to_namespace"], namespace, answer)
            rows = survey(network, sources, pods, port)
    except Unknown as unknown:
        answer.doubt = str(unknown)
    if target is None:
        print_survey(source, rows, answer, params["output"])
        return Unavailable.exit_code if answer.doubt or any(row.verdict == "unknown" for row in rows) else 0
    print_answer(network, source, target, answer, params["output"])
    return _EXIT_CODES[answer.verdict]


def _connect(flags: GlobalFlags, other: str | None) -> tuple[Inventory, str]:
    from kubectl_secure.api.client import Client
    from kubectl_secure.kubeconfig.resolve import resolve
    from kubectl_secure.reach.live import Live

    client = Client(resolve(flags), read_only=True)
    for name in {client.target.namespace, other or client.target.namespace}:
        client.namespace(name)
    return Live(client), client.target.namespace


def _read_files(flags: GlobalFlags, params: dict[str, Any]) -> tuple[Inventory, str]:
    objects = []
    for source in read_sources(params["filename"], recursive=params["recursive"], kustomize=params["kustomize"]):
        if source.errors:  # The policy that would have decided may be the one that was not read.
            raise InputError("\n".join(source.errors))
        objects += source.objects
    if not objects:
        raise InputError("the input has no Kubernetes objects")
    namespace = flags.namespace or "default"
    refuse_conflicts(((found.manifest, found) for found in objects), namespace)
    return Manifests((found.manifest for found in objects), namespace), namespace


def _shell(flags: GlobalFlags, params: dict[str, Any], namespace: str) -> list[Endpoint]:
    from kubectl_secure.session.shell_pod import plain_shell_pod

    pods = endpoints_of("Pod", plain_shell_pod(flags, params["config"]), namespace)
    pods[0].name = "(shell)"
    return pods


def _candidates(inventory: Inventory, chosen: str | None, own: str, answer: Answer) -> list[Endpoint]:
    if (pods := inventory.pods(chosen or None)) is not None:
        return pods
    answer.doubt = f"you may not list the pods of {chosen or 'every namespace'}, so the list is incomplete"
    return [] if chosen else inventory.pods(own) or []
