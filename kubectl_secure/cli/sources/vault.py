"""`kubectl-secure credential vault`"""

import re
from typing import Any

import click

from kubectl_secure.cli.argv import switch
from kubectl_secure.cli.sources.command import SourceCommand
from kubectl_secure.cli.sources.lifetime import LIFETIME
from kubectl_secure.credentials.sources.vault import ServerFlags, VaultSource
from kubectl_secure.errors import UsageError


@click.command(cls=SourceCommand, options_metavar="--role NAME [FLAGS]")
@click.option("--role", required=True, metavar="NAME", help="The engine's role.")
@click.option("--mount", default="kubernetes", metavar="PATH", help="Where the engine is mounted (kubernetes).")
@click.option("-n", "--namespace", metavar="NAME", help="The Kubernetes namespace, if the role allows several.")
@click.option("--duration", type=LIFETIME, help="The life to ask for, 10m or more, instead of the role's.")
@click.option("--audience", multiple=True, metavar="NAME", help="Instead of the role's. Repeatable.")
@switch("--cluster-role-binding", help="Bind the role's ClusterRole in all namespaces.")
@click.option("--address", metavar="URL", help="Instead of VAULT_ADDR.")
@click.option("--vault-namespace", metavar="NAME", help="Instead of VAULT_NAMESPACE.")
@click.option("--ca-cert", metavar="FILE", help="Instead of VAULT_CACERT.")
def command(role: str, mount: str, duration: int | None, **params: Any) -> VaultSource:
    """Get a token from Vault's Kubernetes secrets engine, with the login in VAULT_TOKEN or ~/.vault-token.

    \b
    Example:
      kubectl-secure credential vault --address https://vault.example.com:8200 \\
        --role developer -n web
    """
    mount = mount.strip("/")
    if not re.fullmatch(r"\w([\w.-]*\w)?", role):
        raise UsageError(f"--role {role!r} is not the name of a role")
    if {"", ".", ".."} & set(mount.split("/")):
        raise UsageError(f"--mount {mount!r} is not a path such as kubernetes or clusters/prod")
    request = {
        "kubernetes_namespace": params["namespace"],
        "ttl": duration,
        "audiences": sorted(set(params["audience"])),
        "cluster_role_binding": params["cluster_role_binding"],
    }
    return VaultSource(
        ServerFlags(params["address"], params["vault_namespace"], params["ca_cert"]), mount, role, request
    )
