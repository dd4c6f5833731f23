"""Read each kind of custom policy into rules. A reader raises InputError for a policy that it does not understand."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from kubectl_secure.errors import InputError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.selectors import NAMESPACE_NAME_LABEL, Requirement, Selector, parse_selector
from kubectl_secure.reach.custom_policies.calico_selectors import parse_calico_selector
from kubectl_secure.reach.custom_policies.rules import EVERY_POD, CustomPeer, CustomRule, Effect, Wildcard
from kubectl_secure.reach.policies import DIRECTIONS, EGRESS, INGRESS, PEERS_FIELD, Direction, PodPeer, parse_ip_block
from kubectl_secure.reach.ports import ALL_PORTS, MAX_PORT, PROTOCOLS, PortRange, PortSet

_CILIUM_NAMESPACE_LABEL = "io.cilium.k8s.namespace.labels."


def admin(manifest: Object) -> Iterator[CustomRule]:
    """AdminNetworkPolicy, and the ClusterNetworkPolicy of Kubernetes and of EKS."""
    return _admin_rules(manifest, is_baseline=dig(manifest, "spec", "tier") == "Baseline")


def baseline_admin(manifest: Object) -> Iterator[CustomRule]:
    return _admin_rules(manifest, is_baseline=True)


def _admin_rules(manifest: Object, is_baseline: bool) -> Iterator[CustomRule]:
    """Such a policy isolates nothing: it acts only on the traffic that one of its rules matches."""
    spec = _spec(manifest)
    subject = _admin_pods(shapes.mapping(spec.get("subject"), "subject"))
    if subject is None:
        raise InputError("it has no subject")
    for direction in DIRECTIONS:
        for rule in _mappings(spec, direction):
            peers: list[CustomPeer] = []
            for entry in _mappings(rule, PEERS_FIELD[direction]):
                peers += _admin_peers(entry)
            ranges: list[PortRange] = []
            for entry in _mappings(rule, "ports") + _mappings(rule, "protocols"):
                ranges += _admin_port_ranges(entry)
            yield CustomRule(
                direction,
                _effect_of_action(rule.get("action"), is_baseline),
                subjects=(subject,),
                peers=tuple(peers) or (Wildcard.ANY_PEER,),
                ports=PortSet.of(ranges) or ALL_PORTS,
            )


def _admin_pods(entry: Object) -> PodPeer | None:
    if entry.get("namespaces") is not None:
        return PodPeer(Selector(), parse_selector(entry["namespaces"], "namespaces"))
    if entry.get("pods") is not None:
        return _selected_pods(shapes.mapping(entry["pods"], "pods"))
    return None


def _admin_peers(peer: Object) -> list[CustomPeer]:
    pods = _admin_pods(peer)
    if pods:
        return [pods]
    if peer.get("networks"):
        return [parse_ip_block({"cidr": cidr}) for cidr in shapes.sequence(peer["networks"], "networks")]
    return [Wildcard.ANY_NODE if "nodes" in peer else Wildcard.ANY_PEER]


def _admin_port_ranges(entry: Object) -> Iterable[PortRange]:
    if "portNumber" in entry:
        port = entry["portNumber"]
        return _port_ranges(dig(port, "protocol") or "TCP", dig(port, "port"))
    if "portRange" in entry:
        ports = entry["portRange"]
        return _port_ranges(dig(ports, "protocol") or "TCP", dig(ports, "start"), dig(ports, "end"))
    for protocol in PROTOCOLS:
        if protocol.lower() in entry:
            port = dig(entry, protocol.lower(), "destinationPort")
            first = dig(port, "number") or dig(port, "range", "start")
            return _port_ranges(protocol, first, dig(port, "range", "end"))
    return ALL_PORTS.ranges


def antrea(manifest: Object) -> Iterator[CustomRule]:
    """Like an admin policy, it acts only on the traffic that one of its rules matches."""
    spec = _spec(manifest)
    is_baseline = str(spec.get("tier")).lower() == "baseline"
    for direction in DIRECTIONS:
        for rule in _mappings(spec, direction):
            applied_to = _mappings(rule, "appliedTo") + _mappings(spec, "appliedTo")
            if not applied_to:
                raise InputError("it has no appliedTo")
            # One that names a group, a service account or a Service has no selector, and so stands for every pod.
            subjects = tuple(_selected_pods(each) for each in applied_to if "nodeSelector" not in each)
            peers = tuple(_antrea_peer(peer) for peer in _mappings(rule, PEERS_FIELD[direction]))
            # An Allow rule with l7Protocols drops the traffic of other protocols.
            if rule.get("l7Protocols"):
                effect = _effect_of_unknown_action(is_baseline)
            else:
                effect = _effect_of_action(rule.get("action"), is_baseline)
            yield CustomRule(
                direction,
                effect,
                subjects=subjects,
                selects_nodes=any("nodeSelector" in each or "group" in each for each in applied_to),
                peers=peers or (Wildcard.ANY_PEER,),
                ports=_listed_ports(rule),
            )


def _antrea_peer(peer: Object) -> CustomPeer:
    if "ipBlock" in peer:
        return parse_ip_block(shapes.mapping(peer["ipBlock"], "ipBlock"))
    if "nodeSelector" in peer:
        return Wildcard.ANY_NODE
    if peer.keys() <= {"podSelector", "namespaceSelector", "namespaces"}:
        return _selected_pods(peer)
    return Wildcard.ANY_PEER


def cilium(manifest: Object) -> Iterator[CustomRule]:
    return _cilium_rules(manifest, is_clusterwide=False)


def cilium_clusterwide(manifest: Object) -> Iterator[CustomRule]:
    return _cilium_rules(manifest, is_clusterwide=True)


def _cilium_rules(manifest: Object, is_clusterwide: bool) -> Iterator[CustomRule]:
    """Any rule for a direction isolates the pod in it, so the rule's own peers and ports exclude nothing."""
    specs = _mappings(manifest, "specs")
    if manifest.get("spec") is not None or not specs:
        specs.append(_spec(manifest))
    for spec in specs:
        selects_nodes = spec.get("nodeSelector") is not None
        subjects = () if selects_nodes else (_cilium_pods(spec.get("endpointSelector"), is_clusterwide),)
        directions = [direction for direction in DIRECTIONS if _cilium_isolates(spec, direction)]
        for direction in directions or DIRECTIONS:
            effect = _effect_of_isolation(has_allow_rule=any(_mappings(spec, direction)))
            yield CustomRule(direction, effect, subjects, selects_nodes)


