"""Read a command line as kubectl does. click alone takes `-n=x` for `=x`, refuses `--rm=false`, and loses `--`."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kubectl_secure.cli.global_flags import GLOBAL_OPTIONS
from kubectl_secure.errors import UsageError
from kubectl_secure.terminal.flags import parse_switch, require_utf8, scan_flags

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

F = TypeVar("F", bound=Callable[..., Any])
TRAILING = "trailing"
VALUES_IF_BARE = {"--dry-run": "client", "-v": "1"}


def split_at_command(argv: list[str]) -> tuple[str | None, list[str]]:
    """The command's name, and all other words. Global flags may stand on either side of it."""
    valued = {name for option in GLOBAL_OPTIONS if not option.is_flag for name in option.opts}
    for word in scan_flags(argv, valued):
        if not word.name.startswith("-"):
            return word.name, argv[: word.index] + argv[word.index + 1 :]
    return None, argv


def switch(*names: str, help: str, hidden: bool = False) -> Callable[[F], F]:
    """A flag that also takes `=true` and `=false`. Its value is None when it is not given."""
    return click.option(*names, is_flag=True, default=None, help=help, hidden=hidden)


class Command(click.Command):
    """The words after `--` are in `context.meta[TRAILING]`, which is None when there was no `--`."""

    def __init__(self, *args: Any, cluster: bool = True, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.context_settings["help_option_names"] = ["-h", "--help"]
        if cluster:
            self.params += GLOBAL_OPTIONS
            self.epilog = self.epilog or "kubectl's global flags work too: --context, --kubeconfig, --as and the rest."

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[TRAILING] = args[end + 1 :] if "--" in args else None
        options = {name: param for param in self.params if isinstance(param, click.Option) for name in param.opts}
        given = list(_split(args[:end], options))
        if not ctx.resilient_parsing and "--report" in options:
            _open_report(ctx, given)

        # click reads all but the switches.
        words = []
        switches = {}
        for name, value in given:
            option = options.get(name)
            if option and option.is_flag:
                switches[str(option.name)] = value is None or parse_switch(name, value)
            elif value is not None:
                words += [name, value]
            # While completing, the last flag has no value yet, and click would then drop the arguments.
            elif not (ctx.resilient_parsing and name.startswith("-")):
                words.append(name)
        rest = super().parse_args(ctx, words)
        ctx.params |= switches
        require_utf8(args)
        return rest

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """The flags. kubectl's own are offered too, since they are hidden only to keep the help short."""
        from click.shell_completion import CompletionItem

        if not incomplete.startswith("-"):
            return []
        items = []
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (not param.hidden or param in GLOBAL_OPTIONS):
                names = [name for name in param.opts if name.startswith(incomplete)]
                items += [CompletionItem(name, help=param.help, is_switch=param.is_flag) for name in names]
        return items


def _open_report(ctx: click.Context, given: list[tuple[str, str | None]]) -> None:
    """Before anything can fail, so that even a usage error is reported. Help is no run, and writes no report."""
    paths = [value for name, value in given if name == "--report" and value is not None]
    if paths and not any(name in ctx.help_option_names for name, _ in given):
        ctx.obj.open(paths[-1])


def _split(args: list[str], options: dict[str, click.Option]) -> Iterator[tuple[str, str | None]]:
    """Each flag with its value, and each other word with None."""
    switches = {name for name, option in options.items() if option.is_flag}
    # As in kubectl, --dry-run never takes the next word, which may be the pod's name.
    valued = options.keys() - switches - {"--dry-run"}
    for word in scan_flags(args, valued, switches):
        if word.name not in options:
            yield word.name, None
        elif word.value is not None:
            yield word.name, word.value
        else:
            following = args[word.index + 1 : word.index + 2]
            if word.name == "--dry-run" and following in (["server"], ["client"], ["none"]):
                raise UsageError(f"write --dry-run={following[0]}, with an equals sign")
            yield word.name, VALUES_IF_BARE.get(word.name)
