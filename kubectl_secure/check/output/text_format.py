"""The report for people: each workload that has a finding or no verdict, and then the counts."""

import functools
import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from kubectl_secure.check.findings import CheckReport, NamespaceSummary, count
from kubectl_secure.objects.findings import Finding, Severity, dotted
from kubectl_secure.objects.workload import Result, Status, Workload
from kubectl_secure.terminal.console import printable

_WIDTH = 80
_MAX_USERS_LISTED = 3
_STATUS_LABELS: dict[Status, str] = {"fail": "FAIL", "unverified": "NOT VERIFIED", "pass": "PASS"}
_SEVERITY_ORDER: tuple[Severity, ...] = ("violation", "warning", "note")
# ANSI codes: 1 is bold, 31 red, 32 green, 33 yellow and 36 cyan.
_COLOURS: dict[Status | Severity, str] = {
    "fail": "1;31",
    "unverified": "1;33",
    "pass": "1;32",
    "violation": "31",
    "warning": "33",
    "note": "36",
}


def render_text(report: CheckReport, *, allow_colour: bool = True) -> Iterator[str]:
    colour = allow_colour and os.isatty(1) and os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")
    users = sorted({result.verified_as for result in report.results if result.verified_as})
    for result in (*report.results, *report.network_policies):
        if result.findings or result.unverified:
            lines = _workload_lines(result, colour=colour, show_user=len(users) > 1)
            yield "\n".join(lines) + "\n\n"
    if report.namespaces:
        yield _namespace_table(report.namespaces) + "\n"
    if report.results:
        yield _counts(report) + "\n"
    if users:
        yield _checked_as(users) + "\n"
    for sentence in report.not_checked.sentences():
        yield _wrap(sentence, 0) + "\n"


def _workload_lines(result: Result, *, colour: bool, show_user: bool) -> Iterator[str]:
    workload = result.workload
    yield _heading(result, colour)
    if workload.embedded:
        yield f"  in {_field_name(workload.locate(''))}"
    if result.unverified:
        yield _wrap(f"not verified: {result.unverified}", 2)
    if show_user and result.verified_as:
        yield _wrap(f"checked as {result.verified_as}", 2)
    for finding in sorted(result.findings, key=lambda finding: _SEVERITY_ORDER.index(finding.severity)):
        yield from _finding_lines(workload, finding, colour)


def _heading(result: Result, colour: bool) -> str:
    status = result.status
    label = _STATUS_LABELS[status]
    name = _one_line(result.full_name)
    heading = f"{_coloured(label, status, colour)} {name}"
    origin = result.workload.origin
    if not origin:
        return heading
    place = f"{_one_line(origin.file)}:{origin.line('')}"
    fits_on_one_line = len(f"{label} {name}  {place}") <= _WIDTH
    return f"{heading}  {place}" if fits_on_one_line else f"{heading}\n  {place}"


def _finding_lines(workload: Workload, finding: Finding, colour: bool) -> Iterator[str]:
    severity = finding.severity
    title = f"{finding.rule} ({finding.engine})" if finding.rule else finding.engine
    # The colour is added after wrapping, which would count its codes as text.
    yield _wrap(f"{severity}: {title}", 2).replace(severity, _coloured(severity, severity, colour), 1)
    if finding.message and finding.message != finding.rule:
        yield _wrap(finding.message, 4)
    for in_pod, in_object in zip(finding.fields, workload.locate_fields(finding), strict=True):
        place = f"line {workload.origin.line(in_object)}" if workload.origin else "field"
        # A path starts at the pod, since a CronJob's full paths would not fit on a line. But a fragment is judged
        # inside a pod that we build, whose paths are not in the file.
        shown = in_pod if in_pod and not workload.is_fragment else in_object
        yield f"    {place}: {_field_name(shown)}".removesuffix(": ")
    if finding.remedy:
        yield _wrap(f"remedy: {finding.remedy}", 4)


def _namespace_table(namespaces: Sequence[NamespaceSummary]) -> str:
    rows = [["NAMESPACE", "ENFORCES", "COULD ENFORCE", "WORKLOADS", "FAILING"]]
    for summary in namespaces:
        cells = (summary.namespace, summary.enforces, summary.could_enforce, summary.workloads, summary.failing)
        rows.append([_one_line(str(cell)) or "-" for cell in cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(padded).rstrip() + "\n")
    return "".join(lines)


def _counts(report: CheckReport) -> str:
    counts = Counter(result.status for result in report.results)
    text = f"{count(len(report.results), 'workload')}: {counts['pass']} passed, {counts['fail']} failed"
    if counts["unverified"]:
        text += f", {counts['unverified']} not verified"
    if report.errors:
        text += f"; {count(len(report.errors), 'error')} in the input"
    return text


def _checked_as(users: list[str]) -> str:
    text = f"Checked as {', '.join(users[:_MAX_USERS_LISTED])}"
    if len(users) > _MAX_USERS_LISTED:
        text += f" and {len(users) - _MAX_USERS_LISTED} more"
    return _wrap(text, 0)


def _coloured(text: str, meaning: Status | Severity, colour: bool) -> str:
    return f"\x1b[{_COLOURS[meaning]}m{text}\x1b[0m" if colour else text


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


@functools.lru_cache(maxsize=1024)
def _field_name(pointer: str) -> str:
    return _one_line(dotted(pointer))


@functools.lru_cache(maxsize=1024)
def _wrap(text: str, indent: int) -> str:
    """Later lines are indented further, so that a server's text cannot be mistaken for a line of ours."""
    first_indent = " " * indent
    later_indent = " " * (indent + 2)
    lines: list[str] = []
    for line in printable(text).strip().split("\n"):
        lines += textwrap.wrap(
            line,
            _WIDTH,
            initial_indent=later_indent if lines else first_indent,
            subsequent_indent=later_indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    return "\n".join(lines)
