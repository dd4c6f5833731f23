"""Pick the command, and be the one place where a failure is printed."""

import importlib
import os
import shutil
import signal
import sys
from typing import NoReturn

import click

from kubectl_secure import __version__
from kubectl_secure.cli.argv import split_at_command
from kubectl_secure.errors import Failure, Interrupted, Refused, Unavailable, UsageError, nearest
from kubectl_secure.session.report import Report
from kubectl_secure.terminal.console import console

PROGRAM = "kubectl secure"
# Each is the `command` of the module of that name, imported only when it is the one asked for.
COMMANDS = {
    "shell": "Open a shell, or run one command, in a throw-away pod",
    "run": "Run an image, as kubectl run does, in a pod that policy admits",
    "exec": "Run a command in a pod, or in an ephemeral container beside it",
    "check": "Find out whether manifests or live workloads would be admitted",
    "fix": "Rewrite manifests so that they are admitted",
    "explain": "Turn a refusal on stdin into rule, field and remedy",
    "doctor": "Say who you are, what you may do here, and what is missing",
    "reach": "Say whether NetworkPolicies let one pod reach another",
    "auth": "Set up, log in, log out, and see your credentials",
    "credential": "What a kubeconfig's exec stanza calls",
    "cleanup": "Remove the pods that dead clients left behind",
}
NOMAD = {"nomad": "Check that a Nomad token may run a job (an optional plugin)"}
_HELP = """\
Usage: {program} COMMAND [FLAGS]

  Start pods that the cluster's admission policy accepts.

Commands:
{commands}

Examples:
  {program} shell
  {program} shell --image alpine:3.22 -- cat /etc/os-release
  {program} run web --image nginxinc/nginx-unprivileged --port 8080

`{program} COMMAND --help` gives a command's flags.
`{program} --version` gives the release."""


def run(argv: list[str]) -> int:
    if argv[:1] == ["__complete"]:
        from kubectl_secure.cli.completion import complete

        complete(argv[1:])
    report = Report()
    failure: Failure | None = None
    try:
        code = _dispatch(argv, report)
    except Failure as error:
        failure = error
    except click.UsageError as error:
        failure = UsageError(" ".join(error.format_message().split()))
    except KeyboardInterrupt:
        failure = Interrupted(signal.SIGINT)
    except BrokenPipeError:
        failure = Interrupted(signal.SIGPIPE)
    if failure:
        code = failure.exit_code
        if code == Refused.exit_code and not failure.hints:
            from kubectl_secure.rbac.roles import advice_for_denial

            failure.hints += filter(None, [advice_for_denial(failure.message)])
        if not isinstance(failure, Interrupted):
            console.error(failure.message, failure.hints)
    report.close(code, failure)
    return code


def nomad_program() -> str | None:
    name = "kubectl-secure-nomad"
    return shutil.which(name, path=os.path.dirname(os.path.realpath(sys.argv[0]))) or shutil.which(name)


def _become_nomad_plugin(arguments: list[str]) -> NoReturn:
    """kubectl finds the plugin itself when it is on PATH. This serves `kubectl-secure nomad`, and one that is not."""
    program = nomad_program()
    hint = "run `./install.sh --with nomad` in a checkout, with Python 3.10 or later; an archive lacks it"
    if not program:
        raise UsageError("the Nomad plugin is not installed", hint)
    try:
        os.execv(program, [program, *arguments])
    except OSError as error:
        raise Unavailable(f"cannot run {program}: {error.strerror}", hint) from None


def _dispatch(argv: list[str], report: Report) -> int:
    name, arguments = split_at_command(argv)
    if name == "help":
        name, arguments = (arguments[0], ["--help"]) if arguments else (None, [])
    if name == "version" or (name is None and "--version" in arguments):
        click.echo(f"kubectl-secure {__version__}")
        return 0
    if name is None:
        if arguments and not {"-h", "--help"} & set(arguments):
            raise UsageError(f"give a command: {', '.join(COMMANDS)}")
        rows = "\n".join(f"  {command:<12}{summary}" for command, summary in (COMMANDS | NOMAD).items())
        click.echo(_HELP.format(program=PROGRAM, commands=rows))
        return 0
    if name == "nomad":
        _become_nomad_plugin(arguments)
    if name not in COMMANDS:
        raise UsageError(f"unknown command {name!r}; {nearest(name, COMMANDS)}")
    module = importlib.import_module(f"kubectl_secure.cli.{name}")
    try:
        command: click.Command = module.command
        with command.make_context(f"{PROGRAM} {name}", arguments, obj=report) as context:
            return int(command.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
