"""`kubectl secure fix`"""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import click

from kubectl_secure.check.fix.edit import Change
from kubectl_secure.check.fix.edit_source import Revision, revise
from kubectl_secure.check.fix.effects import Choices
from kubectl_secure.check.fix.offline import OfflinePolicy
from kubectl_secure.check.fix.plan import Plan, plan_fix, spread_doubt
from kubectl_secure.check.output import exit_code, progress
from kubectl_secure.check.output.omitted import NOTHING, Omitted, omitted_from
from kubectl_secure.check.output.places import dotted
from kubectl_secure.check.output.text_form import render_text
from kubectl_secure.check.partial_pods import verdicts
from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.manifest_flags import manifest_flags
from kubectl_secure.cli.values import Parsed
from kubectl_secure.errors import Failure, Unavailable, UsageError
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.manifests.pipes import NAMED_SECONDS, read_to_end
from kubectl_secure.manifests.sources import MAX_BYTES, STDIN, ManifestFile, piped_source, read_sources, read_stdin
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.pod_security.levels import Level, parse_level
from kubectl_secure.podspec.options import MAX_ID, parse_id
from kubectl_secure.terminal.console import STDERR, console
from kubectl_secure.terminal.stdio import OutputError, stdin_is_null, write_all


def _parse_uid(text: str) -> int | Literal["image"]:
    if text == "image":
        return "image"
    if not text.isdecimal() or not 0 < int(text) <= MAX_ID:
        raise ValueError(f"{text!r} is neither `image` nor a number from 1 to {MAX_ID}")
    return int(text)


@click.command(cls=Command, options_metavar="[FLAGS]")
@manifest_flags
@switch("-w", "--write", help="Change the files in place, instead of printing a diff.")
@switch("--offline", help="Meet a Pod Security level, and ask no cluster.")
@click.option(
    "--level", type=Parsed("LEVEL[:v1.NN]", parse_level), help="With --offline: restricted (the default) or baseline."
)
@click.option(
    "--uid",
    type=Parsed("N|image", _parse_uid),
    help="For containers that must not be root and name no user: run as N, or as the image's own numeric user.",
)
@click.option(
    "--fs-group",
    type=Parsed("N", parse_id),
    help="For pods whose volumes a new user could not use. The kubelet changes their files' group for good.",
)
@switch("--read-only-root", help="Make the root filesystem read-only where a policy demands it.")
@switch("-q", "--quiet", help="Say nothing on stderr but warnings, errors and what still fails.")
@click.pass_context
def command(click_context: click.Context, /, **params: Any) -> int:
    """Make the smallest edits with which manifests are admitted.

    A workload is edited only if that gets it admitted. Where a flag must decide something first, it is left as it is,
    with exit 77. Comments and layout are kept. Files give a diff; stdin and -k give the whole stream.

    \b
    Examples:
      kubectl secure fix --uid image -f deploy.yaml
      kubectl secure fix --uid image --offline -R -f manifests/ --write
      helm template chart/ | kubectl secure fix --uid 1000 | kubectl apply -f -
    """
    flags = global_flags(params)
    if click_context.meta[TRAILING]:
        raise UsageError("fix takes no command")
    if params["level"] and not params["offline"]:
        raise UsageError("--level goes with --offline; online, the namespace's own policy decides")
    skipped: list[str] = []
    sources = _read(params, skipped)
    readable = [source for source in sources if not source.errors]
    errors = [error for source in sources for error in source.errors]
    try:
        count = sum(len(source.workloads) for source in readable)
        plans = spread_doubt(list(progress(_plan(readable, params, flags), count, "fixing")))
    except Failure:
        for source in readable:
            if source.name == STDIN:
                write_all(1, source.encode(source.text))
        raise
    results: list[Result] = []
    reasons: list[str] = []
    remaining = iter(plans)
    edited, undelivered = 0, False
    for position, source in enumerate(readable):
        own = [next(remaining) for _ in source.workloads]
        revision = revise(source, [Change(plan.before.workload, plan.edits) for plan in own])
        if position and not source.path:
            write_all(1, b"---\n")
        try:
            workloads = _deliver(revision, write=bool(params["write"]))
        except Unavailable as error:
            if isinstance(error, OutputError):
                raise
            console.error(error.message, error.hints)
            results += [plan.before for plan in own]
            undelivered = True
            continue
        for plan, change, workload in zip(own, revision.changes, workloads, strict=True):
            verdict = plan.after if plan.after and change.edits else plan.before
            results.append(replace(verdict, workload=workload))
            edited += bool(change.edits)
            reasons += _why_not_edited(plan, change)

    results = verdicts(results)
    objects = [found for source in readable for found in source.objects]
    _report(results, edited, reasons, omitted_from(verdicts([plan.before for plan in plans]), objects, skipped))
    for problem in errors or ([] if results else ["no workloads found, so nothing was fixed"]):
        console.error(problem, [])
    return Unavailable.exit_code if undelivered and not errors else exit_code(results, errors)


