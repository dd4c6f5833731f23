"""`-o sarif`: SARIF 2.1.0, which code-scanning services show beside the lines of a pull request."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kubectl_secure import __version__
from kubectl_secure.check.output.json_form import with_results
from kubectl_secure.check.output.omitted import NOTHING, Omitted
from kubectl_secure.check.output.places import dotted, full_name, pointers
from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.workload import Result

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_LEVELS = {"violation": "error", "warning": "warning", "note": "note"}


def render_sarif(
    results: list[Result],
    errors: list[str],
    summary: Sequence[dict[str, Any]],
    policies: Sequence[Result] = (),
    omitted: Omitted = NOTHING,
) -> Iterator[str]:
    """A workload with no verdict makes the run unsuccessful, so that it is not taken for a clean one."""
    results = [*results, *policies]
    rules = sorted({_rule(finding) for result in results for finding in result.findings})
    notifications = [{"level": "error", "message": _message(error)} for error in errors] + [
        {
            "level": "error" if result.status == "unverified" else "warning",
            "message": _message(f"{full_name(result)} was not verified: {result.unverified}"),
            "locations": [_location(result, "")],
        }
        for result in results
        if result.unverified
    ]
    notifications += [{"level": "note", "message": _message(sentence)} for sentence in omitted.sentences()]
    successful = all(notification["level"] != "error" for notification in notifications)
    driver = {
        "name": "kubectl-secure",
        "version": __version__,
        "rules": [{"id": rule, "shortDescription": _message(rule)} for rule in rules],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": successful, "toolExecutionNotifications": notifications}],
    }
    yield f'{{"$schema": "{_SCHEMA}", "version": "2.1.0", "runs": ['
    yield from with_results(run, (item for result in results for item in _results(result)))
    yield "]}\n"


def _results(result: Result) -> Iterator[dict[str, Any]]:
    """One for each field: viewers show only the first location of a result."""
    for finding in result.findings:
        message = _message(f"{full_name(result)}: {finding.message}\n{finding.remedy}".strip())
        for field in pointers(result.workload, finding) or [""]:
            yield {
                "ruleId": _rule(finding),
                "level": _LEVELS[finding.severity],
                "message": message,
                "locations": [_location(result, field)],
            }


def _rule(finding: Finding) -> str:
    return f"{finding.engine}/{finding.rule}".removesuffix("/")


def _message(text: str) -> dict[str, str]:
    # Section 3.11.5: a single brace opens a placeholder.
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _location(result: Result, field: str) -> dict[str, Any]:
    name = f"{full_name(result)}/{dotted(field)}".removesuffix("/")
    location: dict[str, Any] = {"logicalLocations": [{"fullyQualifiedName": name}]}
    if origin := result.workload.origin:
        location["physicalLocation"] = {
            "artifactLocation": {"uri": _uri(origin.file)},
            "region": {"startLine": origin.line(field)},
        }
    return location


def _uri(file: str) -> str:
    """Relative where it can be, since services match it against the paths of a repository."""
    if os.path.isabs(file):
        if not Path(file).is_relative_to(Path.cwd()):
            return Path(file).as_uri()
        file = os.path.relpath(file)
    return quote(os.fsencode(os.path.normpath(file)))
