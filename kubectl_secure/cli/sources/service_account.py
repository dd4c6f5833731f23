"""`kubectl-secure credential service-account`"""

from typing import Any

import click

from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.sources.command import SourceCommand
from kubectl_secure.cli.sources.lifetime import LIFETIME
from kubectl_secure.credentials.sources.service_account import BoundObject, ServiceAccountSource
from kubectl_secure.credentials.sources.source_context import SourceContext
from kubectl_secure.errors import UsageError


@click.command(cls=SourceCommand, cluster=True, options_metavar="--context NAME --name NAME [FLAGS]")
@click.option("--name", required=True, metavar="NAME", help="The service account.")
@click.option("--audience", multiple=True, metavar="NAME", help="Instead of the API server's own. Repeatable.")
@click.option("--duration", type=LIFETIME, default="1h", help="The life to ask for, 10m or more (1h).")
@click.option("--bound-object-kind", type=click.Choice(["Pod", "Secret"]), help="End the token when this is deleted.")
@click.option("--bound-object-name", metavar="NAME", help="The name of that Pod or Secret.")
@click.option("--bound-object-uid", metavar="UID", help="Refuse any other object of that name.")
def command(name: str, audience: tuple[str, ...], duration: int, **params: Any) -> ServiceAccountSource:
    """Request a service account's token, as the user of another context.

    kubectl does not pass its --kubeconfig on to a plugin, so give it here too if you use it.

    \b
    Example:
      kubectl-secure credential service-account --context admin -n ci \\
        --name deployer
    """
    context = SourceContext(global_flags(params))
    kind, bound_name, uid = (params[f"bound_object_{part}"] or "" for part in ("kind", "name", "uid"))
    if (kind or bound_name or uid) and not (kind and bound_name):
        raise UsageError("a bound token needs both --bound-object-kind and --bound-object-name")
    return ServiceAccountSource(context, name, audience, duration, BoundObject(kind, bound_name, uid) if kind else None)
