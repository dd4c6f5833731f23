"""What a Pod Security level would break. It judges a pod after mutation, so a template alone can mislead."""

import collections
import contextlib
from dataclasses import replace

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.objects.fields import dig
from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.workload import Result
from kubectl_secure.pod_security.levels import Level, check_pod, parse_level, strictest_level

_ENFORCE = "pod-security.kubernetes.io/enforce"
_LOOSEST_FIRST = ("privileged", "baseline", "restricted")


def add_level(result: Result, level: Level, mutated: Object | None) -> str:
    """Add what the level would refuse, and return the strictest that the workload's pods meet today."""
    template = result.workload.template
    written = check_pod(template, level)
    real = written if mutated is None else check_pod(mutated, level)
    broken = {finding.rule for finding in real}
    # A value that the template states is its own, whatever a pod of an earlier revision has.
    findings = [each if each.rule in broken or not each.harmless else _propped_up(each) for each in written]
    for finding in real:
        if all(finding.rule != own.rule for own in written):
            findings.append(replace(finding, message=f"after admission's changes to the pod, {finding.message}"))
    result.findings += [finding for finding in findings if finding not in result.findings]
    stated = any(not finding.harmless for finding in written)
    pods = [template] if mutated is None else [mutated, template] if stated else [mutated]
    return min((strictest_level(pod, level.minor) for pod in pods), key=_LOOSEST_FIRST.index)


def speaks_for(pod: Object, template: Object, level: Level) -> bool:
    """A pod that is better than its template may have been mutated, or be of an earlier revision. A dry-run tells.

    Not under PodSecurityPolicy or SCC, which would treat a dry-run by the caller's rights.
    """
    annotations = dig(pod, "metadata", "annotations") or {}
    by_policy = "kubernetes.io/psp" in annotations or "openshift.io/scc" in annotations
    rules = [
        {finding.rule for finding in check_pod(each, Level("restricted", level.minor))} for each in (template, pod)
    ]
    return by_policy or rules[0] <= rules[1]


def enforced_by_input(objects: list[Object]) -> dict[str, Level]:
    """The levels that the input's own Namespace objects would set."""
    levels = {}
    for each in objects:
        name = dig(each, "metadata", "labels", _ENFORCE)
        if each.get("kind") == "Namespace" and name:
            version = dig(each, "metadata", "labels", f"{_ENFORCE}-version") or "latest"
            with contextlib.suppress(ValueError):  # The server refuses such a Namespace.
                levels[str(dig(each, "metadata", "name"))] = parse_level(f"{name}:{version}")
    return levels


def _propped_up(finding: Finding) -> Finding:
    message = f"it passes only because PodSecurityPolicy or a webhook mutates its pods: {finding.message}"
    return replace(finding, engine="mutation", message=message, severity="warning")


def summarise(client: Client, judged: list[tuple[Result, str]], namespace: str | None) -> list[dict[str, object]]:
    """A row a namespace, from each result and the level that `add_level` returned for it."""
    listed = (
        [client.find(api_path("namespaces", name=namespace))]
        if namespace
        else client.visible_items(api_path("namespaces"))
    )
    enforced = {
        each["metadata"]["name"]: dig(each, "metadata", "labels", _ENFORCE) or "none" for each in listed if each
    }
    by_namespace: dict[str, list[tuple[Result, str]]] = collections.defaultdict(list, {name: [] for name in enforced})
    for result, level in judged:
        by_namespace[result.namespace].append((result, level))
    return [
        {
            "namespace": name,
            "enforces": enforced.get(name, "unknown"),
            "could_enforce": min((level for _, level in rows), key=_LOOSEST_FIRST.index, default="restricted"),
            "workloads": len(rows),
            "failing": sum(result.status == "fail" for result, _ in rows),
        }
        for name, rows in sorted(by_namespace.items())
    ]
