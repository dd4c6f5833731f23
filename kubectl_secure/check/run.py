"""`check`: choose between files and the live cluster, and check the workloads of files.

The modules that talk to a cluster are imported where they are used, so that --offline does not pay for them.
"""

import os
from collections.abc import Iterable

from kubectl_secure.check.findings import CheckReport, NotChecked, objects_without_result, reportable
from kubectl_secure.check.options import DEFAULT_OFFLINE_LEVEL, CheckOptions
from kubectl_secure.check.output.printing import progress
from kubectl_secure.errors import InputError, UsageError
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.manifests.files import STDIN, ManifestFile, parse_piped_into, read_stdin
from kubectl_secure.manifests.objects import ManifestObject
from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.reach.common_mistakes import find_policy_mistakes
from kubectl_secure.reach.policies import is_network_policy
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.stdio import stdin_is_null


def run_check(options: CheckOptions, flags: GlobalFlags) -> CheckReport:
    if options.manifests.names_any:
        skipped_folders: list[str] = []
        files = options.manifests.read(skipped_folders)
        return _check_files(files, skipped_folders, options, flags)
    stdin_is_piped = not os.isatty(0) and not stdin_is_null()
    if stdin_is_piped and not options.names_live_workloads:
        return _check_files([_read_piped_stdin(flags)], [], options, flags)
    if options.offline:
        raise UsageError("--offline needs files: give -f or -k")

    from kubectl_secure.check.live import check_live

    return check_live(options, flags)


def _read_piped_stdin(flags: GlobalFlags) -> ManifestFile:
    """An empty or silent pipe may be a command that failed, so it never means "check the live namespace"."""
    hint = f"to check the live workloads, run: kubectl secure check ns/{flags.namespace or 'NAME'}"
    try:
        data = read_stdin(named=False)
    except InputError as error:
        error.hints.append(hint)
        raise
    if not data:
        console.note(hint, "hint:")
    return parse_piped_into(ManifestFile(STDIN), data)


def _check_files(
    files: Iterable[ManifestFile], skipped_folders: list[str], options: CheckOptions, flags: GlobalFlags
) -> CheckReport:
    workloads: list[Workload] = []
    objects: list[ManifestObject] = []
    errors: list[str] = []
    for file in files:
        workloads += file.workloads
        objects += file.objects
        errors += file.errors

    if not workloads:
        results = []
    elif options.offline:
        results = _check_offline(workloads, options)
    else:
        results = _check_online(workloads, [found.manifest for found in objects], options, flags)
    results = reportable(results)

    network_policies = [Workload(found.manifest, found) for found in objects if is_network_policy(found.manifest)]
    return CheckReport(
        results,
        errors,
        network_policies=find_policy_mistakes(network_policies, flags.namespace or ""),
        not_checked=NotChecked(objects_without_result(objects, results), skipped_folders),
    )


def _check_offline(workloads: list[Workload], options: CheckOptions) -> list[Result]:
    from kubectl_secure.check.offline import judge

    level = options.level or DEFAULT_OFFLINE_LEVEL
    return [judge(workload, level) for workload in progress(workloads, len(workloads), "checking")]


def _check_online(
    workloads: list[Workload], objects: list[Object], options: CheckOptions, flags: GlobalFlags
) -> list[Result]:
    """By the cluster's admission, then by --level, then by the level that the input sets for the namespace."""
    from kubectl_secure.check.level_check import add_level_findings, levels_set_by_input
    from kubectl_secure.check.online import OnlineChecker, connect, in_parallel

    checker = OnlineChecker(connect(flags), objects, options.rate or 0)
    level = checker.version.resolve_flag(options.level)
    input_levels = {name: checker.version.resolve_label(each) for name, each in levels_set_by_input(objects).items()}
    results = []
    for examined in progress(in_parallel(checker.examine, workloads), len(workloads), "checking"):
        result = examined.result
        if level:
            add_level_findings(result, level, examined.admitted_pod)
        if result.namespace in input_levels:
            add_level_findings(result, input_levels[result.namespace], examined.admitted_pod)
        results.append(result)
    return results
