"""`kubectl secure shell`"""

from dataclasses import replace
from typing import Any

import click

from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.output import Printer
from kubectl_secure.cli.pod_flags import open_session, pod_flags, pod_options, pod_overrides, session_options
from kubectl_secure.cli.values import WORKLOAD, Parsed
from kubectl_secure.errors import UsageError
from kubectl_secure.podspec.options import parse_pod_name
from kubectl_secure.session.context import DryRun, UserCommand


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument(
    "words",
    nargs=-1,
    metavar="[RUNTIME] [-- COMMAND...]",
    shell_complete=completers.names(lambda found: found.runtimes()),
)
@click.option(
    "--like",
    type=WORKLOAD,
    shell_complete=completers.names(lambda found: found.workloads()),
    help="Take this workload's image, environment, volumes and identity.",
)
@click.option(
    "-c",
    "--container",
    metavar="NAME",
    shell_complete=completers.names(lambda found: found.containers()),
    help="With --like: the container to take them from.",
)
@switch("--writable", help="With --like: mount its claims and host paths as it does, and not read-only.")
@click.option("--name", type=Parsed("NAME", parse_pod_name), help="The pod's name, in place of a random one.")
@switch("-i", "--stdin", help="Send stdin. On by default; --stdin=false leaves it unread.")
@switch("-t", "--tty", help="Use a terminal. On by default when stdin, stdout and stderr all are one.")
@pod_flags
@click.pass_context
def command(click_context: click.Context, /, words: tuple[str, ...], **params: Any) -> int:
    """Open a shell, or run one command, in a pod that is removed afterwards.

    RUNTIME is a name from the config, such as python3.11.

    \b
    Examples:
      kubectl secure shell
      kubectl secure shell --image alpine:3.22 -- cat /etc/os-release
      kubectl secure shell --mount pvc:data:/data:ro -- tar -c /data > data.tar
      kubectl secure shell --like deploy/web
      kubectl secure shell --dry-run=client -o yaml
    """
    # Imported here, so that --help and completion do not wait for the streaming code.
    from kubectl_secure.session.shell import ShellOptions, preview_shell, run_shell

    _check_flags(words, params)
    options = replace(session_options(params, remove=not params["keep"]), reads_cluster=bool(params["like"]))
    shell = ShellOptions(
        flags=pod_options(params),
        runtime=words[0] if words else None,
        like=params["like"],
        container=params["container"],
        writable=bool(params["writable"]),
        name=params["name"],
        overrides=pod_overrides(params),
    )
    with open_session(click_context, options) as session:
        if options.dry_run is not DryRun.NONE:
            Printer(params["output"], options.dry_run).print([preview_shell(session, shell)])
            return 0
        user_command = UserCommand(tuple(click_context.meta[TRAILING] or ()), params["stdin"], params["tty"])
        session.report.command_exit_code = run_shell(session, shell, user_command)
        return session.report.command_exit_code


def _check_flags(words: tuple[str, ...], params: dict[str, Any]) -> None:
    if len(words) > 1:
        raise UsageError("the command goes after --, as in: kubectl secure shell -- ls -l")
    if params["output"] and params["dry_run"] == "none":
        raise UsageError("-o needs --dry-run=client or --dry-run=server, since stdout is the command's")
    for flag in ("container", "writable"):
        if params[flag] and not params["like"]:
            raise UsageError(f"--{flag} needs --like")
