"""`kubectl secure exec`"""

from typing import Any

import click

from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.output import OUTPUT, Printer
from kubectl_secure.cli.pod_flags import (
    CONFIG_FLAG,
    DRY_RUN_CHOICES,
    EXEC_OPTIONS,
    ephemeral_flags,
    open_session,
    pod_options,
    session_flags,
    session_options,
)
from kubectl_secure.cli.values import parse_workload
from kubectl_secure.errors import UsageError
from kubectl_secure.session.context import DryRun, UserCommand


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument(
    "words",
    nargs=-1,
    metavar="POD|TYPE/NAME [-- COMMAND...]",
    shell_complete=completers.names(lambda found: found.exec_targets()),
)
@click.option(
    "-c",
    "--container",
    metavar="NAME",
    shell_complete=completers.names(lambda found: found.containers()),
    help="The container to enter, or with --image to run beside.",
)
@click.option(
    "-f",
    "--filename",
    metavar="FILE",
    shell_complete=completers.FILE,
    help="A manifest that names the pod or workload.",
)
@switch("-i", "--stdin", help="Send stdin. With no command, on by default.")
@switch("-t", "--tty", help="Use a terminal. With no command, on by default on a terminal.")
@ephemeral_flags
@click.option(
    "--dry-run",
    type=DRY_RUN_CHOICES,
    default="none",
    metavar="=client|server",
    help="With --image: add nothing. `server` asks admission.",
)
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    shell_complete=completers.FORMATS,
    help="With --dry-run: yaml, json, name, or another format of kubectl's.",
)
@CONFIG_FLAG
@session_flags
@click.pass_context
def command(click_context: click.Context, /, words: tuple[str, ...], **params: Any) -> int:
    """Run a command in a pod, as kubectl exec does, or open its best shell.

    With --image, it runs in an ephemeral container that sees the target's processes. That container ends with the
    session, but stays in the pod's spec for good. The wait for a running pod is 1m by default.

    \b
    Examples:
      kubectl secure exec deploy/web
      kubectl secure exec web-0 -c app -- tar -c /data > data.tar
      kubectl secure exec -i svc/db -- psql < dump.sql
      kubectl secure exec deploy/web --image busybox:1.37.0 -- ls /proc/1/root
    """
    # Imported here, so that --help and completion do not wait for the streaming code.
    from kubectl_secure.session.exec import find_exec_target, run_exec
    from kubectl_secure.session.target import read_reference

    _check_flags(words, params)
    options = session_options(params, remove=False)
    container_options = pod_options(params, EXEC_OPTIONS)
    with open_session(click_context, options) as session:
        if params["filename"]:
            reference, namespace = read_reference(params["filename"], params["namespace"])
        else:
            reference, namespace = words[0], None
        try:
            parse_workload(reference)
        except ValueError as error:
            raise UsageError(str(error)) from error
        target = find_exec_target(session, reference, namespace, params["container"])
        if options.dry_run is not DryRun.NONE:
            from kubectl_secure.session.ephemeral import preview_ephemeral

            name, pod = preview_ephemeral(session, target, container_options)
            Printer(params["output"], options.dry_run).print([pod], f"container {name} added")
            return 0
        user_command = _user_command(tuple(click_context.meta[TRAILING] or ()), params)
        session.report.command_exit_code = run_exec(session, target, container_options, user_command)
        return session.report.command_exit_code


def _check_flags(words: tuple[str, ...], params: dict[str, Any]) -> None:
    if len(words) > 1:
        raise UsageError("the command goes after --, as in: kubectl secure exec web -- ls -l")
    if bool(words) == bool(params["filename"]):
        raise UsageError("name one target: POD, TYPE/NAME or -f FILE")
    is_dry_run = params["dry_run"] != "none"
    given = [option.flag for option in EXEC_OPTIONS if params[option.field] not in (None, ())]
    if is_dry_run:
        given.append("--dry-run")
    if given and not params["image"]:
        raise UsageError(f"{given[0]} needs --image, since a running container cannot be changed")
    if params["output"] and not is_dry_run:
        raise UsageError("-o needs --dry-run=client or --dry-run=server, since stdout is the command's")


def _user_command(words: tuple[str, ...], params: dict[str, Any]) -> UserCommand:
    if not words:
        return UserCommand(words, params["stdin"], params["tty"])
    # As with kubectl, a command has neither stdin nor a terminal unless asked.
    return UserCommand(words, bool(params["stdin"]), bool(params["tty"]))
