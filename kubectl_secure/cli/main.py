"""Run a command line, and be the one place where a failure is printed."""

import signal

import click

from kubectl_secure.cli import root
from kubectl_secure.errors import Failure, Interrupted, Refused, UsageError
from kubectl_secure.session.report import Report
from kubectl_secure.terminal.console import console


def run(argv: list[str]) -> int:
    """Returns the exit code."""
    if argv[:1] == ["__complete"]:
        from kubectl_secure.cli.completion import complete

        complete(argv[1:])
    report = Report()
    failure: Failure | None = None
    try:
        with root.command.make_context(root.PROGRAM, argv, obj=report) as context:
            code = int(root.command.invoke(context) or 0)
    except click.exceptions.Exit as done:
        code = done.exit_code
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
        _print_failure(failure)
    report.close(code, failure)
    return code


def _print_failure(failure: Failure) -> None:
    if failure.exit_code == Refused.exit_code and not failure.hints:
        from kubectl_secure.rbac.roles import advice_for_denial

        role = advice_for_denial(failure.message)
        if role:
            failure.hints.append(role)
    if not isinstance(failure, Interrupted):
        console.error(failure.message, failure.hints)
