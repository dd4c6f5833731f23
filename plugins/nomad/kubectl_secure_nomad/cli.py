"""The `kubectl-secure-nomad` program."""

import os
import signal
import sys

import click

from kubectl_secure.errors import Failure, Refused, UsageError
from kubectl_secure.terminal.console import console
from kubectl_secure_nomad.check import check_job
from kubectl_secure_nomad.output import as_json, as_text, failure_as_json


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, no_args_is_help=False)
def nomad() -> None:
    """Find out before `nomad job run` whether your token may run a job."""


@nomad.command("check")
@click.argument("job")
@click.option("--var", "-var", "var_flags", multiple=True, metavar="NAME=VALUE", help="Set a variable of the job.")
@click.option("--var-file", "-var-file", "var_files", multiple=True, metavar="FILE", help="Read variables from a file.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", help="The format of the verdict.")
def check_command(job: str, var_flags: tuple[str, ...], var_files: tuple[str, ...], output: str) -> int:
    """Name the capabilities that JOB needs and NOMAD_TOKEN lacks. JOB is HCL or JSON; - is stdin.

    \b
    Examples:
      kubectl secure nomad check web.nomad.hcl --var tag=1.4
      nomad job run -output web.nomad.hcl | kubectl secure nomad check - -o json
    """
    try:
        verdict = check_job(job, var_flags, var_files)
    except Failure as failure:
        if output == "json":
            click.echo(failure_as_json(failure))
        raise
    for warning in verdict.warnings:
        console.warn(warning)
    click.echo(as_json(verdict) if output == "json" else as_text(verdict))
    return Refused.exit_code if verdict.missing else 0


def main() -> None:
    failure: Failure
    try:
        sys.exit(nomad.main(prog_name="kubectl secure nomad", standalone_mode=False))
    except click.Abort:
        os._exit(128 + signal.SIGINT)
    except click.UsageError as error:
        failure = UsageError(error.format_message(), "see `kubectl secure nomad check --help`")
    except Failure as error:
        failure = error
    console.error(failure.message, failure.hints)
    sys.exit(failure.exit_code)
