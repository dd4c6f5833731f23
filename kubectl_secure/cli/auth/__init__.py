"""`kubectl secure auth`"""

import importlib

import click

from kubectl_secure.cli.argv import split_at_command
from kubectl_secure.errors import Unavailable, UsageError, nearest
from kubectl_secure.terminal.signals import Interrupts

# Each is the `command` of the module of that name, imported only when it is the one asked for.
SUBCOMMANDS = {
    "setup": "Make a kubeconfig's user get its credential from this plugin",
    "login": "Log in now, and say who the server takes you for",
    "logout": "Revoke and remove one identity's credentials, or all",
    "status": "List identities, where each is stored, and when it expires",
}
# In `context.meta`: what holds back Ctrl-C around a request whose answer must not be lost.
UNINTERRUPTED = "uninterrupted"
_HELP = """\
Usage: kubectl secure auth COMMAND [FLAGS]

  Set up, log in, log out, and see your credentials.

Commands:
{commands}

Examples:
  kubectl secure auth setup --dry-run
  kubectl secure auth setup oidc --oidc-issuer-url https://id.example.com \\
    --oidc-client-id kubernetes
  kubectl secure auth status

`kubectl secure auth COMMAND --help` gives a command's flags."""


def main(arguments: list[str]) -> int:
    name, arguments = split_at_command(arguments)
    if name is None:
        if arguments and not {"-h", "--help"} & set(arguments):
            raise UsageError(f"give a command: {', '.join(SUBCOMMANDS)}")
        click.echo(_HELP.format(commands="\n".join(f"  {name:<8}{summary}" for name, summary in SUBCOMMANDS.items())))
        return 0
    if name not in SUBCOMMANDS:
        raise UsageError(f"unknown command {name!r}; {nearest(name, SUBCOMMANDS)}")
    if name == "setup":
        arguments = _with_source_set_apart(arguments)
    elif "--" in arguments[:-1]:
        raise UsageError(f"auth {name} takes nothing after --")
    command = importlib.import_module(f"{__name__}.{name}").command
    try:
        context = command.make_context(f"kubectl secure auth {name}", arguments)
        with context, Interrupts(None).installed() as interrupts:
            context.meta[UNINTERRUPTED] = interrupts.postponed
            command.invoke(context)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Unavailable(f"cannot use the credential store: {error.strerror}: {error.filename}") from error
    return 0


def _with_source_set_apart(arguments: list[str]) -> list[str]:
    """The first word that is neither a flag nor a flag's value is the source, and all that follows is the source's."""
    for index in range(len(arguments)):
        if split_at_command(arguments[: index + 1])[0] is not None:
            return [*arguments[:index], "--", *arguments[index:]]
    return arguments
