"""`fix`: read the manifests, plan each workload's edits, write them out, and say what still fails."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from kubectl_secure.check.findings import CheckReport, NotChecked, objects_without_result, reportable
from kubectl_secure.check.fix.edit import Change, Revision, revise
from kubectl_secure.check.fix.plan import FixPlan, plan_fix, withdraw_unreliable_passes
from kubectl_secure.check.fix.side_effects import OwnerChoices
from kubectl_secure.check.offline import OfflineChecker
from kubectl_secure.check.options import DEFAULT_OFFLINE_LEVEL, ManifestOptions
from kubectl_secure.check.output.printing import progress
from kubectl_secure.check.output.text_format import render_text
from kubectl_secure.errors import Failure, Unavailable, UsageError
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.manifests.files import (
    MAX_BYTES,
    NAMED_SECONDS,
    STDIN,
    ManifestFile,
    parse_piped_into,
    read_stdin,
    read_to_end,
)
from kubectl_secure.manifests.objects import ManifestObject
from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.findings import dotted
from kubectl_secure.objects.kinds import SERVICE
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.pod_security.levels import Level
from kubectl_secure.terminal.console import STDERR, console
from kubectl_secure.terminal.stdio import OutputError, stdin_is_null, write_all

_STDOUT = 1


@dataclass(frozen=True)
class FixOptions:
    manifests: ManifestOptions = field(default_factory=ManifestOptions)
    # Change the files in place, instead of printing a diff.
    write: bool = False
    offline: bool = False
    level: Level | None = None
    choices: OwnerChoices = field(default_factory=OwnerChoices)


@dataclass
class FixOutcome:
    input_errors: list[str]
    not_checked: NotChecked
    # The verdict on each workload as the user now has it.
    results: list[Result] = field(default_factory=list)
    edited_count: int = 0
    # One line for each reason why a failing workload was left as it is.
    not_edited: list[str] = field(default_factory=list)
    # A file could not be saved, or its diff could not be made.
    output_failed: bool = False

    @property
    def exit_code(self) -> int:
        if self.output_failed and not self.input_errors:
            return Unavailable.exit_code
        return CheckReport(self.results, self.input_errors).exit_code


def run_fix(options: FixOptions, flags: GlobalFlags) -> FixOutcome:
    """Saves the edited files, or writes their diffs or the edited stream to stdout."""
    skipped_folders: list[str] = []
    files: list[ManifestFile] = []
    workloads: list[Workload] = []
    objects: list[ManifestObject] = []
    errors: list[str] = []
    for file in _read_input(options, skipped_folders):
        errors += file.errors
        if not file.errors:
            files.append(file)
            workloads += file.workloads
            objects += file.objects

    try:
        pending = _plan_all(workloads, [found.manifest for found in objects], options, flags)
        plans = withdraw_unreliable_passes(list(progress(pending, len(workloads), "fixing")))
    except Failure:
        # An editor that filters its buffer through `fix` must get it back.
        for file in files:
            if file.name == STDIN:
                write_all(_STDOUT, file.encode(file.text))
        raise

    checked = reportable(plan.before for plan in plans)
    outcome = FixOutcome(errors, NotChecked(objects_without_result(objects, checked), skipped_folders))
    remaining_plans = iter(plans)
    for index, file in enumerate(files):
        if index > 0 and not file.path:
            write_all(_STDOUT, b"---\n")
        plans_of_file = [next(remaining_plans) for _ in file.workloads]
        _fix_file(file, plans_of_file, outcome, write=options.write)
    outcome.results = reportable(outcome.results)
    return outcome


def print_outcome(outcome: FixOutcome) -> None:
    """All on stderr, since stdout carries the diff or the stream."""
    if outcome.results:
        console.note(f"edited {outcome.edited_count} of {len(outcome.results)}; with the edits:")
    if console.quiet:
        report = CheckReport([result for result in outcome.results if result.status != "pass"])
    else:
        report = CheckReport(outcome.results, not_checked=outcome.not_checked)
    for piece in render_text(report, allow_colour=os.isatty(STDERR)):
        write_all(STDERR, piece.encode())
    # After the report, since these say what to do next.
    for reason in outcome.not_edited:
        console.warn(reason)
    for error in outcome.input_errors:
        console.error(error, [])
    if not outcome.results and not outcome.input_errors:
        console.error("no workloads found, so nothing was fixed", [])


def _read_input(options: FixOptions, skipped_folders: list[str]) -> list[ManifestFile]:
    manifests = options.manifests
    if not manifests.names_any and (os.isatty(0) or stdin_is_null()):
        raise UsageError("give manifests with -f, or pipe them in", "kubectl secure fix -f deploy.yaml")
    from_stdin = "-" in manifests.filenames or not manifests.names_any
    from_files = any(name != "-" for name in manifests.filenames)
    from_kustomize = bool(manifests.kustomizations)
    if sum((from_stdin, from_files, from_kustomize)) > 1:
        raise UsageError("stdin and -k are printed whole, so neither can go with other input")
    if options.write and from_kustomize:
        raise UsageError("what -k builds cannot be written back", "give the files that it is built from with -f")
    if options.write and from_stdin:
        raise UsageError("--write needs files", "leave it out, and the fixed stream goes to stdout")
    if from_stdin:
        return [_read_stdin_or_copy_it(named=bool(manifests.filenames))]
    return list(manifests.read(skipped_folders))


def _read_stdin_or_copy_it(*, named: bool) -> ManifestFile:
    """Input that cannot be fixed is copied to stdout, so that an editor which filters its buffer does not lose it."""
    data = read_stdin(named=named)
    file = parse_piped_into(ManifestFile(STDIN), data)
    if file.errors:
        write_all(_STDOUT, data)
        # Reading stops just past MAX_BYTES, so there may be more.
        while len(data) > MAX_BYTES:
            data = read_to_end(0, STDIN, NAMED_SECONDS, MAX_BYTES)
            write_all(_STDOUT, data)
    return file


def _plan_all(
    workloads: list[Workload], objects: list[Object], options: FixOptions, flags: GlobalFlags
) -> Iterator[FixPlan]:
    """One plan for each workload, in order."""
    services = [each for each in objects if each["apiVersion"] == SERVICE.api_version and each["kind"] == SERVICE.name]
    if options.offline or not workloads:
        offline = OfflineChecker(options.level or DEFAULT_OFFLINE_LEVEL)
        return (plan_fix(workload, offline, options.choices, services) for workload in workloads)

    # Imported here, so that --offline does not pay for loading the network's libraries.
    from kubectl_secure.check.online import OnlineChecker, connect, in_parallel

    online = OnlineChecker(connect(flags), objects)
    return in_parallel(lambda workload: plan_fix(workload, online, options.choices, services), workloads)


def _fix_file(file: ManifestFile, plans: list[FixPlan], outcome: FixOutcome, *, write: bool) -> None:
    revision = revise(file, [Change(plan.before.workload, plan.edits) for plan in plans])
    try:
        workloads = _save_or_print(revision, write=write)
    except OutputError:
        raise  # Our own stdout failed, so the other files cannot be printed either.
    except Unavailable as error:
        console.error(error.message, error.hints)
        outcome.results += [plan.before for plan in plans]
        outcome.output_failed = True
        return
    for plan, change, workload in zip(plans, revision.changes, workloads, strict=True):
        # `revise` takes away the edits that it cannot make in the text.
        verdict = plan.before
        if change.edits and plan.after:
            verdict = plan.after
            outcome.edited_count += 1
        outcome.results.append(replace(verdict, workload=workload))
        outcome.not_edited += _why_not_edited(plan, change)


def _save_or_print(revision: Revision, *, write: bool) -> list[Workload]:
    """Returns the edited workloads, with the line numbers of the text that the user now has."""
    old = revision.old
    new = revision.new
    if not old.path:
        write_all(_STDOUT, new.encode(new.text))
    elif revision.splices and write:
        revision.save()
    elif revision.splices:
        write_all(_STDOUT, revision.diff().encode(errors="surrogateescape"))
        pairs = zip(old.workloads, new.workloads, strict=True)
        return [replace(edited, origin=original.origin) for original, edited in pairs]
    return new.workloads


def _why_not_edited(plan: FixPlan, change: Change) -> list[str]:
    if not any(result.status == "fail" for result in reportable([plan.before])):
        return []
    workload = change.workload
    place = f"{change.origin.file}:{change.origin.line('')}: {workload.kind}/{workload.name}"
    if workload.embedded:
        place += f", in {dotted(workload.locate(''))}"
    reasons = plan.obstacles + list(change.left)
    return [f"{place}: not edited: {reason}" for reason in reasons]
