"""The flags that `shell`, `run` and `exec` share, and the records that they become."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import click

from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import F, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.output import OUTPUT
from kubectl_secure.cli.values import DURATION, Parsed, pairs, parse_grace_period, several
from kubectl_secure.podspec.options import POD_OPTIONS, Form, PodOption, PodOptions, parse_id
from kubectl_secure.podspec.overrides import Overrides, parse_overrides
from kubectl_secure.session.context import GRACE_SECONDS, DryRun, Session, SessionOptions
from kubectl_secure.terminal.signals import Interrupts

Decorator = Callable[[Any], Any]
DRY_RUN_CHOICES = click.Choice([mode.value for mode in DryRun])
CONFIG_FLAG = click.option(
    "--config", metavar="FILE", shell_complete=completers.FILE, help="Read this instead of your own config file."
)
EXEC_OPTIONS = tuple(option for option in POD_OPTIONS if option.exec_help)


def _flag(option: PodOption) -> Decorator:
    if option.form is Form.SWITCH:
        return switch(*option.flags, option.field, help=option.help)
    if option.form is Form.LIST:
        value_type = several(option.metavar, option.parse)
    elif option.form in (Form.PAIR, Form.PAIRS):
        value_type = pairs(option.parse, commas=option.form is Form.PAIRS)
    else:
        value_type = Parsed(option.metavar, option.parse)
    repeatable = option.form is not Form.SINGLE
    return click.option(
        *option.flags,
        option.field,
        type=value_type,
        metavar=option.metavar,
        multiple=repeatable,
        shell_complete=completers.for_flag(option.flag, option.metavar),
        help=option.help,
    )


def _exec_flag(option: PodOption) -> Decorator:
    # An ephemeral container's user comes from its target, so `--uid image` has no meaning there.
    if option.field == "uid":
        option = replace(option, parse=parse_id, metavar="N")
    return _flag(replace(option, help=option.exec_help))


_NEW_POD_FLAGS = (
    click.option("--overrides", type=Parsed("JSON", parse_overrides), help="A patch for the pod."),
    click.option(
        "--override-type",
        type=click.Choice(["strategic", "merge", "json"]),
        default="strategic",
        help="By default, lists merge by name.",
    ),
    switch("--keep", help="Leave the pod in place afterwards."),
    click.option(
        "--dry-run",
        type=DRY_RUN_CHOICES,
        default="none",
        metavar="=client|server",
        help="Create nothing. `server` asks admission, and shows what it would change.",
    ),
    click.option(
        "-o",
        "--output",
        type=OUTPUT,
        shell_complete=completers.FORMATS,
        help="yaml, json, name, or another format of kubectl's.",
    ),
    CONFIG_FLAG,
)
_SESSION_FLAGS = (
    click.option("--timeout", type=DURATION, help="Give up after this long, with exit code 124."),
    click.option(
        "--pod-running-timeout", type=DURATION, help="How long the container may take to start (5m; for exec, 1m)."
    ),
    click.option(
        "--grace-period",
        type=Parsed("SECONDS", parse_grace_period),
        help="How long a command may take to stop after SIGTERM, before it is killed (30; for run, 3).",
    ),
    switch("--no-repair", help="Stop at the first refusal, instead of repairing the pod."),
    click.option("--report", metavar="FILE", shell_complete=completers.FILE, help="Write the outcome there as JSON."),
    switch("-q", "--quiet", help="Say nothing but warnings and errors."),
)


def _with_flags(function: F, flags: Sequence[Decorator]) -> F:
    for flag in reversed(flags):
        function = flag(function)
    return function


def session_flags(function: F) -> F:
    return _with_flags(function, _SESSION_FLAGS)


def pod_flags(function: F) -> F:
    """For `shell` and `run`. It includes the session flags."""
    return _with_flags(function, [*map(_flag, POD_OPTIONS), *_NEW_POD_FLAGS, *_SESSION_FLAGS])


def ephemeral_flags(function: F) -> F:
    return _with_flags(function, [_exec_flag(option) for option in EXEC_OPTIONS])


def pod_options(params: dict[str, Any], options: Sequence[PodOption] = POD_OPTIONS) -> PodOptions:
    values: dict[str, Any] = {}
    for option in options:
        given = params[option.field]
        if option.form is Form.LIST:
            values[option.field] = tuple(chain.from_iterable(given))
        elif option.form in (Form.PAIR, Form.PAIRS):
            values[option.field] = dict(chain.from_iterable(given))
        else:
            values[option.field] = given
    return PodOptions(**values)


def pod_overrides(params: dict[str, Any]) -> Overrides | None:
    return None if params["overrides"] is None else Overrides(params["overrides"], params["override_type"])


def session_options(params: dict[str, Any], *, remove: bool, default_grace: int = GRACE_SECONDS) -> SessionOptions:
    return SessionOptions(
        dry_run=DryRun(params["dry_run"]),
        remove=remove,
        repair=not params["no_repair"],
        timeout=params["timeout"],
        start_timeout=params["pod_running_timeout"] or None,
        grace_seconds=default_grace if params["grace_period"] is None else params["grace_period"],
        grace_is_asked=params["grace_period"] is not None,
        config_file=params["config"],
    )


@contextlib.contextmanager
def open_session(context: click.Context, options: SessionOptions) -> Iterator[Session]:
    """Within it, signals and --timeout end the command in order."""
    with Interrupts(options.timeout).installed() as interrupts:
        yield Session(global_flags(context.params), options, interrupts, context.obj)
