"""`kubectl-secure credential certificate`"""

from typing import Any

import click

from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.sources.command import SourceCommand
from kubectl_secure.cli.sources.lifetime import LIFETIME
from kubectl_secure.cli.values import DURATION
from kubectl_secure.credentials.sources.certificate import CLIENT_SIGNER, CertificateSource
from kubectl_secure.credentials.sources.source_context import SourceContext
from kubectl_secure.errors import UsageError


@click.command(cls=SourceCommand, cluster=True, options_metavar="--context NAME --common-name USER [FLAGS]")
@click.option("--common-name", required=True, metavar="USER", help="The user that the certificate names.")
@click.option("--group", multiple=True, metavar="NAME", help="A group that it names. Repeatable.")
@click.option("--duration", type=LIFETIME, default="24h", help="The life to ask for, 10m or more (24h).")
@click.option("--signer-name", default=CLIENT_SIGNER, metavar="NAME", help=f"Instead of {CLIENT_SIGNER}.")
@click.option("--wait", type=DURATION, help="How long to wait for approval (2m at a terminal, and otherwise 5s).")
def command(
    common_name: str, group: tuple[str, ...], duration: int, signer_name: str, wait: float | None, **params: Any
) -> CertificateSource:
    """Request a client certificate for a key made here, as the user of another context. Someone else approves it.

    kubectl does not pass its --kubeconfig on to a plugin, so give it here too if you use it.

    \b
    Example:
      kubectl-secure credential certificate --context bootstrap \\
        --common-name ada --group developers
    """
    context = SourceContext(global_flags(params))
    if not 1 <= len(common_name.encode()) <= 64:
        raise UsageError("--common-name must be 1 to 64 bytes long, which is X.509's limit")
    if not all(group):
        raise UsageError("--group must not be empty")
    if context.flags.namespace:
        raise UsageError("a certificate belongs to no namespace, so leave out --namespace")
    return CertificateSource(context, common_name, group, signer_name, duration, wait)
