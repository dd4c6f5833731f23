"""Read each kind of foreign policy into rules. A reader raises InputError for a policy that it does not understand."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from kubectl_secure.errors import InputError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object, dig
from kubectl_secure.objects.selectors import NAME_LABEL, Selector, Term, parse_selector
from kubectl_secure.reach.calico_selectors import parse_calico_selector
from kubectl_secure.reach.foreign import EVERY_POD, Effect, ForeignRule, Peers
from kubectl_secure.reach.policies import EGRESS, INGRESS, PEERS, Block, Peer, parse_block
from kubectl_secure.reach.ports import ALL, LAST, PROTOCOLS, Ports

_WAYS = (INGRESS, EGRESS)
_Span = tuple[str, int, int]


def admin(manifest: Object) -> Iterator[ForeignRule]:
    """AdminNetworkPolicy, and the ClusterNetworkPolicy of Kubernetes and of EKS."""
    return _admin_rules(manifest, baseline=dig(manifest, "spec", "tier") == "Baseline")


def baseline_admin(manifest: Object) -> Iterator[ForeignRule]:
    return _admin_rules(manifest, baseline=True)


def _admin_rules(manifest: Object, baseline: bool) -> Iterator[ForeignRule]:
    """Such a policy isolates nothing: it acts only on the traffic that one of its rules matches."""
    spec = _spec(manifest)
    subject = _admin_pods(shapes.mapping(spec.get("subject"), "subject"))
    if subject is None:
        raise InputError("it has no subject")
    for way in _WAYS:
        for rule in _mappings(spec, way):
            peers = [each for peer in _mappings(rule, PEERS[way]) for each in _admin_peers(peer)]
            entries = _mappings(rule, "ports") + _mappings(rule, "protocols")
            ports = Ports.of(span for entry in entries for span in _admin_spans(entry))
            effect = _effect_of(rule.get("action"), baseline)
            yield ForeignRule(way, effect, (subject,), peers=tuple(peers or [Peers.ANYONE]), ports=ports or ALL)


def _admin_pods(entry: Object) -> Peer | None:
    if entry.get("namespaces") is not None:
        return Peer(Selector(), parse_selector(entry["namespaces"], "namespaces"))
    if entry.get("pods") is not None:
        return _selected_pods(shapes.mapping(entry["pods"], "pods"))
    return None


def _admin_peers(peer: Object) -> list[Peer | Block | Peers]:
    if pods := _admin_pods(peer):
        return [pods]
    if peer.get("networks"):
        return [parse_block({"cidr": cidr}) for cidr in shapes.sequence(peer["networks"], "networks")]
    return [Peers.NODES if "nodes" in peer else Peers.ANYONE]


def _admin_spans(entry: Object) -> Iterable[_Span]:
    if "portNumber" in entry:
        return _spans(dig(entry, "portNumber", "protocol") or "TCP", dig(entry, "portNumber", "port"))
    if "portRange" in entry:
        ends = entry["portRange"]
        return _spans(dig(ends, "protocol") or "TCP", dig(ends, "start"), dig(ends, "end"))
    for protocol in PROTOCOLS:
        if protocol.lower() in entry:
            port = dig(entry, protocol.lower(), "destinationPort")
            return _spans(protocol, dig(port, "number") or dig(port, "range", "start"), dig(port, "range", "end"))
    return ALL.spans


def antrea(manifest: Object) -> Iterator[ForeignRule]:
    """Like an admin policy, it acts only on the traffic that one of its rules matches."""
    spec = _spec(manifest)
    baseline = str(spec.get("tier")).lower() == "baseline"
    for way in _WAYS:
        for rule in _mappings(spec, way):
            applied_to = _mappings(rule, "appliedTo") + _mappings(spec, "appliedTo")
            if not applied_to:
                raise InputError("it has no appliedTo")
            # One that names a group, a service account or a Service has no selector, and so stands for every pod.
            subjects = tuple(_selected_pods(each) for each in applied_to if "nodeSelector" not in each)
            on_nodes = any("nodeSelector" in each or "group" in each for each in applied_to)
            peers = tuple(_antrea_peer(peer) for peer in _mappings(rule, PEERS[way]))
            # An Allow rule with l7Protocols drops the traffic of other protocols.
            effect = _effect_of(None if rule.get("l7Protocols") else rule.get("action"), baseline)
            yield ForeignRule(way, effect, subjects, on_nodes, peers or (Peers.ANYONE,), ports=_listed_ports(rule))


def _antrea_peer(peer: Object) -> Peer | Block | Peers:
    if "ipBlock" in peer:
        return parse_block(shapes.mapping(peer["ipBlock"], "ipBlock"))
    if "nodeSelector" in peer:
        return Peers.NODES
    if peer.keys() <= {"podSelector", "namespaceSelector", "namespaces"}:
        return _selected_pods(peer)
    return Peers.ANYONE


def cilium(manifest: Object) -> Iterator[ForeignRule]:
    return _cilium_rules(manifest, clusterwide=False)


def cilium_clusterwide(manifest: Object) -> Iterator[ForeignRule]:
    return _cilium_rules(manifest, clusterwide=True)


def _cilium_rules(manifest: Object, clusterwide: bool) -> Iterator[ForeignRule]:
    """Any rule for a direction isolates the pod in it, so the rule's own peers and ports exclude nothing."""
    specs = _mappings(manifest, "specs")
    if manifest.get("spec") is not None or not specs:
        specs.append(_spec(manifest))
    for spec in specs:
        on_nodes = spec.get("nodeSelector") is not None
        subjects = () if on_nodes else (_cilium_pods(spec.get("endpointSelector"), clusterwide),)
        ways = [way for way in _WAYS if spec.get(way) or spec.get(f"{way}Deny") or dig(spec, "enableDefaultDeny", way)]
        for way in ways or _WAYS:
            effect = Effect.DENY | Effect.ALLOW if any(_mappings(spec, way)) else Effect.DENY
            yield ForeignRule(way, effect, subjects, on_nodes)


