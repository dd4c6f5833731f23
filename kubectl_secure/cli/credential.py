"""`kubectl-secure credential`, on a miss. A hit is answered by `credentials.hit` before click is imported."""

import click

from kubectl_secure.cli.sources.command import SOURCES, parse_call
from kubectl_secure.credentials.broker import Broker
from kubectl_secure.credentials.protocol import Request
from kubectl_secure.errors import UsageError
from kubectl_secure.exec_credential import EXEC_INFO
from kubectl_secure.kubeconfig.exec_plugin import terminal_is_free
from kubectl_secure.terminal.signals import Interrupts

_HELP = """\
Usage: kubectl-secure credential SOURCE [FLAGS]

  Print an ExecCredential. A kubeconfig's exec stanza calls this, and
  `kubectl secure auth setup` writes that stanza.

Sources:
{sources}

`kubectl-secure credential SOURCE --help` gives a source's flags."""


def main(arguments: list[str]) -> int:
    if arguments in (["-h"], ["--help"]):
        click.echo(_HELP.format(sources="\n".join(f"  {name:<17}{summary}" for name, summary in SOURCES.items())))
        return 0
    call = parse_call(arguments)
    try:
        request = Request()
    except ValueError as error:
        raise UsageError(f"{EXEC_INFO}: {error}") from error
    # One client says `interactive` of a terminal on stdout, and k9s says it of a terminal that it has taken over.
    interactive = (request.interactive or not request.stated) and terminal_is_free()
    with Interrupts(None).installed() as interrupts:
        issued = Broker(call, request.cluster, interactive=interactive).supply(interrupts.postponed)
    status = {"token": issued.token, "clientCertificateData": issued.certificate, "clientKeyData": issued.key}
    click.echo(request.answer(status, issued.expires, call.pinned_version), nl=False)
    return 0
