"""What would open a blocked connection: a label that an existing rule asks for, or a new rule."""

import json

from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.kinds import WORKLOAD_KINDS
from kubectl_secure.objects.selectors import NAMESPACE_NAME_LABEL, Requirement
from kubectl_secure.reach.endpoints import Endpoint
from kubectl_secure.reach.evaluation import Connection, Evaluator, Traffic
from kubectl_secure.reach.policies import EGRESS, INGRESS, PEERS_FIELD, NetworkPolicy, PodPeer
from kubectl_secure.reach.ports import ALL_PORTS, PortRange

_MAX_LABEL_SUGGESTIONS = 3


def suggest_changes(evaluator: Evaluator, connection: Connection) -> list[str]:
    egress = connection.egress
    ingress = connection.ingress
    suggestions = []
    # With no port asked for, each end can be open on ports that the other is not. Opening egress is then enough.
    if not egress.possible or (ingress.possible and not connection.possible):
        traffic = Traffic(EGRESS, connection.source, connection.target, ingress.possible or connection.ports)
        suggestions += _suggest_for_end(evaluator, traffic, egress.isolated_by, connection.target)
    if not ingress.possible:
        traffic = Traffic(INGRESS, connection.target, connection.source, egress.possible or connection.ports)
        suggestions += _suggest_for_end(evaluator, traffic, ingress.isolated_by, connection.target)
    return suggestions


def _suggest_for_end(
    evaluator: Evaluator, traffic: Traffic, policies: tuple[NetworkPolicy, ...], destination: Endpoint
) -> list[str]:
    label_changes = []
    for policy in policies:
        for rule in policy.rules[traffic.direction]:
            if not rule.ports_on(destination.named_ports) & traffic.ports:
                continue
            pod_peers = [peer for peer in rule.peers if isinstance(peer, PodPeer)]
            label_changes += [_label_change(evaluator, peer, policy, traffic.peer) for peer in pod_peers]
    distinct = dict.fromkeys(filter(None, label_changes))
    options = sorted(distinct, key=len)[:_MAX_LABEL_SUGGESTIONS]

    new_rule = json.dumps(_new_rule(traffic, policies[0]))
    options.append(f"add to spec.{traffic.direction} of {policies[0]}, for all the pods that it selects: {new_rule}")
    first, *others = options
    return [f"for {traffic.direction}, {first}"] + [f"or {option}" for option in others]


def _label_change(evaluator: Evaluator, peer: PodPeer, policy: NetworkPolicy, pod: Endpoint) -> str:
    """How to label the pod and its namespace so that the peer matches it. Empty if no label can do that."""
    if pod.host_network or not pod.is_pod:
        return ""
    if peer.namespaces is None and pod.namespace != policy.namespace:
        return ""
    unmet_by_namespace: list[Requirement] = []
    if peer.namespaces is not None:
        labels = evaluator.namespace_labels(pod.namespace) or {NAMESPACE_NAME_LABEL: pod.namespace}
        unmet_by_namespace = [each for each in peer.namespaces.requirements if not each.matches(labels)]
    unmet_by_pod = [each for each in peer.pods.requirements if not pod.meets(each)]
    # The API server and the controllers set these labels, so the user cannot.
    if any(each.key == NAMESPACE_NAME_LABEL for each in unmet_by_namespace):
        return ""
    if any(each.key in pod.generated_labels for each in unmet_by_pod):
        return ""

    steps = []
    if unmet_by_pod:
        steps.append(f"label {pod} so that {','.join(map(str, unmet_by_pod))}")
    if unmet_by_namespace:
        steps.append(f"label namespace {pod.namespace} so that {','.join(map(str, unmet_by_namespace))}")
    if not steps:
        return ""
    return f"{' and '.join(steps)}, which {policy} admits"


def _new_rule(traffic: Traffic, policy: NetworkPolicy) -> Object:
    rule = {PEERS_FIELD[traffic.direction]: [_new_peer(traffic.peer, policy)]}
    if traffic.ports != ALL_PORTS:
        rule["ports"] = [_new_port(each) for each in traffic.ports.ranges]
    return rule


def _new_peer(endpoint: Endpoint, policy: NetworkPolicy) -> Object:
    if not endpoint.is_pod or (endpoint.host_network and endpoint.addresses):
        address = endpoint.addresses[0]
        return {"ipBlock": {"cidr": f"{address}/{address.max_prefixlen}"}}
    unstable = _unstable_label_keys()
    labels = {key: value for key, value in endpoint.labels.items() if not key.endswith(unstable)}
    peer: Object = {"podSelector": {"matchLabels": labels} if labels else {}}
    if endpoint.namespace != policy.namespace:
        peer["namespaceSelector"] = {"matchLabels": {NAMESPACE_NAME_LABEL: endpoint.namespace}}
    return peer


def _unstable_label_keys() -> tuple[str, ...]:
    """A rule that names one of these, with any prefix, stops matching at the next rollout or run."""
    keys = ["pod-template-generation"]
    for kind in WORKLOAD_KINDS.values():
        for key, pattern in kind.pod_labels.items():
            if "{revision}" in pattern or "{uid}" in pattern:
                keys.append(key)
    return tuple(keys)


def _new_port(ports: PortRange) -> Object:
    entry: Object = {"protocol": ports.protocol, "port": ports.first}
    if ports.last > ports.first:
        entry["endPort"] = ports.last
    return entry
