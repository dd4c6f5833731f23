"""`kubectl secure explain`"""

import json
import os
import shutil
import sys
import textwrap
from typing import Any

import click

from kubectl_secure.cli.argv import Command
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.refusals.pasted import find_refusals
from kubectl_secure.refusals.prose import fields
from kubectl_secure.refusals.violation import Violation
from kubectl_secure.repair.advice import remedy
from kubectl_secure.terminal.console import printable
from kubectl_secure.terminal.stdio import write_all
from kubectl_secure.yamltext.settings import decode

MAX_BYTES = 4 * 2**20


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument("file", required=False, metavar="[FILE]")
@click.option("-o", "--output", type=click.Choice(["json"]), help="Print JSON.")
def command(file: str | None, **params: Any) -> None:
    """Turn a refusal into the rule, the field and the remedy. It reads stdin or FILE, and needs no cluster.

    \b
    Examples:
      kubectl apply -f app.yaml 2>&1 | kubectl secure explain
      kubectl get events | kubectl secure explain -o json
    """
    global_flags(params)
    pasted = _read(file)
    violations = find_refusals(pasted)
    if not violations:
        if "runAsNonRoot and image" in pasted:
            raise InputError("that is the kubelet's word, and no policy's", "set a numeric, non-zero runAsUser")
        if reason := pasted.partition(" is forbidden: ")[2].partition("\n")[0]:
            raise InputError(f"that is the API server's own word, and no policy's: {reason[:200]}")
        raise InputError("found no refusal in that text", "kubectl prints refusals on stderr, so pipe with 2>&1")
    if params["output"]:
        text = json.dumps({"violations": [_as_data(violation) for violation in violations]}, indent=2)
    else:
        text = "\n\n".join(map(_as_text, violations))
    write_all(1, f"{text}\n".encode())


def _read(file: str | None) -> str:
    if file in (None, "-") and os.isatty(0):
        raise UsageError("pipe a refusal in, or name a file", "to paste one: cat | kubectl secure explain, then Ctrl-D")
    try:
        with sys.stdin.buffer if file in (None, "-") else open(file or "", "rb") as source:
            data = source.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {file or 'stdin'}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"the text is larger than {MAX_BYTES >> 20} MiB", "pass on only its end, with tail")
    return decode(data)


def _as_data(violation: Violation) -> dict[str, object]:
    return {
        "engine": violation.engine,
        "policy": printable(violation.policy),
        "message": printable(violation.message),
        "fields": [printable(field) for field in fields(violation)],
        "remedy": printable(remedy(violation)),
    }


def _as_text(violation: Violation) -> str:
    width = shutil.get_terminal_size().columns if os.isatty(1) else 10**9
    rows = [
        ("says", violation.message),
        *(("field", field) for field in fields(violation)),
        ("remedy", remedy(violation)),
    ]
    wrap = textwrap.TextWrapper(width, subsequent_indent=" " * 10, break_long_words=False, break_on_hyphens=False)
    lines = [wrap.fill(f"  {label + ':':<8}{printable(words)}") for label, words in rows if words]
    return "\n".join([printable(violation.rule), *lines])