def _cilium_isolates(spec: Object, direction: Direction) -> bool:
    return bool(spec.get(direction) or spec.get(f"{direction}Deny") or dig(spec, "enableDefaultDeny", direction))


def _cilium_pods(value: Any, is_clusterwide: bool) -> PodPeer:
    """Cilium's keys may name a source, as in k8s:app, and it adds labels of its own to each pod."""
    pods = []
    namespaces = []
    for requirement in parse_selector(value, "endpointSelector").requirements:
        key = requirement.key.removeprefix("k8s:").removeprefix("any:")
        if key == "io.kubernetes.pod.namespace":
            # A namespaced policy has this requirement replaced by its own namespace.
            if is_clusterwide:
                namespaces.append(requirement._replace(key=NAMESPACE_NAME_LABEL))
        elif key.startswith(_CILIUM_NAMESPACE_LABEL):
            namespaces.append(requirement._replace(key=key.removeprefix(_CILIUM_NAMESPACE_LABEL)))
        elif key.startswith("reserved:"):
            # It marks an endpoint that is no running pod, and no pod's label can have this key.
            pods.append(requirement)
        elif ":" not in key and not key.startswith(("io.cilium.", "k8s.", "any.", "reserved.")):
            pods.append(requirement._replace(key=key))
    return PodPeer(Selector(tuple(pods)), Selector(tuple(namespaces)))


