"""`-o sarif`: SARIF 2.1.0, which code-scanning services show beside the lines of a pull request."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from kubectl_secure import __version__
from kubectl_secure.check.findings import CheckReport
from kubectl_secure.check.output.json_format import JsonObject, stream_with_results
from kubectl_secure.objects.findings import Finding, Severity, dotted
from kubectl_secure.objects.workload import Result

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_SARIF_LEVELS: dict[Severity, str] = {"violation": "error", "warning": "warning", "note": "note"}


def render_sarif(report: CheckReport) -> Iterator[str]:
    results = [*report.results, *report.network_policies]
    run = {"tool": {"driver": _driver(results)}, "invocations": [_invocation(report, results)]}
    yield f'{{"$schema": "{_SCHEMA}", "version": "2.1.0", "runs": ['
    yield from stream_with_results(run, _sarif_results(results))
    yield "]}\n"


def _driver(results: list[Result]) -> JsonObject:
    rule_ids: set[str] = set()
    for result in results:
        rule_ids.update(_rule_id(finding) for finding in result.findings)
    return {
        "name": "kubectl-secure",
        "version": __version__,
        "rules": [{"id": rule_id, "shortDescription": _message(rule_id)} for rule_id in sorted(rule_ids)],
    }


def _invocation(report: CheckReport, results: list[Result]) -> JsonObject:
    """A workload with no verdict makes the run unsuccessful, so that it is not taken for a clean one."""
    notifications: list[JsonObject] = [{"level": "error", "message": _message(error)} for error in report.errors]
    for result in results:
        if result.unverified:
            notification = {
                "level": "error" if result.status == "unverified" else "warning",
                "message": _message(f"{result.full_name} was not verified: {result.unverified}"),
                "locations": [_location(result, "")],
            }
            notifications.append(notification)
    for sentence in report.not_checked.sentences():
        notifications.append({"level": "note", "message": _message(sentence)})
    successful = all(notification["level"] != "error" for notification in notifications)
    return {"executionSuccessful": successful, "toolExecutionNotifications": notifications}


def _sarif_results(results: list[Result]) -> Iterator[JsonObject]:
    """One for each field of each finding: viewers show only the first location of a result."""
    for result in results:
        for finding in result.findings:
            message = _message(f"{result.full_name}: {finding.message}\n{finding.remedy}".strip())
            for field in result.workload.locate_fields(finding) or [""]:
                yield {
                    "ruleId": _rule_id(finding),
                    "level": _SARIF_LEVELS[finding.severity],
                    "message": message,
                    "locations": [_location(result, field)],
                }


def _rule_id(finding: Finding) -> str:
    return f"{finding.engine}/{finding.rule}".removesuffix("/")


def _message(text: str) -> dict[str, str]:
    # SARIF section 3.11.5: a single brace opens a placeholder.
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _location(result: Result, field: str) -> JsonObject:
    name = f"{result.full_name}/{dotted(field)}".removesuffix("/")
    location: JsonObject = {"logicalLocations": [{"fullyQualifiedName": name}]}
    origin = result.workload.origin
    if origin:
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