def _cilium_pods(value: Any, clusterwide: bool) -> Peer:
    """Cilium's keys may name a source, as in k8s:app, and it adds labels of its own to each pod."""
    pods, namespaces = [], []
    for term in parse_selector(value, "endpointSelector").terms:
        key = term.key.removeprefix("k8s:").removeprefix("any:")
        if key == "io.kubernetes.pod.namespace":
            # A namespaced policy has this term replaced by its own namespace.
            if clusterwide:
                namespaces.append(term._replace(key=NAME_LABEL))
        elif key.startswith("io.cilium.k8s.namespace.labels."):
            namespaces.append(term._replace(key=key.removeprefix("io.cilium.k8s.namespace.labels.")))
        elif key.startswith("reserved:"):
            # It marks an endpoint that is no running pod, and no pod's label can have this key.
            pods.append(term)
        elif ":" not in key and not key.startswith(("io.cilium.", "k8s.", "any.", "reserved.")):
            pods.append(term._replace(key=key))
    return Peer(Selector(tuple(pods)), Selector(tuple(namespaces)))


def calico(manifest: Object) -> Iterator[ForeignRule]:
    """A policy isolates the pods that it selects, so its rules' peers and ports exclude nothing."""
    spec = _spec(manifest)
    on_pods = parse_calico_selector(shapes.text(spec.get("selector"), "selector"))
    on_namespaces = parse_calico_selector(shapes.text(spec.get("namespaceSelector"), "namespaceSelector"))
    subjects = tuple(_calico_pods(pods, namespaces) for pods, namespaces in product(on_pods, on_namespaces))
    # Only Calico's own API server fills in `types`. A CRD written without them acts in both directions.
    defaulted = str(manifest.get("apiVersion")).startswith("projectcalico.org/")
    default = [way for way in _WAYS if spec.get(way)] or [INGRESS]
    for way in _listed_ways(spec, "types") or (default if defaulted else _WAYS):
        # Pass can allow too, since it skips the rest of its tier, where NetworkPolicies may be.
        allows = any(rule.get("action") not in ("Deny", "Log") for rule in _mappings(spec, way))
        yield ForeignRule(way, Effect.DENY | Effect.ALLOW if allows else Effect.DENY, subjects)


def calico_global(manifest: Object) -> Iterator[ForeignRule]:
    """Unless it selects namespaces, it may select a node's HostEndpoint, whose labels are not read."""
    spec = _spec(manifest)
    for rule in calico(manifest):
        yield rule
        if not spec.get("namespaceSelector"):
            forwarded = (EVERY_POD,) if spec.get("applyOnForward") else ()
            yield replace(rule, effect=Effect.DENY, subjects=forwarded, on_nodes=True)


