"""`kubectl-secure credential cache`"""

from typing import Any

import click

from kubectl_secure.cli.argv import TRAILING
from kubectl_secure.cli.sources.command import SourceCommand, pinned_version
from kubectl_secure.cli.values import DURATION
from kubectl_secure.credentials.sources.cache import CacheSource
from kubectl_secure.errors import UsageError


@click.command(cls=SourceCommand, options_metavar="[FLAGS] -- COMMAND...")
@click.option("--ttl", type=DURATION, default="5m", help="How long to keep a credential that states no expiry (5m).")
@click.option("--watch", multiple=True, metavar="FILE", help="Another file that picks the identity. Repeatable.")
@click.pass_context
def command(click_context: click.Context, /, ttl: float, watch: tuple[str, ...], **params: Any) -> CacheSource:
    """Cache the answer of any other exec credential plugin.

    \b
    Example:
      kubectl-secure credential cache -- aws eks get-token --cluster-name prod
    """
    words = click_context.meta[TRAILING]
    if not words or not words[0]:
        raise UsageError("give the plugin's command after --, as in: credential cache -- aws eks get-token")
    if ttl < 5:
        raise UsageError("--ttl must be at least 5s")
    return CacheSource(words, ttl, watch, pinned_version(params))
