"""kubectl's global flags as click options. kubeconfig/flags.py declares them."""

from typing import Any

import click

from kubectl_secure.cli import completers
from kubectl_secure.cli.values import Parsed
from kubectl_secure.kubeconfig.flags import KUBECTL_FLAGS, GlobalFlags
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.flags import Flag

# The others are left out of the help, to keep it short.
_HELP = {"--namespace": "The namespace, instead of the context's."}


def _param_name(flag: Flag) -> str:
    return flag.name.removeprefix("--").replace("-", "_")


def _option(flag: Flag) -> click.Option:
    if flag.is_switch:
        return click.Option(flag.names, is_flag=True, default=None, hidden=True)
    return click.Option(
        flag.names,
        type=Parsed(flag.metavar, flag.parse),
        metavar=flag.metavar,
        multiple=flag.repeatable,
        help=_HELP.get(flag.name),
        hidden=flag.name not in _HELP,
        shell_complete=completers.for_flag(flag.name, flag.metavar),
    )


GLOBAL_OPTIONS = [
    *map(_option, KUBECTL_FLAGS.flags()),
    click.Option(["-v", "--v", "verbosity"], type=int, metavar="[LEVEL]", help="Show each request to the API server."),
]


def global_flags(params: dict[str, Any]) -> GlobalFlags:
    """It also sets how much the console says."""
    given = {}
    for flag in KUBECTL_FLAGS.flags():
        value = params.get(_param_name(flag))
        if value is not None:
            given[flag.name] = value
        # This refuses a switch that is not supported. click has done so for the flags that take a value.
        if flag.is_switch and value:
            flag.parse("true")
    console.verbosity = params.get("verbosity") or 0
    console.quiet = bool(params.get("quiet"))
    return KUBECTL_FLAGS.to_settings(given)
