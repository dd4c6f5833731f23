"""`kubectl secure auth`. Each command imports its logic when it runs, so that none pays for another's."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from kubectl_secure.cli.argv import TRAILING, Command, split_at_command, switch
from kubectl_secure.cli.credential import SOURCE_COMMANDS
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.group import LazyGroup, Subcommand, complete_subcommands
from kubectl_secure.credentials.sources.base import PostponeSignals
from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.terminal.console import console, printable
from kubectl_secure.terminal.signals import Interrupts
from kubectl_secure.terminal.stdio import print_text

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

SUBCOMMANDS = {
    "setup": Subcommand(f"{__name__}:setup", "Make a kubeconfig's user get its credential from this plugin"),
    "login": Subcommand(f"{__name__}:login", "Log in now, and say who the server takes you for"),
    "logout": Subcommand(f"{__name__}:logout", "Revoke and remove one identity's credentials, or all"),
    "status": Subcommand(f"{__name__}:status", "List identities, where each is stored, and when it expires"),
}


command = LazyGroup(
    "auth",
    SUBCOMMANDS,
    help="Set up, log in, log out, and see your credentials.",
    epilog="""\
Examples:
  kubectl secure auth setup --dry-run
  kubectl secure auth setup oidc --oidc-issuer-url https://id.example.com \\
    --oidc-client-id kubernetes
  kubectl secure auth status

`kubectl secure auth COMMAND --help` gives a command's flags.""",
)


@contextlib.contextmanager
def _running() -> Iterator[PostponeSignals]:
    """Handle signals, and report an error of the file system as one of the store."""
    from kubectl_secure.credentials.store.stores import store_failure

    try:
        with Interrupts(None).installed() as interrupts:
            yield interrupts.postponed
    except BrokenPipeError:
        raise
    except OSError as error:
        raise store_failure(error) from error


