"""The report for people: each workload that there is something to say of, and then a count."""

import functools
import os
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from kubectl_secure.check.output.omitted import NOTHING, Omitted
from kubectl_secure.check.output.places import dotted, full_name, pointers
from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.terminal.console import printable

_WIDTH = 80
_STATUSES = {"fail": "FAIL", "unverified": "NOT VERIFIED", "pass": "PASS"}
_COLOURS = {"fail": "1;31", "unverified": "1;33", "pass": "1;32", "violation": "31", "warning": "33", "note": "36"}
_SEVERITIES = ("violation", "warning", "note")
_COLUMNS = ("namespace", "enforces", "could_enforce", "workloads", "failing")


def render_text(
    results: list[Result],
    errors: list[str],
    summary: Sequence[dict[str, Any]],
    policies: Sequence[Result] = (),
    omitted: Omitted = NOTHING,
) -> Iterator[str]:
    colour = os.isatty(1) and os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")
    identities = {result.verified_as for result in results if result.verified_as}
    for result in (*results, *policies):
        if result.findings or result.unverified:
            yield "\n".join(_workload(result, colour, say_who=len(identities) > 1)) + "\n\n"
    if summary:
        yield _table(summary) + "\n"
    if results:
        yield _closing(results, errors, sorted(identities))
    for sentence in omitted.sentences():
        yield _wrap(sentence, 0) + "\n"


def _workload(result: Result, colour: bool, *, say_who: bool) -> Iterator[str]:
    origin = result.workload.origin
    status, name = _STATUSES[result.status], _one_line(full_name(result))
    heading = f"{_paint(status, result.status, colour)} {name}"
    if origin:
        place = f"{_one_line(origin.file)}:{origin.line('')}"
        heading += ("  " if len(status + name + place) + 3 <= _WIDTH else "\n  ") + place
    yield heading
    if result.workload.embedded:
        yield f"  in {_field(result.workload.locate(''))}"
    if result.unverified:
        yield _wrap(f"not verified: {result.unverified}", 2)
    if say_who and result.verified_as:
        yield _wrap(f"checked as {result.verified_as}", 2)
    for finding in sorted(result.findings, key=lambda finding: _SEVERITIES.index(finding.severity)):
        yield from _finding(result.workload, finding, colour)


def _finding(workload: Workload, finding: Finding, colour: bool) -> Iterator[str]:
    title = f"{finding.rule} ({finding.engine})" if finding.rule else finding.engine
    label = finding.severity
    yield _wrap(f"{label}: {title}", 2).replace(label, _paint(label, label, colour), 1)
    if finding.message and finding.message != finding.rule:
        yield _wrap(finding.message, 4)
    # From the root of the pod: a CronJob's full paths would not fit on a line.
    for field, full in zip(finding.fields, pointers(workload, finding), strict=True):
        place = f"line {workload.origin.line(full)}" if workload.origin else "field"
        # A fragment is judged inside a pod of our making, whose paths are not in the file.
        shown = full if workload.is_fragment else field or full
        yield f"    {place}: {_field(shown)}".removesuffix(": ")
    if finding.remedy:
        yield _wrap(f"remedy: {finding.remedy}", 4)


def _table(summary: Sequence[dict[str, Any]]) -> str:
    rows = [[key.upper().replace("_", " ") for key in _COLUMNS]]
    rows += [["-" if row[key] in (None, "") else _one_line(str(row[key])) for key in _COLUMNS] for row in summary]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def _closing(results: list[Result], errors: list[str], identities: list[str]) -> str:
    counts = Counter(result.status for result in results)
    text = f"{_count(len(results), 'workload')}: {counts['pass']} passed, {counts['fail']} failed"
    if counts["unverified"]:
        text += f", {counts['unverified']} not verified"
    if errors:
        text += f"; {_count(len(errors), 'error')} in the input"
    if identities:
        more = f" and {len(identities) - 3} more" if len(identities) > 3 else ""
        text += "\n" + _wrap(f"Checked as {', '.join(identities[:3])}{more}", 0)
    return text + "\n"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _paint(text: str, meaning: str, colour: bool) -> str:
    return f"\x1b[{_COLOURS[meaning]}m{text}\x1b[0m" if colour else text


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


@functools.lru_cache(maxsize=1024)
def _field(pointer: str) -> str:
    return _one_line(dotted(pointer))


@functools.lru_cache(maxsize=1024)
def _wrap(text: str, indent: int) -> str:
    """Later lines are indented further, so that a server's text cannot pass for a line of ours."""
    lines: list[str] = []
    for line in printable(text).strip().split("\n"):
        lines += textwrap.wrap(
            line,
            _WIDTH,
            initial_indent=" " * (indent + 2 if lines else indent),
            subsequent_indent=" " * (indent + 2),
            break_long_words=False,
            break_on_hyphens=False,
        )
    return "\n".join(lines)
