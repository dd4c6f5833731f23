"""`kubectl secure` itself: the table of commands. A new command is a file with a `command`, and a row here."""

import os
import shutil
import sys
from typing import TYPE_CHECKING, NoReturn

import click

from kubectl_secure import __version__
from kubectl_secure.cli.argv import split_at_command
from kubectl_secure.cli.group import LazyGroup, Subcommand
from kubectl_secure.errors import Unavailable, UsageError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

PROGRAM = "kubectl secure"
_NOMAD_PROGRAM = "kubectl-secure-nomad"
_NOMAD_COMPLETION_SECONDS = 1.5
_SUMMARIES = {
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
COMMANDS = {name: Subcommand(f"kubectl_secure.cli.{name}:command", summary) for name, summary in _SUMMARIES.items()}
_NOMAD = Subcommand(f"{__name__}:nomad", "Check that a Nomad token may run a job (an optional plugin)")


class _Root(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """As kubectl does, it takes `help COMMAND` and `version` besides the flags."""
        name, others = split_at_command(args)
        if name == "help" and ctx.resilient_parsing:
            args = others
        elif name == "help":
            name, _ = split_at_command(others)
            args = [name, "--help"] if name else ["--help"]
        if not ctx.resilient_parsing and (name == "version" or (name is None and "--version" in others)):
            click.echo(f"kubectl-secure {__version__}")
            ctx.exit()
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        # kubectl itself offers a plugin that is on PATH.
        offers_nomad = _nomad_program() and not shutil.which(_NOMAD_PROGRAM)
        return [item for item in super().shell_complete(ctx, incomplete) if offers_nomad or item.value != "nomad"]


command = _Root(
    "secure",
    COMMANDS | {"nomad": _NOMAD},
    help="Start pods that the cluster's admission policy accepts.",
    epilog=f"""\
Examples:
  {PROGRAM} shell
  {PROGRAM} shell --image alpine:3.22 -- cat /etc/os-release
  {PROGRAM} run web --image nginxinc/nginx-unprivileged --port 8080

`{PROGRAM} COMMAND --help` gives a command's flags.
`{PROGRAM} --version` gives the release.""",
)


def _nomad_program() -> str | None:
    beside_ours = shutil.which(_NOMAD_PROGRAM, path=os.path.dirname(os.path.realpath(sys.argv[0])))
    return beside_ours or shutil.which(_NOMAD_PROGRAM)


class _NomadPlugin(click.Command):
    """Another program, since the core never imports a plugin. kubectl runs it directly when it is on PATH."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args

    def invoke(self, ctx: click.Context) -> NoReturn:
        program = _nomad_program()
        hint = "run `./install.sh --with nomad` in a checkout, with Python 3.10 or later; an archive lacks it"
        if not program:
            raise UsageError("the Nomad plugin is not installed", hint)
        try:
            os.execv(program, [program, *ctx.args])
        except OSError as error:
            raise Unavailable(f"cannot run {program}: {error.strerror}", hint) from None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """The plugin is asked in click's own protocol."""
        import shlex
        import subprocess

        from click.shell_completion import CompletionItem

        program = _nomad_program()
        if not program:
            return []
        environment = os.environ | {
            # click names this variable after the program.
            "_KUBECTL SECURE NOMAD_COMPLETE": "bash_complete",
            "COMP_WORDS": shlex.join(["nomad", *ctx.args, incomplete]),
            "COMP_CWORD": str(len(ctx.args) + 1),
        }
        try:
            done = subprocess.run(
                [program], env=environment, capture_output=True, text=True, timeout=_NOMAD_COMPLETION_SECONDS
            )
        except subprocess.TimeoutExpired:
            return []
        lines = [line for line in done.stdout.splitlines() if line.startswith("plain,")]
        if ctx.args and not lines:
            # What it has no names for is a job's file, or a file of variables.
            return [CompletionItem(incomplete, type="file")]
        return [CompletionItem(line.removeprefix("plain,")) for line in lines]


nomad = _NomadPlugin("nomad", add_help_option=False)
