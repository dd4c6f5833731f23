"""NetworkPolicies that are valid, and seldom do what their author meant."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kubectl_secure.errors import InputError
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.selectors import Term
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.reach.dns import opens_dns_port
from kubectl_secure.reach.inventory import namespace_of
from kubectl_secure.reach.policies import EGRESS, Policy, parse_policy

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def find_traps(objects: Iterable[Workload], default_namespace: str = "") -> list[Result]:
    """Only warnings, and only for the policies that earn one."""
    results, parsed = [], []
    with_dns: dict[str, set[frozenset[Term]]] = defaultdict(set)
    for each in objects:
        results.append(result := Result(each, namespace=namespace_of(each.manifest, default_namespace)))
        try:
            policy = parse_policy(each.manifest, result.namespace or "default")
        except InputError as error:
            result.findings.append(_warning("malformed", error.message.partition(": ")[2], "", "/spec"))
            continue
        parsed.append((result, policy))
        if opens_dns_port(policy):
            with_dns[policy.namespace].add(frozenset(policy.selector.terms))
    for result, policy in parsed:
        result.findings += _policy_types(result.workload.manifest, policy)
        terms = frozenset(policy.selector.terms)
        # A policy with fewer terms selects these pods too.
        if policy.rules.get(EGRESS) and not any(other <= terms for other in with_dns[policy.namespace]):
            message = "no egress rule allows 53/UDP, here or in a policy that covers the same pods, so names will fail"
            remedy = "add an egress rule for port 53, UDP and TCP, to the cluster's DNS pods"
            result.findings.append(_warning("egress-without-dns", message, remedy, "/spec/egress"))
    return [result for result in results if result.findings]


def _policy_types(manifest: Object, policy: Policy) -> Iterator[Finding]:
    spec = _as_written(manifest, policy)
    if not spec.get("policyTypes") and spec.get("egress") and spec.get("ingress") is None:
        message = "with no policyTypes, Ingress is implied, so this policy also denies all ingress to its pods"
        remedy = "set policyTypes: [Egress], or [Ingress, Egress] if that is meant"
        yield _warning("egress-also-denies-ingress", message, remedy, "/spec/egress")
    elif not spec.get("policyTypes") and "egress" in spec and not spec["egress"]:
        message = "with no policyTypes, an empty egress list denies no egress; the policy isolates ingress alone"
        yield _warning("empty-egress-denies-nothing", message, "list Egress in policyTypes", "/spec/egress")
    for way in ("ingress", "egress"):
        if spec.get(way) and way not in policy.rules:
            message = f"policyTypes leaves out {way.title()}, so the {way} rules have no effect"
            yield _warning("rules-ignored", message, f"list {way.title()} in policyTypes", f"/spec/{way}")


def _as_written(manifest: Object, policy: Policy) -> Object:
    """The server fills in policyTypes and drops empty lists, so only this annotation shows a live policy's trap."""
    if dig(manifest, "metadata", "uid"):
        try:
            applied = dict(json.loads(dig(manifest, "metadata", "annotations", _LAST_APPLIED)))
            if parse_policy(applied, policy.namespace).rules == policy.rules:
                manifest = applied
        except (ValueError, TypeError, RecursionError, InputError):
            pass
    return manifest.get("spec") or {}


def _warning(rule: str, message: str, remedy: str, field: str) -> Finding:
    return Finding("network", rule, message, remedy, (field,), "warning", in_pod=False)
