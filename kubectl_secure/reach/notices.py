"""What other commands say of a cluster's NetworkPolicies. It is advice, so a failure to read them fails nothing."""

import contextlib
from dataclasses import dataclass

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.errors import Failure
from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.shapes import namespace_of
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.reach.common_mistakes import find_policy_mistakes
from kubectl_secure.reach.endpoints import Endpoint, pod_endpoint
from kubectl_secure.reach.evaluation import Connection, Evaluator
from kubectl_secure.reach.inventory import Destination, Inventory, Resolver, UnresolvedEndpoint
from kubectl_secure.reach.live import POLICY_API, LiveInventory
from kubectl_secure.reach.policies import DNS_NAMED_PORTS, DNS_POD_LABELS, DNS_SERVICES, EGRESS
from kubectl_secure.reach.ports import Port, PortSet

_MAX_POLICIES_NAMED = 3
_WORST_FIRST = ("blocked", "unknown", "allowed")
# Stands for the DNS pods when they cannot be read.
_ASSUMED_DNS = Destination(
    Endpoint("the usual DNS pods", "kube-system", labels=DNS_POD_LABELS, named_ports=DNS_NAMED_PORTS),
    PortSet.single("UDP", 53),
)


@dataclass(frozen=True)
class DnsResult:
    # None when it is unknown.
    reachable: bool | None
    reason: str


def egress_notice(client: Client, pod: Object) -> str:
    """For `shell`. Empty when the pod is not isolated for egress, or that cannot be told."""
    try:
        source = _endpoint(client, pod)
        selecting = Evaluator(LiveInventory(client)).selecting_policies(source, EGRESS)
    except Failure:
        return ""
    if selecting is None or not selecting.certain or source.host_network:
        return ""
    policies = selecting.certain
    names = ", ".join(policy.name for policy in policies[:_MAX_POLICIES_NAMED])
    if len(policies) > _MAX_POLICIES_NAMED:
        names += " and others"
    no_dns = "" if any(policy.may_allow_dns() for policy in policies) else ", with no DNS"
    return f"NetworkPolicy {names} isolates this pod for egress{no_dns}; see: kubectl secure reach"


def live_policy_mistakes(client: Client, namespace: str | None) -> list[Result]:
    """For `check`: the common mistakes in the policies of a namespace, or of all for None."""
    try:
        items = list(client.items(api_path("networkpolicies", namespace, api=POLICY_API)))
    except Failure:
        return []
    return find_policy_mistakes(Workload(item | {"kind": "NetworkPolicy"}) for item in items)


def check_dns(client: Client, pod: Object) -> DnsResult:
    """For `doctor`: whether NetworkPolicies would let the pod reach the cluster's DNS."""
    inventory = LiveInventory(client)
    evaluator = Evaluator(inventory)
    try:
        source = _endpoint(client, pod)
        found = _dns_destinations(inventory)
        connections = [evaluator.connection(source, each.endpoint, each.ports) for each in found or [_ASSUMED_DNS]]
    except Failure as failure:
        return DnsResult(None, failure.message)
    worst = min(connections, key=lambda connection: _WORST_FIRST.index(connection.verdict))
    return _dns_result(worst, dns_pods_were_read=bool(found))


def _endpoint(client: Client, pod: Object) -> Endpoint:
    return pod_endpoint(pod, namespace_of(pod, client.target.namespace))


def _dns_destinations(inventory: Inventory) -> list[Destination]:
    for namespace, name in DNS_SERVICES.items():
        with contextlib.suppress(UnresolvedEndpoint, Failure):
            service = inventory.service(name, namespace)
            if service:
                return Resolver(inventory).service_destinations(service, Port("UDP", 53))
    return []


def _dns_result(connection: Connection, *, dns_pods_were_read: bool) -> DnsResult:
    egress = connection.egress
    if egress.verdict == "blocked":
        names = ", ".join(map(str, egress.isolated_by))
        if dns_pods_were_read or not any(policy.may_allow_dns() for policy in egress.isolated_by):
            return DnsResult(False, f"NetworkPolicy {names} isolates it for egress, and no rule allows DNS")
        reason = f"NetworkPolicy {names} allows the DNS port to some peers, and the DNS pods are not in sight"
        return DnsResult(None, reason)
    if connection.verdict == "blocked":
        names = ", ".join(map(str, connection.ingress.isolated_by))
        reachable = False if dns_pods_were_read else None
        return DnsResult(reachable, f"NetworkPolicy {names} does not admit it to the DNS pods")
    if egress.verdict == "unknown":
        return DnsResult(None, egress.unknown_reason)
    reason = "no NetworkPolicy isolates it for egress"
    if egress.isolated_by:
        reason = f"NetworkPolicy {egress.allowed_by[0]} allows egress to DNS"
    if connection.verdict == "unknown":
        return DnsResult(None, f"{reason}, but {connection.ingress.unknown_reason}")
    return DnsResult(True, reason)
