"""`kubectl secure doctor`"""

import shutil
from typing import Any

import click

from kubectl_secure.api.client import Client
from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import Command
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.values import Parsed
from kubectl_secure.doctor.checks import run_checks
from kubectl_secure.doctor.output import as_json, as_text
from kubectl_secure.kubeconfig.resolve import resolve
from kubectl_secure.podspec.options import parse_word
from kubectl_secure.session.shell_pod import plain_shell
from kubectl_secure.terminal.stdio import print_text


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.option("--image", type=Parsed("IMAGE", parse_word), help="Ask about a shell with this image.")
@click.option(
    "--config", metavar="FILE", shell_complete=completers.FILE, help="Read this instead of your own config file."
)
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON, with the authorizer's reasons.")
def command(image: str | None, config: str | None, output: str | None, **params: Any) -> int:
    """Say who you are, what you may do here, and whether a shell would start. It creates nothing.

    \b
    Examples:
      kubectl secure doctor
      kubectl secure doctor -n prod -o json
    """
    target = resolve(global_flags(params))
    shell_draft = plain_shell(target.context, target.namespace, config, image)
    report = run_checks(Client(target, read_only=True), shell_draft)
    if output:
        print_text(as_json(report))
    else:
        print_text(as_text(report, shutil.get_terminal_size().columns))
    return report.exit_code
