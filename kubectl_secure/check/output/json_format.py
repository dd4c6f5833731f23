"""`-o json`. Keys may be added within a version; none is removed or changes its meaning."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from kubectl_secure.check.findings import CheckReport, NamespaceSummary
from kubectl_secure.manifests.objects import ManifestObject
from kubectl_secure.objects.findings import Finding, pointer
from kubectl_secure.objects.workload import Result, Workload

FORMAT_VERSION = 1
JsonObject = dict[str, Any]


def render_json(report: CheckReport) -> Iterator[str]:
    counts = Counter(result.status for result in report.results)
    head = {
        "version": FORMAT_VERSION,
        "counts": {"pass": counts["pass"], "fail": counts["fail"], "unverified": counts["unverified"]},
        "errors": report.errors,
        "namespaces": [_namespace(summary) for summary in report.namespaces],
        "networkPolicies": [_result(policy) for policy in report.network_policies],
        "notChecked": [_unchecked_object(found) for found in report.not_checked.objects],
        "skippedFolders": list(report.not_checked.folders),
    }
    yield from stream_with_results(head, map(_result, report.results))
    yield "\n"


def stream_with_results(head: JsonObject, results: Iterable[JsonObject]) -> Iterator[str]:
    """The object `head`, with the further key `results`, which is written one item to a line."""
    yield json.dumps(head).removesuffix("}") + ', "results": ['
    separator = "\n"
    for result in results:
        yield separator + json.dumps(result)
        separator = ",\n"
    yield "\n]}"


def _namespace(summary: NamespaceSummary) -> JsonObject:
    return {
        "namespace": summary.namespace,
        "enforces": summary.enforces,
        "couldEnforce": summary.could_enforce,
        "workloads": summary.workloads,
        "failing": summary.failing,
    }


def _unchecked_object(found: ManifestObject) -> JsonObject:
    named = Workload(found.manifest)
    return {
        "apiVersion": found.manifest["apiVersion"],
        "kind": named.kind,
        "namespace": named.namespace or None,
        "name": named.name,
        "file": found.file,
        "line": found.line(""),
    }


def _result(result: Result) -> JsonObject:
    workload = result.workload
    origin = workload.origin
    return {
        "kind": workload.kind,
        "namespace": result.namespace or workload.namespace or None,
        "name": workload.name,
        "file": origin.file if origin else None,
        "line": origin.line("") if origin else None,
        "template": pointer(workload.template_path) if workload.embedded else None,
        "status": result.status,
        "unverified": result.unverified or None,
        "verifiedAs": result.verified_as or None,
        "findings": [_finding(workload, finding) for finding in result.findings],
    }


def _finding(workload: Workload, finding: Finding) -> JsonObject:
    return {
        "severity": finding.severity,
        "engine": finding.engine,
        "rule": finding.rule,
        "message": finding.message,
        "remedy": finding.remedy or None,
        "fixable": finding.harmless and bool(finding.edits),
        "fields": [
            {"pointer": field, "line": workload.origin.line(field) if workload.origin else None}
            for field in workload.locate_fields(finding)
        ],
    }
