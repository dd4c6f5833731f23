"""A NetworkPolicy, with the API server's defaults filled in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any, Final, Literal

from kubectl_secure.errors import InputError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.selectors import NAMESPACE_NAME_LABEL, Selector, parse_selector
from kubectl_secure.reach.ports import ALL_PORTS, MAX_PORT, Port, PortRange, PortSet, parse_protocol

Direction = Literal["ingress", "egress"]
INGRESS: Final = "ingress"
EGRESS: Final = "egress"
DIRECTIONS: tuple[Direction, ...] = (INGRESS, EGRESS)
# The field of a rule that lists its peers.
PEERS_FIELD: dict[Direction, str] = {INGRESS: "from", EGRESS: "to"}

# The name of the DNS Service by its namespace, in Kubernetes and in OpenShift.
DNS_SERVICES = {"kube-system": "kube-dns", "openshift-dns": "dns-default"}
DNS_POD_LABELS = {"k8s-app": "kube-dns"}
DNS_NAMED_PORTS = {Port("UDP", "dns"): 53}
# OpenShift's DNS pods listen on 5353, and a policy sees the pod's port.
_DNS_PORTS = PortSet.single("UDP", 53) | PortSet.single("UDP", 5353)


@dataclass(frozen=True, slots=True)
class IPBlock:
    cidr: IPv4Network | IPv6Network
    excepted: tuple[IPv4Network | IPv6Network, ...]

    def __contains__(self, address: shapes.Address) -> bool:
        return address in self.cidr and not any(address in network for network in self.excepted)

    def __str__(self) -> str:
        if not self.excepted:
            return str(self.cidr)
        return f"{self.cidr} except {', '.join(map(str, self.excepted))}"


@dataclass(frozen=True, slots=True)
class PodPeer:
    pods: Selector
    # None is the policy's own namespace, while an empty selector is every namespace.
    namespaces: Selector | None


@dataclass(frozen=True, slots=True)
class Rule:
    # A rule with no peers matches every peer.
    peers: tuple[PodPeer | IPBlock, ...]
    numbered_ports: PortSet
    named_ports: tuple[Port, ...]

    def ports_on(self, destination_ports: Mapping[Port, int]) -> PortSet:
        """A port's name stands for the number that the destination pod gives it."""
        ports = self.numbered_ports
        for port in self.named_ports:
            ports |= port.resolve(destination_ports)
        return ports


@dataclass(frozen=True, eq=False, slots=True)
class NetworkPolicy:
    namespace: str
    name: str
    pod_selector: Selector
    # Has a key for each direction in which the policy isolates its pods.
    rules: dict[Direction, tuple[Rule, ...]]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    def may_allow_dns(self) -> bool:
        """Where DNS runs differs between clusters, so a rule that lists the port is trusted to name the right peer."""
        for rule in self.rules.get(EGRESS, ()):
            if not rule.ports_on(DNS_NAMED_PORTS) & _DNS_PORTS:
                continue
            lists_ports = rule.numbered_ports != ALL_PORTS
            if lists_ports or not rule.peers or any(map(self._may_be_dns, rule.peers)):
                return True
        return False

    def _may_be_dns(self, peer: PodPeer | IPBlock) -> bool:
        if isinstance(peer, IPBlock):
            return True
        if not peer.pods.matches(DNS_POD_LABELS):
            return False
        if peer.namespaces is None:
            return self.namespace in DNS_SERVICES
        return any(peer.namespaces.matches({NAMESPACE_NAME_LABEL: name, "name": name}) for name in DNS_SERVICES)


def is_network_policy(manifest: Object) -> bool:
    """Calico and Antrea each have a kind of the same name."""
    group = manifest["apiVersion"].partition("/")[0]
    return manifest["kind"] == "NetworkPolicy" and group in ("networking.k8s.io", "extensions", "v1")


