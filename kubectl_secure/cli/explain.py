"""`kubectl secure explain`"""

import os
import shutil
from typing import Any

import click

from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import Command
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.repair.explain import as_json, as_text, explain, read_text
from kubectl_secure.terminal.stdio import write_all


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument("file", required=False, metavar="[FILE]", shell_complete=completers.FILE)
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON.")
def command(file: str | None, output: str | None, **params: Any) -> None:
    """Turn a refusal into the rule, the field and the remedy. It reads stdin or FILE, and needs no cluster.

    \b
    Examples:
      kubectl apply -f app.yaml 2>&1 | kubectl secure explain
      kubectl get events | kubectl secure explain -o json
    """
    global_flags(params)
    explanations = explain(read_text(file))
    if output:
        text = as_json(explanations)
    else:
        width = shutil.get_terminal_size().columns if os.isatty(1) else None
        text = as_text(explanations, width)
    write_all(1, text.encode())
