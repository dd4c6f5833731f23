"""The flags that every source takes, and the reading of a whole `credential` command line."""

import importlib
from typing import Any

import click

from kubectl_secure.cli.argv import Command
from kubectl_secure.credentials.broker import Call
from kubectl_secure.errors import UsageError, nearest
from kubectl_secure.exec_credential import V1, V1BETA1
from kubectl_secure.terminal.console import console

# Each is the `command` of the module of that name, imported only when it is the one asked for.
SOURCES = {
    "oidc": "Log in to an OpenID Connect provider",
    "service-account": "Request a service account's token through another context",
    "certificate": "Request a client certificate for a key made here",
    "vault": "Get a token from Vault's Kubernetes secrets engine",
    "cache": "Cache the answer of any other exec plugin",
}
_VERSIONS = {"v1": V1, "v1beta1": V1BETA1}


class SourceCommand(Command):
    """Its callback returns a Source, and does no I/O."""

    def __init__(self, *args: Any, cluster: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, cluster=cluster, **kwargs)
        self.params += [
            click.Option(
                ["--token-cache-storage"],
                type=click.Choice(["auto", "keyring", "memory", "disk", "none"]),
                default="auto",
                help="auto is the keyring, or memory where there is none. disk is plain files.",
            ),
            click.Option(["--account"], default="", metavar="NAME", help="Keep a separate login under this name."),
            click.Option(["--force-refresh"], is_flag=True, default=None, help="Get a new credential on every call."),
            click.Option(
                ["--api-version"], type=click.Choice(list(_VERSIONS)), help="For a caller that states none (v1beta1)."
            ),
        ]
        if not cluster:
            self.params.append(click.Option(["-v", "--v", "verbosity"], type=int, metavar="[LEVEL]", help="Say more."))


def pinned_version(params: dict[str, Any]) -> str | None:
    return _VERSIONS.get(params["api_version"])


def parse_call(arguments: list[str]) -> Call:
    """From the words that follow `credential`."""
    if not arguments or arguments[0] not in SOURCES:
        given = f"unknown source {arguments[0]!r}; {nearest(arguments[0], SOURCES)}" if arguments else ""
        raise UsageError(given or f"give a source: {', '.join(SOURCES)}")
    command = importlib.import_module(f"kubectl_secure.cli.sources.{arguments[0].replace('-', '_')}").command
    with command.make_context(f"kubectl-secure credential {arguments[0]}", arguments[1:]) as context:
        source, params = command.invoke(context), context.params
    console.verbosity = params["verbosity"] or 0
    storage, force = params["token_cache_storage"], bool(params["force_refresh"])
    return Call(list(arguments), source, storage, params["account"], force, pinned_version(params))