def _read(params: dict[str, Any], skipped: list[str]) -> list[ManifestFile]:
    names, builds = set(params["filename"]), params["kustomize"]
    if not names and not builds and (os.isatty(0) or stdin_is_null()):
        raise UsageError("give manifests with -f, or pipe them in", "kubectl secure fix -f deploy.yaml")
    piped = "-" in names or not (names or builds)
    if (piped or builds) and len(names) + bool(builds) > 1:
        raise UsageError("stdin and -k are printed whole, so neither can go with other input")
    if params["write"] and builds:
        raise UsageError("what -k builds cannot be written back", "give the files that it is built from with -f")
    if params["write"] and piped:
        raise UsageError("--write needs files", "leave it out, and the fixed stream goes to stdout")
    if not piped:
        return list(read_sources(params["filename"], recursive=params["recursive"], kustomize=builds, skipped=skipped))
    data = read_stdin(named=bool(names))
    source = piped_source(ManifestFile(STDIN), data)
    if source.errors:  # An editor that filters its buffer through this must not lose it.
        write_all(1, data)
        while len(data) > MAX_BYTES:
            data = read_to_end(0, STDIN, NAMED_SECONDS, MAX_BYTES)
            write_all(1, data)
    return [source]


def _plan(sources: list[ManifestFile], params: dict[str, Any], flags: GlobalFlags) -> Iterator[Plan]:
    """One plan for each workload, in order."""
    workloads = [workload for source in sources for workload in source.workloads]
    objects = [found.manifest for source in sources for found in source.objects]
    services = [each for each in objects if (each["apiVersion"], each["kind"]) == ("v1", "Service")]
    choices = Choices(params["uid"], params["fs_group"], bool(params["read_only_root"]))
    if params["offline"] or not workloads:
        policy = OfflinePolicy(params["level"] or Level("restricted"))
        return (plan_fix(workload, policy, choices, services) for workload in workloads)
    # Here, so that --offline does not pay for loading the network's libraries.
    from kubectl_secure.api.client import Client
    from kubectl_secure.check.online import Judge, in_parallel
    from kubectl_secure.kubeconfig.resolve import resolve

    server = Judge(Client(resolve(flags), read_only=True), objects)
    return in_parallel(lambda workload: plan_fix(workload, server, choices, services), workloads)


def _deliver(revision: Revision, *, write: bool) -> list[Workload]:
    """Returns the edited workloads, with the lines of the text that the user now has."""
    old, new = revision.old, revision.new
    if not old.path:
        write_all(1, new.encode(new.text))
    elif write and revision.splices:
        revision.save()
    elif revision.splices:
        write_all(1, revision.diff().encode(errors="surrogateescape"))
        return [replace(now, origin=was.origin) for was, now in zip(old.workloads, new.workloads, strict=True)]
    return new.workloads


def _why_not_edited(plan: Plan, change: Change) -> list[str]:
    if not any(result.status == "fail" for result in verdicts([plan.before])):
        return []
    place = f"{change.origin.file}:{change.origin.line('')}: {change.workload.kind}/{change.workload.name}"
    if change.workload.embedded:
        place += f", in {dotted(change.workload.locate(''))}"
    return [f"{place}: not edited: {reason}" for reason in (*plan.obstacles, *change.left)]


def _report(results: list[Result], edited: int, reasons: list[str], omitted: Omitted) -> None:
    if results:
        console.note(f"edited {edited} of {len(results)}; with the edits:")
    shown = [result for result in results if result.status != "pass"] if console.quiet else results
    for piece in render_text(shown, [], (), omitted=NOTHING if console.quiet else omitted):
        # The report's colours are chosen for stdout.
        write_all(STDERR, (piece if os.isatty(STDERR) else click.unstyle(piece)).encode())
    # Last, since these say what to do next.
    for reason in reasons:
        console.warn(reason)
