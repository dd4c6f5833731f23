"""`kubectl secure fix`"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import click

from kubectl_secure.cli.argv import TRAILING, Command, switch
from kubectl_secure.cli.global_flags import global_flags
from kubectl_secure.cli.manifest_flags import manifest_flags
from kubectl_secure.cli.results import exit_code, progress
from kubectl_secure.cli.results.places import dotted
from kubectl_secure.cli.results.text_form import render_text
from kubectl_secure.cli.values import Parsed
from kubectl_secure.cluster.flags import GlobalFlags
from kubectl_secure.console import STDERR, console
from kubectl_secure.errors import Failure, Unavailable, UsageError
from kubectl_secure.manifests.edit import Change
from kubectl_secure.manifests.edit_source import Revision, revise, source_of
from kubectl_secure.manifests.sources import MAX_BYTES, STDIN, Source, read_sources
from kubectl_secure.policy.finding import Edit, pointer
from kubectl_secure.policy.offline import judge
from kubectl_secure.policy.pod_security.levels import Level, parse_level
from kubectl_secure.policy.pods import dig
from kubectl_secure.policy.workload import Result, Workload
from kubectl_secure.preflight.offline_fix import offline_edits
from kubectl_secure.session.stdio import read_stdin, stdin_is_null, write_all

_MAX_NAMED = 5


@dataclass(frozen=True)
class _Policy:
    edits: Callable[[Workload], list[Edit]]
    check: Callable[[Workload], Result]
    each: Callable[..., Iterator[Any]]


@click.command(cls=Command, options_metavar="[FLAGS]")
@manifest_flags
@switch("-w", "--write", help="Change the files in place, instead of printing a diff.")
@switch("--offline", help="Meet a Pod Security level, and ask no cluster.")
@click.option(
    "--level", type=Parsed("LEVEL[:v1.NN]", parse_level), help="With --offline: restricted (the default) or baseline."
)
@click.option(
    "--uid",
    type=click.IntRange(1, 2**31 - 1),
    metavar="N",
    help="The user and group for pods that must not run as root and name no user.",
)
@switch("-q", "--quiet", help="Say nothing on stderr but warnings, errors and what still fails.")
@click.pass_context
def command(click_context: click.Context, /, **params: Any) -> int:
    """Make the smallest edits with which manifests are admitted.

    Comments and layout are kept. Nothing that a workload may need is taken away: that stays a finding, with exit 77.
    Files give a diff; stdin and -k give the whole stream.

    \b
    Examples:
      kubectl secure fix -f deploy.yaml
      kubectl secure fix --offline -R -f manifests/ --write
      helm template chart/ | kubectl secure fix --uid 1000 | kubectl apply -f -
    """
    flags = global_flags(params)
    if click_context.meta[TRAILING]:
        raise UsageError("fix takes no command")
    if params["level"] and not params["offline"]:
        raise UsageError("--level goes with --offline; online, the namespace's own policy decides")
    sources = _read(params)
    readable = [source for source in sources if not source.errors]
    errors = [error for source in sources for error in source.errors]
    workloads = [workload for source in readable for workload in source.workloads]
    try:
        policy = _offline(params) if params["offline"] or not workloads else _online(params, flags, readable)
        planned = policy.each(lambda each: [] if _is_patch(each) else policy.edits(each), workloads)
        edits = iter(list(progress(planned, len(workloads), "fixing")))
    except Failure:
        for source in readable:
            if source.name == STDIN:
                write_all(1, source.encode(source.text))
        raise
    changes: list[Change] = []
    after: list[Workload] = []
    unsaved = False
    for source in readable:
        revision = revise(source, [Change(workload, next(edits)) for workload in source.workloads])
        try:
            after += _deliver(revision, write=bool(params["write"]))
            changes += revision.changes
        except Unavailable as error:
            if not params["write"]:
                raise
            console.error(error.message, error.hints)
            after, unsaved = after + source.workloads, True

    results = list(progress(policy.each(policy.check, after), len(after), "checking"))
    _report(changes, results)
    for problem in errors or ([] if results else ["no workloads found, so nothing was fixed"]):
        console.error(problem, [])
    return Unavailable.exit_code if unsaved and not errors else exit_code(results, errors)


def _read(params: dict[str, Any]) -> list[Source]:
    names, built = set(params["filename"]), params["kustomize"] is not None
    if not names and not built and (os.isatty(0) or stdin_is_null()):
        raise UsageError("give manifests with -f, or pipe them in", "kubectl secure fix -f deploy.yaml")
    piped = "-" in names or not (names or built)
    if (piped or built) and len(names) + built > 1:
        raise UsageError("stdin and -k are printed whole, so each must be the only input")
    if params["write"] and built:
        raise UsageError("what -k builds cannot be written back", "give the files that it is built from with -f")
    if params["write"] and piped:
        raise UsageError("--write needs files", "leave it out, and the fixed stream goes to stdout")
    if not piped:
        return list(read_sources(params["filename"], recursive=params["recursive"], kustomize=params["kustomize"]))
    data = bytearray()
    while len(data) <= MAX_BYTES and (chunk := read_stdin()):
        data += chunk
    source = source_of(STDIN, bytes(data))
    if source.errors:  # An editor that filters its buffer through this must not lose it.
        write_all(1, bytes(data))
        while len(data) > MAX_BYTES and (chunk := read_stdin()):
            write_all(1, chunk)
    return [source]


def _is_patch(workload: Workload) -> bool:
    """What a kustomize patch leaves unsaid, its base may set otherwise, and the two together may not start."""
    unselected = workload.manifest["apiVersion"] == "apps/v1" and not dig(workload.manifest, "spec", "selector")
    listed = dig(workload.template, "spec", "containers")
    if patch := unselected or not (isinstance(listed, list) and all(dig(each, "image") for each in listed)):
        console.note(
            f"{workload.kind}/{workload.name} lacks an image or selector, as a patch does, so it is not edited"
        )
    return patch


def _offline(params: dict[str, Any]) -> _Policy:
    level = params["level"] or Level("restricted")
    return _Policy(lambda each: offline_edits(each, level, params["uid"]), lambda each: judge(each, level), map)


def _online(params: dict[str, Any], flags: GlobalFlags, sources: list[Source]) -> _Policy:
    # Here, so that --offline does not pay for loading the network's libraries.
    from kubectl_secure.cluster.client import Client
    from kubectl_secure.cluster.target import resolve
    from kubectl_secure.preflight.online import Judge, in_parallel

    objects = [found.manifest for source in sources for found in source.objects]
    server = Judge(Client(resolve(flags), read_only=True), objects)
    return _Policy(lambda each: server.fix(each, params["uid"]), server.check, in_parallel)


def _deliver(revision: Revision, *, write: bool) -> list[Workload]:
    """Returns the edited workloads, with the lines of the text that the user now has."""
    old, new = revision.old, revision.new
    if not old.path:
        write_all(1, new.encode(new.text))
    elif write and revision.splices:
        revision.save()
    elif revision.splices:
        write_all(1, revision.diff().encode(errors="surrogateescape"))
        return [Workload(now.manifest, was.origin) for was, now in zip(old.workloads, new.workloads, strict=True)]
    return new.workloads


def _report(changes: list[Change], results: list[Result]) -> None:
    caveats: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for change in changes:
        name = f"{change.workload.kind}/{change.workload.name}"
        for edit in change.edits:
            if edit.caveat:
                caveats[str(edit.path[-1]), edit.caveat][name] = None
        for reason, edits in change.left.items():
            fields = ", ".join(dotted(pointer(edit.path)) for edit in edits)
            console.warn(f"{change.origin.file}:{change.origin.line('')}: {name}: not edited, as {reason}: {fields}")
    for (field, caveat), names in caveats.items():
        more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
        console.note(f"{field} in {', '.join(list(names)[:_MAX_NAMED])}{more}: {caveat}")
    if any(field == "runAsNonRoot" for field, _ in caveats):
        console.note("--uid N gives such pods a user", "hint:")
    if results:
        console.note(f"edited {sum(bool(change.edits) for change in changes)} of {len(results)}; with the edits:")
    shown = [result for result in results if result.status != "pass"] if console.quiet else results
    for piece in render_text(shown, [], ()):
        # The report's colours are chosen for stdout.
        write_all(STDERR, (piece if os.isatty(STDERR) else click.unstyle(piece)).encode())
