"""What would open a blocked side: a label that an existing rule asks for, or a new rule."""

import json
from collections.abc import Iterator

from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.selectors import NAME_LABEL
from kubectl_secure.reach.endpoints import Endpoint
from kubectl_secure.reach.evaluation import Network, Path, ports_on
from kubectl_secure.reach.policies import PEERS, Peer, Policy
from kubectl_secure.reach.ports import ALL, Ports

_MOST_LABELS = 3
# A rule that names one of these stops matching at the next rollout or run.
_PASSING = ("pod-template-hash", "controller-revision-hash", "pod-template-generation", "controller-uid")


def openings(network: Network, path: Path) -> Iterator[str]:
    # With no port asked for, each side can be open on ports that the other is not.
    disjoint = path.verdict == "blocked" and path.egress.possible and path.ingress.possible
    for way, side, _, other in path.sides:
        if side.possible and not (disjoint and side is path.egress):
            continue
        wanted = (path.ingress if side is path.egress else path.egress).possible or path.asked
        changes = {
            change: None
            for policy in side.isolating
            for rule in policy.rules[way]
            if ports_on(rule, path.target) & wanted
            for peer in rule.peers
            if isinstance(peer, Peer) and (change := _relabel(network, peer, policy, other))
        }
        labels = sorted(changes, key=len)[:_MOST_LABELS]
        rule_text = json.dumps(_rule(way, side.isolating[0], other, wanted))
        rule = f"add to spec.{way} of {side.isolating[0]}, for all the pods that it selects: {rule_text}"
        for position, text in enumerate([*labels, rule]):
            yield f"or {text}" if position else f"for {way}, {text}"


def _relabel(network: Network, peer: Peer, policy: Policy, other: Endpoint) -> str:
    if other.host_network:
        return ""
    if not other.namespace or (peer.namespaces is None and other.namespace != policy.namespace):
        return ""
    on_namespace = []
    if peer.namespaces:
        on_namespace = peer.namespaces.unmet(network.namespace_labels(other.namespace) or {NAME_LABEL: other.namespace})
    if any(term.key == NAME_LABEL for term in on_namespace):
        return ""
    needs = ((str(other), peer.pods.unmet(other.labels)), (f"namespace {other.namespace}", on_namespace))
    steps = [f"label {what} so that {','.join(map(str, terms))}" for what, terms in needs if terms]
    return f"{' and '.join(steps)}, which {policy} admits" if steps else ""


def _rule(way: str, policy: Policy, other: Endpoint, ports: Ports) -> Object:
    peer: Object
    if other.namespace and not (other.host_network and other.addresses):
        labels = {key: value for key, value in other.labels.items() if not key.endswith(_PASSING)}
        peer = {"podSelector": {"matchLabels": labels} if labels else {}}
        if other.namespace != policy.namespace:
            peer["namespaceSelector"] = {"matchLabels": {NAME_LABEL: other.namespace}}
    else:
        peer = {"ipBlock": {"cidr": f"{other.addresses[0]}/{other.addresses[0].max_prefixlen}"}}
    entries = [
        {"protocol": protocol, "port": first} | ({"endPort": last} if last > first else {})
        for protocol, first, last in ports.spans
    ]
    return {PEERS[way]: [peer]} | ({} if ports == ALL else {"ports": entries})
