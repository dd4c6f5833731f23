"""The warnings of `check` about NetworkPolicies that are valid, and seldom do what their author meant."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kubectl_secure.errors import InputError
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.findings import Finding
from kubectl_secure.objects.selectors import Requirement
from kubectl_secure.objects.shapes import namespace_of
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.reach.policies import DIRECTIONS, EGRESS, NetworkPolicy, parse_policy

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def find_policy_mistakes(objects: Iterable[Workload], default_namespace: str = "") -> list[Result]:
    """A result for each policy that has a warning."""
    results = []
    parsed = []
    for each in objects:
        result = Result(each, namespace=namespace_of(each.manifest, default_namespace))
        results.append(result)
        try:
            policy = parse_policy(each.manifest, result.namespace or "default")
        except InputError as error:
            without_object_name = error.message.partition(": ")[2]
            result.findings.append(_warning("malformed", without_object_name, "", "/spec"))
        else:
            parsed.append((result, policy))

    dns_selectors: dict[str, set[frozenset[Requirement]]] = defaultdict(set)
    for _, policy in parsed:
        if policy.may_allow_dns():
            dns_selectors[policy.namespace].add(frozenset(policy.pod_selector.requirements))

    for result, policy in parsed:
        result.findings += _policy_types_warnings(result.workload.manifest, policy)
        result.findings += _dns_warnings(policy, dns_selectors[policy.namespace])
    return [result for result in results if result.findings]


def _dns_warnings(policy: NetworkPolicy, dns_selectors: set[frozenset[Requirement]]) -> Iterator[Finding]:
    """`dns_selectors` are the podSelectors of the policies in its namespace that allow DNS."""
    requirements = frozenset(policy.pod_selector.requirements)
    # A selector with a subset of these requirements selects these pods too.
    if policy.rules.get(EGRESS) and not any(other <= requirements for other in dns_selectors):
        message = "no egress rule allows 53/UDP, here or in a policy that covers the same pods, so names will fail"
        remedy = "add an egress rule for port 53, UDP and TCP, to the cluster's DNS pods"
        yield _warning("egress-without-dns", message, remedy, "/spec/egress")


def _policy_types_warnings(manifest: Object, policy: NetworkPolicy) -> Iterator[Finding]:
    as_written = _last_applied(manifest, policy) or manifest
    spec = as_written.get("spec") or {}
    if not spec.get("policyTypes"):
        if spec.get("egress") and spec.get("ingress") is None:
            message = "with no policyTypes, Ingress is implied, so this policy also denies all ingress to its pods"
            remedy = "set policyTypes: [Egress], or [Ingress, Egress] if that is meant"
            yield _warning("egress-also-denies-ingress", message, remedy, "/spec/egress")
        elif "egress" in spec and not spec["egress"]:
            message = "with no policyTypes, an empty egress list denies no egress; the policy isolates ingress alone"
            yield _warning("empty-egress-denies-nothing", message, "list Egress in policyTypes", "/spec/egress")
    for direction in DIRECTIONS:
        if spec.get(direction) and direction not in policy.rules:
            policy_type = direction.title()
            message = f"policyTypes leaves out {policy_type}, so the {direction} rules have no effect"
            yield _warning("rules-ignored", message, f"list {policy_type} in policyTypes", f"/spec/{direction}")


def _last_applied(manifest: Object, policy: NetworkPolicy) -> Object | None:
    """A live policy as `kubectl apply` sent it, if its rules have not changed since.

    The server fills in policyTypes and drops empty lists, which hides the mistakes that they show.
    """
    annotation = dig(manifest, "metadata", "annotations", _LAST_APPLIED)
    if not dig(manifest, "metadata", "uid") or not isinstance(annotation, str):
        return None
    try:
        applied = json.loads(annotation)
        if isinstance(applied, dict) and parse_policy(applied, policy.namespace).rules == policy.rules:
            return applied
    except (ValueError, RecursionError, InputError):
        pass
    return None


def _warning(rule: str, message: str, remedy: str, field: str) -> Finding:
    return Finding("network", rule, message, remedy, (field,), "warning", in_pod=False)
