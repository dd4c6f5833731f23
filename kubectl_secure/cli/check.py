"""`kubectl secure check`"""

import os
import stat
import sys
from typing import TYPE_CHECKING, Any

import click

from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.manifest_flags import manifest_flags
from kubectl_secure.cli.results import exit_code, print_results, progress
from kubectl_secure.cli.values import Parsed
from kubectl_secure.cluster.flags import GlobalFlags
from kubectl_secure.console import console
from kubectl_secure.errors import Refused, Unavailable, UsageError
from kubectl_secure.manifests.sources import read_sources
from kubectl_secure.policy.network.policies import is_policy
from kubectl_secure.policy.network.traps import find_traps
from kubectl_secure.policy.pod_security.levels import Level, parse_level
from kubectl_secure.policy.workload import Result, Workload

if TYPE_CHECKING:
    from kubectl_secure.cluster.client import Client

LIVE_RATE = 20


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument("names", nargs=-1, metavar="[TYPE/NAME... | ns/NAME]")
@manifest_flags
@switch("-A", "--all-namespaces", help="Check the live workloads of every namespace.")
@switch("--offline", help="Use no cluster: judge by Pod Security and the schema alone.")
@click.option(
    "--level",
    type=Parsed("LEVEL[:v1.NN]", parse_level),
    help="Judge by this Pod Security level too. With --offline, restricted by default.",
)
@click.option(
    "--rate", type=click.FloatRange(0), metavar="N", help="Dry-runs a second: 20 live, and no limit for files."
)
@click.option("-o", "--output", type=click.Choice(["json", "sarif"]), help="Instead of text.")
@switch("-q", "--quiet", help="Show no progress or notes on stderr.")
@click.pass_context
def command(click_context: click.Context, /, names: tuple[str, ...], **params: Any) -> int:
    """Find out whether workloads, and the pods that they would make, are admitted. Nothing is created.

    With no file and no name, it checks the live workloads of the namespace.

    \b
    Examples:
      kubectl secure check -R -f deploy/
      helm template ./chart | kubectl secure check -f - -n prod
      kubectl secure check --offline --level restricted:v1.34 -f app.yaml -o sarif
      kubectl secure check -A --level restricted
    """
    flags = global_flags(params)
    live = bool(names or params["all_namespaces"])
    if (
        click_context.meta[TRAILING]
        or (live and (params["filename"] or params["kustomize"]))
        or (names and params["all_namespaces"])
    ):
        raise UsageError("give one of: files with -f or -k, TYPE/NAME, ns/NAME, or -A")
    if not (live or params["filename"] or params["kustomize"]) and _manifests_on_stdin(flags):
        params["filename"] = ("-",)
    if params["filename"] or params["kustomize"]:
        return _check_files(flags, params)
    if params["offline"]:
        raise UsageError("--offline needs files: give -f or -k")
    return _check_live(flags, names, params)


def _manifests_on_stdin(flags: GlobalFlags) -> bool:
    """An empty pipe is a command that failed, and must not pass, unless -n asks for the live namespace."""
    mode = os.fstat(0).st_mode
    piped = stat.S_ISFIFO(mode) or stat.S_ISREG(mode)
    if piped and flags.namespace and not sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        console.warn(f"stdin is empty, so the live workloads of {flags.namespace} are checked; -f - would be an error")
        return False
    return piped


def _connect(flags: GlobalFlags) -> "Client":
    from kubectl_secure.cluster.client import Client
    from kubectl_secure.cluster.target import resolve

    return Client(resolve(flags), read_only=True)


def _check_files(flags: GlobalFlags, params: dict[str, Any]) -> int:
    level: Level | None = params["level"]
    workloads, others, errors, policies = [], [], [], []
    for source in read_sources(params["filename"], recursive=bool(params["recursive"]), kustomize=params["kustomize"]):
        workloads += source.workloads
        others += [found.manifest for found in source.objects]
        errors += source.errors
        policies += [Workload(found.manifest, found) for found in source.objects if is_policy(found.manifest)]
    results: list[Result] = []
    if params["offline"]:
        from kubectl_secure.policy.offline import judge

        level = level or parse_level("restricted")
        results = [judge(workload, level) for workload in progress(workloads, len(workloads), "checking")]
    elif workloads:
        from kubectl_secure.preflight.migration import add_level, enforced_by_input
        from kubectl_secure.preflight.online import Judge, in_parallel

        examined = in_parallel(Judge(_connect(flags), others, params["rate"] or 0).examine, workloads)
        coming = enforced_by_input(others)
        for result, admitted in progress(examined, len(workloads), "checking"):
            for each in filter(None, (level, coming.get(result.namespace))):
                add_level(result, each, admitted)
            results.append(result)
    print_results(results, errors, params["output"], policies=find_traps(policies, flags.namespace or ""))
    return exit_code(results, errors)


def _check_live(flags: GlobalFlags, names: tuple[str, ...], params: dict[str, Any]) -> int:
    from kubectl_secure.access.network import live_traps
    from kubectl_secure.cluster.workloads import get_workload
    from kubectl_secure.preflight.migration import add_level, speaks_for, summarise
    from kubectl_secure.preflight.online import Judge, in_parallel
    from kubectl_secure.preflight.sweep import Sweep, require_namespace, sweep

    client, level = _connect(flags), params["level"]
    namespace = None if params["all_namespaces"] else client.target.namespace
    if len(names) == 1 and names[0].partition("/")[0] in ("ns", "namespace", "namespaces"):
        namespace, names = names[0].partition("/")[2], ()
    console.progress("listing workloads")
    found = Sweep([Workload(get_workload(client, name)) for name in names]) if names else sweep(client, namespace)
    if namespace and not found.workloads:
        require_namespace(client, namespace)
    judge = Judge(client, rate=LIVE_RATE if params["rate"] is None else params["rate"])

    def examine(workload: Workload) -> tuple[Result, str]:
        # For a level, a running pod is better evidence than a dry-run, and loads no webhook.
        sample = found.samples.get(workload.manifest["metadata"]["uid"]) if level else None
        if sample and not speaks_for(sample, workload.template, level):
            sample = None
        result, pod = (Result(workload, namespace=workload.namespace), sample) if sample else judge.examine(workload)
        return result, add_level(result, level, pod) if level else ""

    judged = list(progress(in_parallel(examine, found.workloads), len(found.workloads), "checking"))
    results = [result for result, _ in judged]
    gaps = [f"you may not list {', '.join(found.unreadable)}, so those are not verified"] if found.unreadable else []
    summary = summarise(client, judged, namespace) if level and not names else []
    summary = [row | {"could_enforce": "unknown"} for row in summary] if gaps else summary
    print_results(
        results, gaps, params["output"], summary=summary, policies=[] if names else live_traps(client, namespace)
    )
    code = exit_code(results, [])
    return Unavailable.exit_code if gaps and code != Refused.exit_code else code