def calico(manifest: Object) -> Iterator[CustomRule]:
    """A policy isolates the pods that it selects, so its rules' peers and ports exclude nothing."""
    spec = _spec(manifest)
    pod_alternatives = parse_calico_selector(shapes.text(spec.get("selector"), "selector"))
    namespace_alternatives = parse_calico_selector(shapes.text(spec.get("namespaceSelector"), "namespaceSelector"))
    pairs = product(pod_alternatives, namespace_alternatives)
    subjects = tuple(_calico_pods(pods, namespaces) for pods, namespaces in pairs)
    for direction in _calico_directions(manifest):
        # Pass can allow too, since it skips the rest of its tier, where NetworkPolicies may be.
        has_allow_rule = any(rule.get("action") not in ("Deny", "Log") for rule in _mappings(spec, direction))
        yield CustomRule(direction, _effect_of_isolation(has_allow_rule), subjects)


def _calico_directions(manifest: Object) -> Sequence[Direction]:
    spec = _spec(manifest)
    listed = _listed_directions(spec, "types")
    if listed:
        return listed
    # Only Calico's own API server fills in `types`. A CRD written without them acts in both directions.
    if not str(manifest.get("apiVersion")).startswith("projectcalico.org/"):
        return DIRECTIONS
    return [direction for direction in DIRECTIONS if spec.get(direction)] or [INGRESS]


def calico_global(manifest: Object) -> Iterator[CustomRule]:
    """Unless it selects namespaces, it may select a node's HostEndpoint, whose labels are not read."""
    spec = _spec(manifest)
    for rule in calico(manifest):
        yield rule
        if not spec.get("namespaceSelector"):
            forwarded = (EVERY_POD,) if spec.get("applyOnForward") else ()
            yield replace(rule, effect=Effect.DENY, subjects=forwarded, selects_nodes=True)


def _calico_pods(pod_selector: Iterable[Requirement], namespace_selector: Iterable[Requirement]) -> PodPeer:
    """Calico adds labels of its own to each pod and namespace."""
    pods = []
    namespaces = [_calico_namespace_requirement(requirement) for requirement in namespace_selector]
    for requirement in pod_selector:
        key = requirement.key
        if key == "projectcalico.org/namespace":
            namespaces.append(requirement._replace(key=NAMESPACE_NAME_LABEL))
        elif key.startswith("pcns."):
            namespaces.append(_calico_namespace_requirement(requirement._replace(key=key.removeprefix("pcns."))))
        elif "projectcalico.org/" not in key and not key.startswith("pcsa."):
            pods.append(requirement)
    return PodPeer(Selector(tuple(pods)), Selector(tuple(namespaces)))


def _calico_namespace_requirement(requirement: Requirement) -> Requirement:
    if requirement.key == "projectcalico.org/name":
        return requirement._replace(key=NAMESPACE_NAME_LABEL)
    return requirement


def gke_fqdn(manifest: Object) -> Iterator[CustomRule]:
    """It isolates its pods for egress, and cannot allow traffic to a pod or a Service."""
    spec = _spec(manifest)
    subjects = (_selected_pods(spec),)
    yield CustomRule(EGRESS, Effect.DENY, subjects)
    yield CustomRule(EGRESS, Effect.ALLOW, subjects, outside_only=True)
    # Google's open-source controller has a kind of the same name and group, which also takes ingress rules.
    if spec.get(INGRESS) or INGRESS in _listed_directions(spec, "policyTypes"):
        yield CustomRule(INGRESS, Effect.DENY | Effect.ALLOW, subjects)


