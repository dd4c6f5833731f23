"""`kubectl secure check`"""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from kubectl_secure.check.output import exit_code, print_results, progress
from kubectl_secure.check.output.omitted import omitted_from
from kubectl_secure.check.partial_pods import verdicts
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.manifest_flags import manifest_flags
from kubectl_secure.cli.values import Parsed
from kubectl_secure.errors import InputError, Refused, Unavailable, UsageError
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.manifests.sources import STDIN, ManifestFile, piped_source, read_sources, read_stdin
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.pod_security.levels import Level, parse_level
from kubectl_secure.reach.common_mistakes import find_traps
from kubectl_secure.reach.policies import is_policy
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.stdio import stdin_is_null

if TYPE_CHECKING:
    from kubectl_secure.api.client import Client

LIVE_RATE = 20


@click.command(cls=Command, options_metavar="[FLAGS]")
@click.argument("names", nargs=-1, metavar="[TYPE/NAME... | ns/NAME]")
@manifest_flags
@switch("-A", "--all-namespaces", help="Check the live workloads of every namespace.")
@switch("--offline", help="Use no cluster: judge by Pod Security and the schema alone.")
@click.option(
    "--level",
    type=Parsed("LEVEL[:v1.NN]", parse_level),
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
    live = bool(names or params["all_namespaces"])
    if (
        click_context.meta[TRAILING]
        or (live and (params["filename"] or params["kustomize"]))
        or (names and params["all_namespaces"])
    ):
        raise UsageError("give one of: files with -f or -k, TYPE/NAME, ns/NAME, or -A")
    if params["filename"] or params["kustomize"]:
        skipped: list[str] = []
        sources = read_sources(
            params["filename"], recursive=params["recursive"], kustomize=params["kustomize"], skipped=skipped
        )
        return _check_files(flags, params, sources, skipped)
    if not (live or os.isatty(0) or stdin_is_null()):
        return _check_files(flags, params, [_unnamed_stdin(flags)], [])
    if params["offline"]:
        raise UsageError("--offline needs files: give -f or -k")
    return _check_live(flags, names, params)


def _unnamed_stdin(flags: GlobalFlags) -> ManifestFile:
    """An empty or silent pipe may be a command that failed, so it never stands for the live namespace."""
    hint = f"to check the live workloads, run: kubectl secure check ns/{flags.namespace or 'NAME'}"
    try:
        data = read_stdin(named=False)
    except InputError as error:
        error.hints.append(hint)
        raise
    if not data:
        console.note(hint, "hint:")
    return piped_source(ManifestFile(STDIN), data)


def _connect(flags: GlobalFlags) -> "Client":
    from kubectl_secure.api.client import Client
    from kubectl_secure.kubeconfig.resolve import resolve

    return Client(resolve(flags), read_only=True)


def _check_files(
    flags: GlobalFlags, params: dict[str, Any], sources: Iterable[ManifestFile], skipped: list[str]
) -> int:
    level: Level | None = params["level"]
    workloads, objects, errors, policies = [], [], [], []
    for source in sources:
        workloads += source.workloads
        objects += source.objects
        errors += source.errors
        policies += [Workload(found.manifest, found) for found in source.objects if is_policy(found.manifest)]
    results: list[Result] = []
    if params["offline"]:
        from kubectl_secure.check.offline import judge

        level = level or parse_level("restricted")
        results = [judge(workload, level) for workload in progress(workloads, len(workloads), "checking")]
    elif workloads:
        from kubectl_secure.check.migration import add_level, enforced_by_input
        from kubectl_secure.check.online import Judge, in_parallel

        manifests = [found.manifest for found in objects]
        server = Judge(_connect(flags), manifests, params["rate"] or 0)
        level = level and server.version.resolve(level)
        coming = {name: server.version.enforced(each) for name, each in enforced_by_input(manifests).items()}
        for result, admitted in progress(in_parallel(server.examine, workloads), len(workloads), "checking"):
            for each in filter(None, (level, coming.get(result.namespace))):
                add_level(result, each, admitted)
            results.append(result)
    results = verdicts(results)
    traps = find_traps(policies, flags.namespace or "")
    print_results(results, errors, params["output"], policies=traps, omitted=omitted_from(results, objects, skipped))
    return exit_code(results, errors)


def _check_live(flags: GlobalFlags, names: tuple[str, ...], params: dict[str, Any]) -> int:
    from kubectl_secure.api.workloads import get_workload
    from kubectl_secure.check.live import Sweep, require_namespace, sweep
    from kubectl_secure.check.migration import add_level, speaks_for, summarise
    from kubectl_secure.check.online import Judge, in_parallel
    from kubectl_secure.reach.own_pod import live_traps

    client, level = _connect(flags), params["level"]
    namespace = None if params["all_namespaces"] else client.target.namespace
    if len(names) == 1 and names[0].partition("/")[0] in ("ns", "namespace", "namespaces"):
        namespace, names = names[0].partition("/")[2], ()
    console.progress("listing workloads")
    found = Sweep([Workload(get_workload(client, name)) for name in names]) if names else sweep(client, namespace)
    if namespace and not found.workloads:
        require_namespace(client, namespace)
    judge = Judge(client, rate=LIVE_RATE if params["rate"] is None else params["rate"])
    level = level and judge.version.resolve(level)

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
