"""The `kubectl-secure-nomad` program."""

import json
import os
import signal
import sys
from typing import Any

import click

from kubectl_secure.errors import Failure, Refused, UsageError
from kubectl_secure.terminal.console import console, printable
from kubectl_secure_nomad.acl import heading
from kubectl_secure_nomad.check import check

_BECAUSE = {"management": " (a management token)", "acls-disabled": " (ACLs are off)"}


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, no_args_is_help=False)
def nomad() -> None:
    """Find out before `nomad job run` whether your token may run a job."""


@nomad.command("check")
@click.argument("job")
@click.option("--var", "-var", "flags", multiple=True, metavar="NAME=VALUE", help="Set a variable of the job.")
@click.option("--var-file", "-var-file", "files", multiple=True, metavar="FILE", help="Read variables from a file.")
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", help="The format of the verdict.")
def check_command(job: str, flags: tuple[str, ...], files: tuple[str, ...], output: str) -> int:
    """Name the capabilities that JOB needs and NOMAD_TOKEN lacks. JOB is HCL or JSON; - is stdin.

    \b
    Examples:
      kubectl secure nomad check web.nomad.hcl --var tag=1.4
      nomad job run -output web.nomad.hcl | kubectl secure nomad check - -o json
    """
    try:
        verdict = check(job, flags, files)
    except Failure as failure:
        if output == "json":
            click.echo(json.dumps({"outcome": failure.outcome, "message": failure.message, "hints": failure.hints}))
        raise
    for warning in verdict["warnings"]:
        console.warn(warning)
    click.echo(json.dumps(verdict, indent=2) if output == "json" else printable(_text(verdict)))
    return Refused.exit_code if verdict["missing"] else 0


def _text(verdict: dict[str, Any]) -> str:
    subject = f"job {verdict['job']!r} in namespace {verdict['namespace']!r}"
    lines = [f"{verdict['outcome']}: {subject}{_BECAUSE.get(verdict['identity'], '')}"]
    lines += [f"  not checked: {question}" for question in verdict["notChecked"]]
    for need in verdict["missing"]:
        lines.append(f"  missing {need['capability']} on {heading(need['kind'], need['name'])}: {need['reason']}")
        lines.append(f"    {need['cause']}")
    for block in verdict["remove"]:
        denial = heading(block["kind"], block["name"])
        lines.append(f"\nNo grant outweighs a deny: have the {denial} block removed from policy {block['policy']}.")
    if verdict["policy"] and verdict["identity"] == "anonymous":
        lines += [
            "\nNOMAD_TOKEN is not set. Ask for a token with the anonymous policy's grants and:\n",
            verdict["policy"],
        ]
    elif verdict["policy"]:
        lines += ["\nAsk for this policy to be added to your token:\n", verdict["policy"]]
    return "\n".join(lines).rstrip()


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
