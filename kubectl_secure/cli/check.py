"""`kubectl secure check`"""

from typing import Any

import click

from kubectl_secure.check.options import CheckOptions, ManifestOptions
from kubectl_secure.check.output.printing import OutputFormat, print_report
from kubectl_secure.check.run import run_check
from kubectl_secure.cli import completers
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.manifest_flags import manifest_flags
from kubectl_secure.cli.values import Parsed
from kubectl_secure.errors import UsageError
from kubectl_secure.objects.kinds import NAMESPACE
from kubectl_secure.pod_security.levels import parse_level


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument(
    "names",
    nargs=-1,
    metavar="[TYPE/NAME... | ns/NAME]",
    shell_complete=completers.names(lambda found: found.workloads(also=[NAMESPACE])),
)
@manifest_flags
@switch("-A", "--all-namespaces", help="Check the live workloads of every namespace.")
@switch("--offline", help="Use no cluster: judge by Pod Security and the schema alone.")
@click.option(
    "--level",
    type=Parsed("LEVEL[:v1.NN]", parse_level),
    shell_complete=completers.LEVELS,
    help="Judge by this Pod Security level too, by default at the server's version. With --offline, restricted.",
)
@click.option(
    "--rate", type=click.FloatRange(0), metavar="N", help="Dry-runs a second: 20 live, and no limit for files."
)
@click.option("-o", "--output", type=click.Choice(["json", "sarif"]), help="Instead of text.")
@switch("-q", "--quiet", help="Show no progress or notes on stderr.")
@click.pass_context
def command(click_context: click.Context, /, names: tuple[str, ...], **params: Any) -> int:
    """Find out whether workloads, and the pods that they would make, are admitted. Nothing is created.

    With no file and no name, it reads a piped stdin. With no pipe, it checks the live workloads of the namespace.

    \b
    Examples:
      kubectl secure check -R -f deploy/
      helm template ./chart | kubectl secure check -f - -n prod
      kubectl secure check --offline --level restricted:v1.34 -f app.yaml -o sarif
      kubectl secure check -A --level restricted
    """
    flags = global_flags(params)
    options = CheckOptions(
        manifests=ManifestOptions(params["filename"], bool(params["recursive"]), params["kustomize"]),
        names=names,
        all_namespaces=bool(params["all_namespaces"]),
        offline=bool(params["offline"]),
        level=params["level"],
        rate=params["rate"],
    )
    inputs_given = sum((options.manifests.names_any, bool(options.names), options.all_namespaces))
    if inputs_given > 1 or click_context.meta[TRAILING]:
        raise UsageError("give one of: files with -f or -k, TYPE/NAME, ns/NAME, or -A")
    report = run_check(options, flags)
    print_report(report, OutputFormat(params["output"] or "text"))
    return report.exit_code
