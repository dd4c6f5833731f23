"""What the cluster's NetworkPolicies mean for a pod of ours."""

import contextlib

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.errors import Failure
from kubectl_secure.objects.workload import Result, Workload
from kubectl_secure.reach import dns
from kubectl_secure.reach.common_mistakes import find_traps
from kubectl_secure.reach.endpoints import Endpoint, endpoints_of
from kubectl_secure.reach.evaluation import Network
from kubectl_secure.reach.inventory import namespace_of
from kubectl_secure.reach.live import POLICY_API, Live
from kubectl_secure.reach.policies import EGRESS
from kubectl_secure.reach.question import Answer, Leg, Port, Unknown, service_legs


def dns_reach(client: Client, pod: Object) -> tuple[bool | None, str]:
    """Whether NetworkPolicies would let the pod reach the cluster's DNS, or None for unknown, and why."""
    try:
        return _dns_reach(Network(Live(client)), _endpoint(client, pod))
    except Failure as failure:
        return None, failure.message


def egress_notice(client: Client, pod: Object) -> str:
    """Empty when the pod is not isolated, or that cannot be told."""
    try:
        source = _endpoint(client, pod)
        isolating = Network(Live(client)).isolating(source, EGRESS)
    except Failure:
        return ""
    if not isolating or source.host_network:
        return ""
    names = ", ".join(policy.name for policy in isolating[:3]) + (" and others" if len(isolating) > 3 else "")
    no_dns = "" if any(map(dns.opens_dns_port, isolating)) else ", with no DNS"
    return f"NetworkPolicy {names} isolates this pod for egress{no_dns}; see: kubectl secure reach"


def live_traps(client: Client, namespace: str | None) -> list[Result]:
    """Advice only, so failing to list the policies fails nothing."""
    try:
        items = list(client.items(api_path("networkpolicies", namespace, api=POLICY_API)))
    except Failure:
        return []
    return find_traps(Workload(item | {"kind": "NetworkPolicy"}) for item in items)


def _endpoint(client: Client, pod: Object) -> Endpoint:
    return endpoints_of("Pod", pod, namespace_of(pod, client.target.namespace))[0]


def _dns_reach(network: Network, source: Endpoint) -> tuple[bool | None, str]:
    seen = _dns_legs(network)
    paths = [network.path(source, pod, ports) for pod, ports in seen or [(dns.USUAL_POD, dns.PORT)]]
    path = min(paths, key=lambda path: ("blocked", "unknown", "allowed").index(path.verdict))
    isolating = path.egress.isolating
    if path.egress.verdict == "blocked":
        names = ", ".join(map(str, isolating))
        if seen or not any(map(dns.opens_dns_port, isolating)):
            return False, f"NetworkPolicy {names} isolates it for egress, and no rule allows DNS"
        return None, f"NetworkPolicy {names} allows the DNS port to some peers, and the DNS pods are not in sight"
    if path.verdict == "blocked":
        names = ", ".join(map(str, path.ingress.isolating))
        return False if seen else None, f"NetworkPolicy {names} does not admit it to the DNS pods"
    if path.egress.verdict == "unknown":
        return None, path.egress.doubt
    why = "no NetworkPolicy isolates it for egress"
    if isolating:
        why = f"NetworkPolicy {path.egress.allowing[0]} allows egress to DNS"
    if path.verdict == "unknown":
        return None, f"{why}, but {path.ingress.doubt}"
    return True, why


def _dns_legs(network: Network) -> list[Leg]:
    for namespace, name in dns.SERVICES:
        with contextlib.suppress(Unknown, Failure):
            if service := network.inventory.service(name, namespace):
                return service_legs(network.inventory, service, Port("UDP", 53), Answer())
    return []
