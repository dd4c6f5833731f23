"""What `reach` prints. Keys of its JSON may be added within a version; none is removed or changes its meaning."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from kubectl_secure.reach.endpoints import Endpoint
from kubectl_secure.reach.evaluation import Network, Path, Side
from kubectl_secure.reach.openings import openings
from kubectl_secure.reach.ports import ALL
from kubectl_secure.reach.question import Answer
from kubectl_secure.reach.survey import Reachable
from kubectl_secure.terminal.console import console, printable
from kubectl_secure.terminal.stdio import print_text

FORMAT_VERSION = 1


def print_answer(network: Network, source: str, target: str, answer: Answer, form: str | None) -> None:
    alike: dict[object, list[Path]] = defaultdict(list)
    for path in answer.paths:
        alike[path.asked, path.egress, path.ingress].append(path)
    if form:
        paths = [_path_json(network, group) for group in alike.values()]
        unevaluated = [each for path in answer.paths for each in (*path.egress.unevaluated, *path.ingress.unevaluated)]
        _print_json(
            {"verdict": answer.verdict, "source": source, "target": target, "paths": paths}, answer, unevaluated
        )
        return
    lines = [f"{answer.verdict.upper()}: {source} -> {target}", *([f"  {answer.doubt}"] if answer.doubt else [])]
    if allowed := answer.verdict == "blocked" and sum(path.verdict == "allowed" for path in answer.paths):
        lines.append(f"  only {allowed} of {len(answer.paths)} pod-to-pod paths are open")
    _print_lines([*lines, *(line for group in alike.values() for line in _path_text(network, group))])
    _print_notes(answer)


def print_survey(source: str, rows: list[Reachable], answer: Answer, form: str | None) -> None:
    if form:
        reachable = [
            {"target": row.target, "verdict": row.verdict, "ports": [*row.ports.words()], "unknown": row.doubt or None}
            for row in rows
        ]
        unevaluated = [each for row in rows for each in row.unevaluated]
        _print_json({"source": source, "reachable": reachable}, answer, unevaluated)
        return
    width = min(max((len(row.target) for row in rows), default=0), 60)
    lines = [f"{source} may reach:" if rows or answer.doubt else f"{source} may reach nothing"]
    for row in rows:
        doubt = f" (unknown: {row.doubt})" if row.verdict == "unknown" else ""
        lines.append(f"  {row.target:<{width}}  {row.ports}{doubt}")
    _print_lines([*lines, *([f"  unknown: {answer.doubt}"] if answer.doubt else [])])
    _print_notes(answer)


def _path_text(network: Network, group: list[Path]) -> Iterator[str]:
    path = group[0]
    more = f" (and {len(group) - 1} alike)" if len(group) > 1 else ""
    ports = path.open or ("any port" if path.asked == ALL else path.asked)
    yield f"  {path.source} -> {path.target}{more}: {path.verdict} on {ports}"
    for way, side, pod, _ in path.sides:
        yield f"    {way + ':':<9}{_side_text(side, pod)}"
        if side.sure and side.doubt:
            yield f"    {'':<9}unknown on {side.possible - side.sure}: {side.doubt}"
    for index, opening in enumerate(openings(network, path)):
        yield f"    {'' if index else 'to open:':<9}{opening}"


def _side_text(side: Side, pod: Endpoint) -> str:
    if side.verdict == "unknown":
        return f"unknown: {side.doubt}"
    if not side.isolating:
        return "open: no NetworkPolicy restricts it" if pod.namespace else "open: outside the cluster"
    if side.sure and not side.allowing:
        return "open: no NetworkPolicy restricts traffic from a pod's own node"
    if side.sure:
        return f"{side.sure} allowed by {', '.join(map(str, side.allowing))}"
    return f"blocked: isolated by {', '.join(map(str, side.isolating))}, and no rule matches"


def _path_json(network: Network, group: list[Path]) -> dict[str, Any]:
    path = group[0]
    sides = {
        way: {
            "verdict": side.verdict,
            "ports": [*side.sure.words()],
            "isolatedBy": [*map(str, side.isolating)],
            "allowedBy": [*map(str, side.allowing)],
            "unknown": side.doubt or None,
        }
        for way, side, _, _ in path.sides
    }
    return {
        "sources": sorted({str(each.source) for each in group}),
        "targets": sorted({str(each.target) for each in group}),
        "verdict": path.verdict,
        "ports": [*path.open.words()],
        **sides,
        "toOpen": [*openings(network, path)],
    }


def _print_json(body: dict[str, Any], answer: Answer, unevaluated: list[str]) -> None:
    tail = {"unknown": answer.doubt or None, "notes": answer.notes, "notEvaluated": list(dict.fromkeys(unevaluated))}
    print_text(json.dumps({"version": FORMAT_VERSION, **body, **tail}) + "\n")


def _print_lines(lines: Iterable[str]) -> None:
    print_text("".join(printable(line).replace("\n", "\\n") + "\n" for line in lines))


def _print_notes(answer: Answer) -> None:
    for note in answer.notes:
        console.note(note)
