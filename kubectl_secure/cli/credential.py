"""`kubectl-secure credential`, on a cache miss. `credentials.fast_path` answers a hit before click is imported."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import Command
from kubectl_secure.cli.global_flags import GLOBAL_OPTIONS
from kubectl_secure.cli.group import LazyGroup, Subcommand, complete_subcommands
from kubectl_secure.credentials.call import Call, flags_of, parse_call
from kubectl_secure.credentials.sources.base import Source
from kubectl_secure.credentials.sources.flags import TRAILING_WORDS, find_flags
from kubectl_secure.credentials.sources.table import SOURCES
from kubectl_secure.errors import UsageError
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.flags import Flag
from kubectl_secure.terminal.signals import Interrupts

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class SourceCommand(Command):
    """click gives the help and the completions. The source's own parser reads the flags, as it does a stanza's."""

    def __init__(self, source_type: type[Source[Any]]) -> None:
        self._source_type = source_type
        flags = [flag for flag in flags_of(source_type) if flag.name != TRAILING_WORDS]
        if source_type.uses_context:
            kubectl_names = {name for option in GLOBAL_OPTIONS for name in option.opts}
            flags = [flag for flag in flags if flag.name not in kubectl_names]
        super().__init__(
            source_type.kind,
            callback=_print_credential,
            params=[_option(flag) for flag in flags],
            help=source_type.help,
            options_metavar=source_type.usage,
            cluster=source_type.uses_context,
        )

    def asks_for_help(self, words: list[str]) -> bool:
        return any(word.name in ("-h", "--help") for word, _ in find_flags(words, flags_of(self._source_type)))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        if self.asks_for_help(args):
            return super().parse_args(ctx, ["--help"])
        ctx.params = {"call": parse_call([self._source_type.kind, *args])}
        return []

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """As a stanza spells it, by whichever command the help was reached."""
        formatter.write_usage(f"kubectl-secure credential {self.name}", self._source_type.usage)


def _option(flag: Flag) -> click.Option:
    if flag.is_switch:
        return click.Option(flag.names, is_flag=True, default=None, help=flag.help, hidden=not flag.help)
    return click.Option(
        flag.names,
        type=click.Choice(flag.choices) if flag.choices else None,
        metavar=flag.metavar or None,
        required=flag.required,
        multiple=flag.repeatable,
        help=flag.help,
        hidden=not flag.help,
        shell_complete=completers.for_flag(flag.name, flag.metavar),
    )


def _print_credential(call: Call) -> None:
    from kubectl_secure.credentials.broker import exec_credential

    console.verbosity = call.options.verbosity
    with Interrupts(None).installed() as interrupts:
        response = exec_credential(call, interrupts.postponed)
    click.echo(response, nl=False)


@dataclass(frozen=True)
class SourceSubcommand(Subcommand):
    """Its `location` is the source's name in the table of sources."""

    def load(self) -> SourceCommand:
        return SourceCommand(SOURCES[self.location])


SOURCE_COMMANDS = {kind: SourceSubcommand(kind, source_type.summary) for kind, source_type in SOURCES.items()}


class _CredentialGroup(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        # The caller is a kubeconfig, which must not be given help on stdout as if it were a credential.
        if not args:
            raise UsageError(f"give a source: {', '.join(self.subcommands)}")
        # `auth` and the fast path take a stanza's first word for its source, so no flag may come before it.
        if args[0].startswith("-") and args[0] not in ctx.help_option_names:
            raise UsageError(f"give a source before any flag: {', '.join(self.subcommands)}")
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        return complete_subcommands(self.subcommands, incomplete)

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """As a stanza spells it."""
        formatter.write_usage("kubectl-secure credential", self.subcommand_metavar)


command = _CredentialGroup(
    "credential",
    SOURCE_COMMANDS,
    noun="source",
    help="""\b
    Print an ExecCredential. A kubeconfig's exec stanza calls this, and
    `kubectl secure auth setup` writes that stanza.""",
    epilog="`kubectl-secure credential SOURCE --help` gives a source's flags.",
)
