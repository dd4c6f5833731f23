"""`-o json`. Keys may be added within a version; none is removed or changes its meaning."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from kubectl_secure.check.output.omitted import NOTHING, Omitted
from kubectl_secure.check.output.places import namespace, pointers
from kubectl_secure.manifests.objects import Found
from kubectl_secure.objects.findings import Finding, pointer
from kubectl_secure.objects.workload import Result, Workload

FORMAT_VERSION = 1


def render_json(
    results: list[Result],
    errors: list[str],
    summary: Sequence[dict[str, Any]],
    policies: Sequence[Result] = (),
    omitted: Omitted = NOTHING,
) -> Iterator[str]:
    statuses = Counter(result.status for result in results)
    counts = {"pass": 0, "fail": 0, "unverified": 0, **statuses}
    namespaces = [{key.replace("could_enforce", "couldEnforce"): row[key] for key in row} for row in summary]
    head = {"version": FORMAT_VERSION, "counts": counts, "errors": errors, "namespaces": namespaces}
    head["networkPolicies"] = [_result(policy) for policy in policies]
    head["notChecked"] = [_object(found) for found in omitted.objects]
    head["skippedFolders"] = list(omitted.folders)
    yield from with_results(head, map(_result, results))
    yield "\n"


def with_results(head: dict[str, Any], results: Iterable[dict[str, Any]]) -> Iterator[str]:
    """The object `head`, with the further key `results`, which is written one item to a line."""
    yield json.dumps(head).removesuffix("}") + ', "results": ['
    for index, result in enumerate(results):
        yield (",\n" if index else "\n") + json.dumps(result)
    yield "\n]}"


def _object(found: Found) -> dict[str, Any]:
    named = Workload(found.manifest)
    return {
        "apiVersion": found.manifest["apiVersion"],
        "kind": named.kind,
        "namespace": named.namespace or None,
        "name": named.name,
        "file": found.file,
        "line": found.line(""),
    }


def _result(result: Result) -> dict[str, Any]:
    workload, origin = result.workload, result.workload.origin
    return {
        "kind": workload.kind,
        "namespace": namespace(result) or None,
        "name": workload.name,
        "file": origin.file if origin else None,
        "line": origin.line("") if origin else None,
        "template": pointer(workload.template_path) if workload.embedded else None,
        "status": result.status,
        "unverified": result.unverified or None,
        "verifiedAs": result.verified_as or None,
        "findings": [_finding(workload, finding) for finding in result.findings],
    }


def _finding(workload: Workload, finding: Finding) -> dict[str, Any]:
    return {
        "severity": finding.severity,
        "engine": finding.engine,
        "rule": finding.rule,
        "message": finding.message,
        "remedy": finding.remedy or None,
        "fixable": finding.harmless and bool(finding.edits),
        "fields": [
            {"pointer": field, "line": workload.origin.line(field) if workload.origin else None}
            for field in pointers(workload, finding)
        ],
    }
