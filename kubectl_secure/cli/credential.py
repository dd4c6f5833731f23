"""`kubectl-secure credential`, on a cache miss. `credentials.fast_path` answers a hit before click is imported."""

import click

from kubectl_secure.cli.group import LazyGroup
from kubectl_secure.cli.sources.command import SOURCE_COMMANDS
from kubectl_secure.errors import UsageError


class _CredentialGroup(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # The caller is a kubeconfig, which must not be given help on stdout as if it were a credential.
        if not args and not ctx.resilient_parsing:
            raise UsageError(f"give a source: {', '.join(self.subcommands)}")
        return super().parse_args(ctx, args)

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
