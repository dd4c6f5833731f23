"""A group of commands that imports only the one that is asked for, since start-up is much of a command's time."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from kubectl_secure.cli.argv import Command, split_at_command
from kubectl_secure.cli.global_flags import GLOBAL_OPTIONS
from kubectl_secure.errors import UsageError, nearest

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


@dataclass(frozen=True)
class Subcommand:
    # `MODULE:NAME` of a click command.
    location: str
    summary: str

    def load(self) -> click.Command:
        module, _, name = self.location.partition(":")
        command: click.Command = getattr(importlib.import_module(module), name)
        return command


class LazyGroup(click.Group):
    """`noun` is what help and messages call a subcommand. Global flags may stand on either side of its name."""

    def __init__(self, name: str, subcommands: Mapping[str, Subcommand], noun: str = "command", **kwargs: Any) -> None:
        usage = f"{noun.upper()} [FLAGS]"
        super().__init__(name, options_metavar=None, subcommand_metavar=usage, no_args_is_help=False, **kwargs)
        self.context_settings["help_option_names"] = ["-h", "--help"]
        self.subcommands = subcommands
        self._noun = noun
        # The subcommand is given these when it runs. They are here so that they are completed before its name too.
        self._global_flags = Command(None)
        self.params += GLOBAL_OPTIONS

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.subcommands)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        subcommand = self.subcommands.get(cmd_name)
        return subcommand.load() if subcommand else None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """A group has no flags to list, and click would import every command for its summary."""
        with formatter.section(f"{self._noun.capitalize()}s"):
            formatter.write_dl([(name, subcommand.summary) for name, subcommand in self.subcommands.items()])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """click would indent it, and examples belong under a heading of their own."""
        if self.epilog:
            formatter.write(f"\n{self.epilog}\n")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        name, others = split_at_command(args)
        if name is not None and name in self.subcommands:
            return super().parse_args(ctx, [name, *others])
        if name is not None:
            raise UsageError(f"unknown {self._noun} {name!r}; {nearest(name, self.subcommands)}")
        if ctx.resilient_parsing:
            return self._global_flags.parse_args(ctx, others)
        if others and not set(ctx.help_option_names) & set(others):
            raise UsageError(f"give a {self._noun}: {', '.join(self.subcommands)}")
        return super().parse_args(ctx, ["--help"])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        return complete_subcommands(self.subcommands, incomplete) + self._global_flags.shell_complete(ctx, incomplete)


def complete_subcommands(subcommands: Mapping[str, Subcommand], incomplete: str) -> list["CompletionItem"]:
    """From the table, since click would import every command for its summary."""
    from click.shell_completion import CompletionItem

    matching = [name for name in subcommands if name.startswith(incomplete)]
    return [CompletionItem(name, help=subcommands[name].summary) for name in matching]