class _PlainCommand(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args[:-1] and not ctx.resilient_parsing:
            raise UsageError(f"auth {self.name} takes nothing after --")
        return super().parse_args(ctx, args)


class _SetupCommand(Command, click.Group):
    """The sources are its subcommands for help and completion. When it runs, their words are in `meta[TRAILING]`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SOURCE_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return SOURCE_COMMANDS[cmd_name].load() if cmd_name in SOURCE_COMMANDS else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        return complete_subcommands(SOURCE_COMMANDS, incomplete) + super().shell_complete(ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """The help's text lists the sources, above the examples."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own_flags, source_words = _split_at_source(args)
        if ctx.resilient_parsing:
            super().parse_args(ctx, [*own_flags, *source_words[:1]])
            ctx.args = source_words[1:]
            return ctx.args
        rest = super().parse_args(ctx, [*own_flags, "--", *source_words])
        if source_words and source_words[0] in SOURCE_COMMANDS:
            source = SOURCE_COMMANDS[source_words[0]].load()
            if source.asks_for_help(source_words[1:]):
                source.make_context(source_words[0], ["--help"])  # It prints the help and exits.
        return rest


def _split_at_source(args: list[str]) -> tuple[list[str], list[str]]:
    """The source is the first word that is neither a flag nor a flag's value, or else the one after `--`."""
    for index, word in enumerate(args):
        if word == "--":
            return args[:index], args[index + 1 :]
        name, _ = split_at_command(args[: index + 1])
        if name is not None:
            return args[:index], args[index:]
    return args, []


_SOURCE_LIST = "\n".join(f"  {kind:<17}{source.summary}" for kind, source in SOURCE_COMMANDS.items())
_SETUP_HELP = f"""\
Make the context's user get its credential from this plugin. The new entry is proved with a real call first.

With no SOURCE, the user's kubelogin, auth-provider or other exec plugin is converted. All from SOURCE on is the
source's, and `auth setup SOURCE --help` gives its flags.

\b
Sources:
{_SOURCE_LIST}

\b
Examples:
  kubectl secure auth setup --dry-run
  kubectl secure auth setup oidc --oidc-issuer-url https://id.example.com \\
    --oidc-client-id kubernetes
  kubectl secure auth setup --context ci service-account --context admin \\
    -n ci --name deployer
"""


@click.command(
    cls=_SetupCommand,
    help=_SETUP_HELP,
    options_metavar="[--context NAME | --user NAME] [--dry-run]",
    subcommand_metavar="[SOURCE FLAGS...]",
    invoke_without_command=True,
)
@click.option(
    "--dry-run",
    type=click.Choice(["none", "client"]),
    default="none",
    metavar="",
    help="Show the change and write nothing. Values that may be secret are masked.",
)
@click.pass_context
def setup(click_context: click.Context, /, **params: Any) -> None:
    from kubectl_secure.credentials.setup.apply import apply_plan, confirm_unchanged, preview
    from kubectl_secure.credentials.setup.plan import make_plan
    from kubectl_secure.credentials.users import select_user

    dry_run = params["dry_run"] != "none"
    with _running() as uninterrupted:
        plan = make_plan(select_user(global_flags(params)), click_context.meta[TRAILING])
        user = plan.selected.user.name
        if plan.changes_nothing and dry_run:
            print_text(f"user {user!r} unchanged (dry run)\n")
            return
        if plan.changes_nothing:
            print_text(f"user {user!r} unchanged: {confirm_unchanged(plan)}\n")
            return
        if dry_run:
            print_text(printable(preview(plan)))
        else:
            result = apply_plan(plan, uninterrupted)
            plan = result.plan
            print_text(f"user {user!r} set up in {printable(str(plan.file))}: {result.confirmation}\n")
        for note in plan.notes:
            console.note(note)


@click.command(cls=_PlainCommand, options_metavar="[--context NAME | --user NAME]")
def login(**params: Any) -> None:
    """Log in afresh as the context's user, and say who the server takes you for.

    The earlier login is then revoked. After a login that nobody answered, background programs start no other until
    you run this.

    \b
    Examples:
      kubectl secure auth login
      kubectl secure auth login --context prod
    """
    from kubectl_secure.credentials.login import log_in
    from kubectl_secure.credentials.users import select_user

    with _running() as uninterrupted:
        selected = select_user(global_flags(params))
        confirmation = log_in(selected, uninterrupted)
        print_text(f"user {selected.user.name!r} logged in: {confirmation}\n")


@click.command(cls=_PlainCommand, options_metavar="[--context NAME | --user NAME | --all]")
@switch("--all", help="Every stored identity, with those that no kubeconfig uses and those that cannot be read.")
def logout(**params: Any) -> None:
    """Remove the stored credentials of the context's user, and revoke them where the issuer allows.

    If the issuer cannot be asked, they are still removed, and the exit code is 69. A certificate's key is destroyed,
    and the next certificate needs a new approval.

    \b
    Examples:
      kubectl secure auth logout
      kubectl secure auth logout --all
    """
    from kubectl_secure.credentials.logout import RemovedRecord, log_out
    from kubectl_secure.credentials.users import refuse_other_identity

    def print_removed(removed: RemovedRecord) -> None:
        whose = ""
        if removed.users:
            noun = "user" if len(removed.users) == 1 else "users"
            whose = f" ({noun} {', '.join(map(repr, removed.users))})"
        outcome = "revoked and removed" if removed.revoked else "removed"
        print_text(f"logged out of {removed.label}{whose}: {outcome}\n")

    flags = global_flags(params)
    refuse_other_identity(flags)
    if params["all"] and (flags.context or flags.user):
        raise UsageError("--all covers every identity, so leave out --context and --user")
    with _running():
        user = None if params["all"] else _plugin_user_name(flags)
        log_out(flags, user, print_removed)


@click.command(cls=_PlainCommand, options_metavar="[--context NAME | --user NAME] [-o json]")
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON.")
def status(**params: Any) -> None:
    """List each identity: who it is, where it is stored, and when it expires. No secret is shown, and no login begun.

    \b
    Examples:
      kubectl secure auth status
      kubectl secure auth status --context prod -o json
    """
    from kubectl_secure.credentials.status import auth_status
    from kubectl_secure.credentials.users import refuse_other_identity

    flags = global_flags(params)
    refuse_other_identity(flags)
    with _running():
        user = _plugin_user_name(flags) if flags.context or flags.user else None
        report = auth_status(flags, user)
        if params["output"]:
            print_text(report.as_json())
        elif report.identities:
            print_text(report.as_text())
        else:
            console.note("nothing is stored, and no user calls this plugin; see kubectl secure auth setup --help")


def _plugin_user_name(flags: GlobalFlags) -> str:
    """The user that the flags select, who must be one that calls this plugin."""
    from kubectl_secure.credentials.users import select_user

    selected = select_user(flags)
    selected.require_stanza()
    return selected.user.name