def eks_application(manifest: Object) -> Iterator[CustomRule]:
    """A NetworkPolicy whose peers may also be domain names."""
    spec = _spec(manifest)
    default: Sequence[Direction] = DIRECTIONS if spec.get(EGRESS) else [INGRESS]
    for direction in _listed_directions(spec, "policyTypes") or default:
        effect = _effect_of_isolation(has_allow_rule=bool(spec.get(direction)))
        yield CustomRule(direction, effect, (_selected_pods(spec),))


def eks_security_group(manifest: Object) -> Iterator[CustomRule]:
    """The rules are those of EC2 security groups, which are not in the cluster."""
    subjects = (_selected_pods(_spec(manifest)),)
    for direction in DIRECTIONS:
        yield CustomRule(direction, Effect.DENY, subjects)


def egress_firewall(manifest: Object) -> Iterator[CustomRule]:
    """It acts on every pod of its namespace. Its Allow only skips its own later rules."""
    for rule in _mappings(_spec(manifest), EGRESS):
        if rule.get("type") != "Allow":
            cidr = dig(rule, "to", "cidrSelector")
            peer = parse_ip_block({"cidr": cidr}) if cidr else Wildcard.ANY_PEER
            yield CustomRule(EGRESS, Effect.DENY, peers=(peer,), outside_only=True, ports=_listed_ports(rule))


def _spec(manifest: Object) -> Object:
    spec = shapes.mapping(manifest.get("spec"), "spec")
    if not spec:
        raise InputError("it has no spec")
    return spec


def _mappings(parent: Object, key: str) -> list[Object]:
    return [shapes.mapping(item, f"an entry of {key}") for item in shapes.sequence(parent.get(key), key)]


def _selected_pods(entry: Object) -> PodPeer:
    pods = parse_selector(entry.get("podSelector"), "podSelector")
    namespaces = parse_selector(entry.get("namespaceSelector"), "namespaceSelector")
    return PodPeer(pods, namespaces)


def _listed_directions(spec: Object, key: str) -> list[Direction]:
    listed = {str(each).lower() for each in shapes.sequence(spec.get(key), key)}
    if not listed.issubset(DIRECTIONS):
        raise InputError(f"{key} takes Ingress and Egress")
    return [direction for direction in DIRECTIONS if direction in listed]


def _effect_of_isolation(has_allow_rule: bool) -> Effect:
    """Of a policy that, like a NetworkPolicy, denies all that it does not allow."""
    return Effect.DENY | Effect.ALLOW if has_allow_rule else Effect.DENY


def _effect_of_action(action: Any, is_baseline: bool) -> Effect:
    """Of a rule in a tier before NetworkPolicies, or in the baseline tier after them."""
    if action == "Pass":
        return Effect.NONE
    if action in ("Allow", "Accept"):
        return Effect.NONE if is_baseline else Effect.ALLOW
    if action in ("Deny", "Drop", "Reject"):
        return Effect.DENY_UNLESS_ISOLATED if is_baseline else Effect.DENY
    return _effect_of_unknown_action(is_baseline)


def _effect_of_unknown_action(is_baseline: bool) -> Effect:
    return Effect.DENY_UNLESS_ISOLATED if is_baseline else Effect.DENY | Effect.ALLOW


def _listed_ports(rule: Object) -> PortSet:
    """From a list that is written as a NetworkPolicy's is."""
    ranges: list[PortRange] = []
    for entry in _mappings(rule, "ports"):
        ranges += _port_ranges(entry.get("protocol") or "TCP", entry.get("port"), entry.get("endPort"))
    return PortSet.of(ranges) or ALL_PORTS


def _port_ranges(protocol: Any, first: Any, last: Any = None) -> Iterable[PortRange]:
    """A port that is named or left out stands for every port."""
    if protocol not in PROTOCOLS:
        return ALL_PORTS.ranges
    if last is None:
        last = first
    if isinstance(first, int) and isinstance(last, int) and 0 < first <= last <= MAX_PORT:
        return [PortRange(protocol, first, last)]
    return [PortRange(protocol, 1, MAX_PORT)]
