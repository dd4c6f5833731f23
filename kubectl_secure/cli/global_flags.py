"""kubectl's global flags. Each is honoured or refused, and none is ignored."""

import dataclasses
from typing import Any

import click

from kubectl_secure.cli.values import DURATION
from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.terminal.console import console

_TEXT = (
    *("kubeconfig", "context", "cluster", "user", "token", "username", "password", "as-uid", "kuberc"),
    *("certificate-authority", "client-certificate", "client-key", "tls-server-name"),
    "cache-dir",  # Honoured by caching nothing of the cluster's.
)
_REFUSED_TEXT = ("profile", "profile-output", "vmodule", "log-flush-frequency")
_REFUSED_SWITCHES = ("match-server-version", "warnings-as-errors")
_SWITCHES = ("insecure-skip-tls-verify", "disable-compression", *_REFUSED_SWITCHES)

GLOBAL_OPTIONS = [
    click.Option(["-n", "--namespace"], metavar="NAME", help="The namespace, instead of the context's."),
    click.Option(["-v", "--v", "verbosity"], type=int, metavar="[LEVEL]", help="Show each request to the API server."),
    click.Option(["-s", "--server"], hidden=True),
    click.Option(["--as", "as_user"], hidden=True),
    click.Option(["--as-group", "as_groups"], multiple=True, hidden=True),
    click.Option(["--as-user-extra"], multiple=True, hidden=True),
    click.Option(["--request-timeout"], type=DURATION, hidden=True),
    *(click.Option([f"--{name}"], hidden=True) for name in (*_TEXT, *_REFUSED_TEXT)),
    *(click.Option([f"--{name}"], is_flag=True, default=None, hidden=True) for name in _SWITCHES),
]


def global_flags(params: dict[str, Any]) -> GlobalFlags:
    for name in (*_REFUSED_TEXT, *_REFUSED_SWITCHES):
        if params[name.replace("-", "_")]:
            raise UsageError(f"kubectl's --{name} is not supported here")
    console.verbosity = params["verbosity"] or 0
    console.quiet = bool(params.get("quiet"))
    given = {field.name: params[field.name] for field in dataclasses.fields(GlobalFlags)}
    given["disable_compression"] = bool(given["disable_compression"])
    return GlobalFlags(**given)
