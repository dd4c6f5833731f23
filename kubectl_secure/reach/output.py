"""What `reach` prints. Keys of its JSON may be added within a version; none is removed or changes its meaning."""

import json
from collections.abc import Iterator

from kubectl_secure.objects.fields import Object
from kubectl_secure.reach.endpoints import Endpoint
from kubectl_secure.reach.evaluation import Decision
from kubectl_secure.reach.ports import ALL_PORTS
from kubectl_secure.reach.query import ConnectionGroup, ListingResult, TargetResult
from kubectl_secure.terminal.console import printable

FORMAT_VERSION = 1
_MAX_TARGET_WIDTH = 60


def as_text(result: TargetResult | ListingResult) -> str:
    lines = _target_lines(result) if isinstance(result, TargetResult) else _listing_lines(result)
    # A name from a file may contain a line break.
    return "".join(printable(line).replace("\n", "\\n") + "\n" for line in lines)


def _target_lines(result: TargetResult) -> Iterator[str]:
    yield f"{result.verdict.upper()}: {result.source} -> {result.target}"
    if result.unknown_reason:
        yield f"  {result.unknown_reason}"
    open_count = sum(connection.verdict == "allowed" for connection in result.connections)
    if result.verdict == "blocked" and open_count:
        yield f"  only {open_count} of {len(result.connections)} pod-to-pod paths are open"
    for group in result.groups:
        yield from _group_lines(group)


def _group_lines(group: ConnectionGroup) -> Iterator[str]:
    connection, *others = group.connections
    ends = f"{connection.source} -> {connection.target}"
    if others:
        ends += f" (and {len(others)} alike)"
    if connection.allowed:
        ports = str(connection.allowed)
    elif connection.ports == ALL_PORTS:
        ports = "any port"
    else:
        ports = str(connection.ports)
    yield f"  {ends}: {connection.verdict} on {ports}"
    yield from _decision_lines("egress:", connection.egress, connection.source)
    yield from _decision_lines("ingress:", connection.ingress, connection.target)
    for index, suggestion in enumerate(group.suggestions):
        yield _detail_line("to open:" if index == 0 else "", suggestion)


def _decision_lines(heading: str, decision: Decision, endpoint: Endpoint) -> Iterator[str]:
    yield _detail_line(heading, _describe_decision(decision, endpoint))
    if decision.allowed and decision.unknown_reason:
        yield _detail_line("", f"unknown on {decision.possible - decision.allowed}: {decision.unknown_reason}")


def _detail_line(heading: str, text: str) -> str:
    return f"    {heading:<9}{text}"


def _describe_decision(decision: Decision, endpoint: Endpoint) -> str:
    if decision.verdict == "unknown":
        return f"unknown: {decision.unknown_reason}"
    if not endpoint.is_pod:
        return "open: outside the cluster"
    if not decision.isolated_by:
        return "open: no NetworkPolicy restricts it"
    if not decision.allowed:
        return f"blocked: isolated by {', '.join(map(str, decision.isolated_by))}, and no rule matches"
    if not decision.allowed_by:
        return "open: no NetworkPolicy restricts traffic from a pod's own node"
    return f"{decision.allowed} allowed by {', '.join(map(str, decision.allowed_by))}"


def _listing_lines(result: ListingResult) -> Iterator[str]:
    if not result.reachable and not result.unknown_reason:
        yield f"{result.source} may reach nothing"
        return
    yield f"{result.source} may reach:"
    longest = max((len(row.target) for row in result.reachable), default=0)
    width = min(longest, _MAX_TARGET_WIDTH)
    for row in result.reachable:
        line = f"  {row.target:<{width}}  {row.ports}"
        if row.verdict == "unknown":
            line += f" (unknown: {row.unknown_reason})"
        yield line
    if result.unknown_reason:
        yield f"  unknown: {result.unknown_reason}"


def as_json(result: TargetResult | ListingResult) -> str:
    document: Object = {"version": FORMAT_VERSION}
    not_evaluated: list[str] = []
    if isinstance(result, TargetResult):
        document["verdict"] = result.verdict
        document["source"] = result.source
        document["target"] = result.target
        document["paths"] = [_group_json(group) for group in result.groups]
        for connection in result.connections:
            not_evaluated += connection.egress.not_evaluated + connection.ingress.not_evaluated
    else:
        document["source"] = result.source
        document["reachable"] = [
            {
                "target": row.target,
                "verdict": row.verdict,
                "ports": row.ports.as_strings(),
                "unknown": row.unknown_reason or None,
            }
            for row in result.reachable
        ]
        for row in result.reachable:
            not_evaluated += row.not_evaluated
    document["unknown"] = result.unknown_reason or None
    document["notes"] = result.notes
    document["notEvaluated"] = list(dict.fromkeys(not_evaluated))
    return json.dumps(document) + "\n"


def _group_json(group: ConnectionGroup) -> Object:
    connection = group.connections[0]
    return {
        "sources": sorted({str(each.source) for each in group.connections}),
        "targets": sorted({str(each.target) for each in group.connections}),
        "verdict": connection.verdict,
        "ports": connection.allowed.as_strings(),
        "egress": _decision_json(connection.egress),
        "ingress": _decision_json(connection.ingress),
        "toOpen": group.suggestions,
    }


def _decision_json(decision: Decision) -> Object:
    return {
        "verdict": decision.verdict,
        "ports": decision.allowed.as_strings(),
        "isolatedBy": [str(policy) for policy in decision.isolated_by],
        "allowedBy": [str(policy) for policy in decision.allowed_by],
        "unknown": decision.unknown_reason or None,
    }