def _calico_pods(pod_terms: Iterable[Term], namespace_terms: Iterable[Term]) -> Peer:
    """Calico adds labels of its own to each pod and namespace."""
    pods, namespaces = [], []
    for term in pod_terms:
        if term.key == "projectcalico.org/namespace":
            namespaces.append(term._replace(key=NAME_LABEL))
        elif term.key.startswith("pcns."):
            namespace_terms = [*namespace_terms, term._replace(key=term.key.removeprefix("pcns."))]
        elif "projectcalico.org/" not in term.key and not term.key.startswith("pcsa."):
            pods.append(term)
    for term in namespace_terms:
        namespaces.append(term._replace(key=NAME_LABEL) if term.key == "projectcalico.org/name" else term)
    return Peer(Selector(tuple(pods)), Selector(tuple(namespaces)))


def gke_fqdn(manifest: Object) -> Iterator[ForeignRule]:
    """It isolates its pods for egress, and cannot open the way to a pod or a Service."""
    spec = _spec(manifest)
    subjects = (_selected_pods(spec),)
    yield ForeignRule(EGRESS, Effect.DENY, subjects)
    yield ForeignRule(EGRESS, Effect.ALLOW, subjects, outside_only=True)
    # Google's open-source controller has a kind of the same name and group, which also takes ingress rules.
    if spec.get(INGRESS) or INGRESS in _listed_ways(spec, "policyTypes"):
        yield ForeignRule(INGRESS, Effect.DENY | Effect.ALLOW, subjects)


def eks_application(manifest: Object) -> Iterator[ForeignRule]:
    """A NetworkPolicy whose peers may also be domain names."""
    spec = _spec(manifest)
    for way in _listed_ways(spec, "policyTypes") or (_WAYS if spec.get(EGRESS) else [INGRESS]):
        yield ForeignRule(way, Effect.DENY | Effect.ALLOW if spec.get(way) else Effect.DENY, (_selected_pods(spec),))


def eks_security_group(manifest: Object) -> Iterator[ForeignRule]:
    """The rules are those of EC2 security groups, which are not in the cluster."""
    for way in _WAYS:
        yield ForeignRule(way, Effect.DENY, (_selected_pods(_spec(manifest)),))


def egress_firewall(manifest: Object) -> Iterator[ForeignRule]:
    """It acts on every pod of its namespace. Its Allow only skips its own later rules."""
    for rule in _mappings(_spec(manifest), EGRESS):
        if rule.get("type") != "Allow":
            cidr = dig(rule, "to", "cidrSelector")
            peer = parse_block({"cidr": cidr}) if cidr else Peers.ANYONE
            yield ForeignRule(EGRESS, Effect.DENY, peers=(peer,), outside_only=True, ports=_listed_ports(rule))


def _spec(manifest: Object) -> Object:
    spec = shapes.mapping(manifest.get("spec"), "spec")
    if not spec:
        raise InputError("it has no spec")
    return spec


def _mappings(parent: Object, key: str) -> list[Object]:
    return [shapes.mapping(item, f"an entry of {key}") for item in shapes.sequence(parent.get(key), key)]


def _selected_pods(entry: Object) -> Peer:
    pods = parse_selector(entry.get("podSelector"), "podSelector")
    return Peer(pods, parse_selector(entry.get("namespaceSelector"), "namespaceSelector"))


def _listed_ways(spec: Object, key: str) -> list[str]:
    ways = [str(each).lower() for each in shapes.sequence(spec.get(key), key)]
    if any(way not in _WAYS for way in ways):
        raise InputError(f"{key} takes Ingress and Egress")
    return ways


def _effect_of(action: Any, baseline: bool) -> Effect:
    """Of a rule in a tier before NetworkPolicies, or in the baseline tier after them."""
    allows = action in ("Allow", "Accept")
    if action == "Pass":
        return Effect.NONE
    if baseline:
        return Effect.NONE if allows else Effect.DENY_UNLESS_ISOLATED
    if allows:
        return Effect.ALLOW
    return Effect.DENY if action in ("Deny", "Drop", "Reject") else Effect.DENY | Effect.ALLOW


def _listed_ports(rule: Object) -> Ports:
    """From a list that is written as a NetworkPolicy's is."""
    spans: list[_Span] = []
    for entry in _mappings(rule, "ports"):
        spans += _spans(entry.get("protocol") or "TCP", entry.get("port"), entry.get("endPort"))
    return Ports.of(spans) or ALL


def _spans(protocol: Any, first: Any, last: Any = None) -> Iterable[_Span]:
    """A port that is named or left out stands for every port."""
    if protocol not in PROTOCOLS:
        return ALL.spans
    if last is None:
        last = first
    if isinstance(first, int) and isinstance(last, int) and 0 < first <= last <= LAST:
        return [(protocol, first, last)]
    return [(protocol, 1, LAST)]
