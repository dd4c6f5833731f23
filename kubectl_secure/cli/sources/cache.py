"""`kubectl-secure credential cache`"""

from typing import Any

import click

from kubectl_secure.cli.argv import TRAILING
from kubectl_secure.cli.sources.command import SourceCommand, pinned_version
from kubectl_secure.cli.values import DURATION
from kubectl_secure.credentials.sources.cache import CacheSource, Reliance
from kubectl_secure.errors import UsageError


@click.command(cls=SourceCommand, options_metavar="[FLAGS] -- COMMAND...")
@click.option("--ttl", type=DURATION, help="Keep an answer for at most this long.")
@click.option("--watch", multiple=True, metavar="FILE", help="A file or folder that picks the account. Repeatable.")
@click.option("--watch-env", multiple=True, metavar="NAME", help="A variable that picks the account. Repeatable.")
@click.pass_context
def command(click_context: click.Context, /, ttl: float | None, **params: Any) -> CacheSource:
    """Cache the answer of another exec credential plugin.

    It knows what picks the account of aws, gke-gcloud-auth-plugin, Azure's kubelogin, doctl and oci. Any other plugin
    is run each time, unless --watch, --watch-env or --ttl says what to rely on.

    \b
    Example:
      kubectl-secure credential cache -- aws eks get-token --cluster-name prod
    """
    words = click_context.meta[TRAILING]
    if not words or not words[0]:
        raise UsageError("give the plugin's command after --, as in: credential cache -- aws eks get-token")
    if ttl is not None and ttl < 5:
        raise UsageError("--ttl must be at least 5s")
    return CacheSource(words, Reliance(ttl, params["watch"], params["watch_env"]), pinned_version(params))