def parse_policy(manifest: Object, namespace: str) -> NetworkPolicy:
    with shapes.naming_object("NetworkPolicy", namespace, manifest):
        spec = shapes.mapping(manifest.get("spec"), "spec", ("podSelector", "policyTypes", INGRESS, EGRESS))
        rules = {direction: _parse_rules(spec, direction) for direction in DIRECTIONS}
        directions = _policy_types(spec)
        pod_selector = parse_selector(spec.get("podSelector"), "podSelector")
    in_force = {direction: rules[direction] for direction in directions}
    return NetworkPolicy(namespace, shapes.name_of(manifest), pod_selector, in_force)


def _policy_types(spec: Object) -> list[Direction]:
    types = shapes.sequence(spec.get("policyTypes"), "policyTypes")
    if any(each not in ("Ingress", "Egress") for each in types):
        raise InputError("policyTypes takes Ingress and Egress")
    if types:
        return [each.lower() for each in types]
    # SetDefaults_NetworkPolicy goes by the length of the egress list, and not by its presence.
    return [INGRESS, EGRESS] if spec.get(EGRESS) else [INGRESS]


def _parse_rules(spec: Object, direction: Direction) -> tuple[Rule, ...]:
    return tuple(_parse_rule(rule, direction) for rule in shapes.sequence(spec.get(direction), direction))


def _parse_rule(value: Any, direction: Direction) -> Rule:
    peers_field = PEERS_FIELD[direction]
    rule = shapes.mapping(value, f"an {direction} rule", (peers_field, "ports"))
    peers = tuple(_parse_peer(peer) for peer in shapes.sequence(rule.get(peers_field), peers_field))
    ports = [_parse_port(entry) for entry in shapes.sequence(rule.get("ports"), "ports")]
    if not ports:
        return Rule(peers, ALL_PORTS, ())
    numbered = PortSet.of(port for port in ports if isinstance(port, PortRange))
    named = tuple(port for port in ports if isinstance(port, Port))
    return Rule(peers, numbered, named)


def _parse_port(value: Any) -> PortRange | Port:
    entry = shapes.mapping(value, "an entry of ports", ("protocol", "port", "endPort"))
    protocol = parse_protocol(entry.get("protocol"))
    port = entry.get("port")
    end_port = entry.get("endPort")
    if end_port is not None and (not isinstance(port, int) or shapes.port_number(end_port, "endPort") < port):
        raise InputError("endPort needs a numeric port that is no greater")
    if port is None:
        return PortRange(protocol, 1, MAX_PORT)
    if isinstance(port, str) and re.search("[a-zA-Z]", port):
        return Port(protocol, port)
    number = shapes.port_number(port, "a port that is not a name")
    return PortRange(protocol, number, end_port or number)


def _parse_peer(value: Any) -> PodPeer | IPBlock:
    peer = shapes.mapping(value, "a peer", ("podSelector", "namespaceSelector", "ipBlock"))
    has_block = peer.get("ipBlock") is not None
    has_selector = peer.get("podSelector") is not None or peer.get("namespaceSelector") is not None
    if has_block == has_selector:
        raise InputError("a peer needs either an ipBlock, or a podSelector, a namespaceSelector or both")
    if has_block:
        return parse_ip_block(shapes.mapping(peer["ipBlock"], "ipBlock", ("cidr", "except")))
    pods = parse_selector(peer.get("podSelector"), "podSelector")
    if peer.get("namespaceSelector") is None:
        return PodPeer(pods, None)
    return PodPeer(pods, parse_selector(peer["namespaceSelector"], "namespaceSelector"))


def parse_ip_block(block: Object) -> IPBlock:
    cidr = _parse_cidr(block.get("cidr"))
    excepted = tuple(_parse_cidr(each) for each in shapes.sequence(block.get("except"), "except"))
    return IPBlock(cidr, excepted)


def _parse_cidr(value: Any) -> IPv4Network | IPv6Network:
    message = f"{value!r} is not a CIDR, such as 10.0.0.0/8"
    if not isinstance(value, str) or "/" not in value:
        raise InputError(message)
    try:
        return ip_network(value, strict=False)
    except ValueError as error:
        raise InputError(message) from error
