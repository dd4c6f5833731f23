"""A NetworkPolicy, with the API server's defaults filled in."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

from kubectl_secure.errors import InputError
from kubectl_secure.objects import shapes
from kubectl_secure.objects.fields import Object
from kubectl_secure.objects.selectors import Selector, parse_selector
from kubectl_secure.reach.ports import ALL, LAST, Ports, protocol_of

INGRESS, EGRESS = "ingress", "egress"
PEERS = {INGRESS: "from", EGRESS: "to"}


@dataclass(frozen=True, slots=True)
class Block:
    cidr: IPv4Network | IPv6Network
    holes: tuple[IPv4Network | IPv6Network, ...]

    def __contains__(self, address: shapes.Address) -> bool:
        return address in self.cidr and not any(address in hole for hole in self.holes)

    def __str__(self) -> str:
        return str(self.cidr) + (f" except {', '.join(map(str, self.holes))}" if self.holes else "")


@dataclass(frozen=True, slots=True)
class Peer:
    pods: Selector
    # None is the policy's own namespace, while an empty selector is every namespace.
    namespaces: Selector | None


@dataclass(frozen=True, slots=True)
class Rule:
    # With no peers, it admits anyone.
    peers: tuple[Peer | Block, ...]
    numbered: Ports
    # Protocol and name. Only the destination pod can say which number that is.
    named: tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False, slots=True)
class Policy:
    namespace: str
    name: str
    selector: Selector
    # Has a key for each direction in which the policy isolates its pods.
    rules: dict[str, tuple[Rule, ...]]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def is_policy(manifest: Object) -> bool:
    """Calico and Antrea each have a kind of the same name."""
    group = manifest["apiVersion"].partition("/")[0]
    return manifest["kind"] == "NetworkPolicy" and group in ("networking.k8s.io", "extensions", "v1")


def parse_policy(manifest: Object, namespace: str) -> Policy:
    with shapes.blaming("NetworkPolicy", namespace, manifest):
        spec = shapes.mapping(manifest.get("spec"), "spec", ("podSelector", "policyTypes", INGRESS, EGRESS))
        rules = {way: tuple(_rule(rule, way) for rule in shapes.sequence(spec.get(way), way)) for way in PEERS}
        types = shapes.sequence(spec.get("policyTypes"), "policyTypes")
        if any(each not in ("Ingress", "Egress") for each in types):
            raise InputError("policyTypes takes Ingress and Egress")
        # SetDefaults_NetworkPolicy goes by the length of each list, and not by its presence.
        ways = [each.lower() for each in types] or [INGRESS, *([EGRESS] if rules[EGRESS] else [])]
        selector = parse_selector(spec.get("podSelector"), "podSelector")
    return Policy(namespace, shapes.name_of(manifest), selector, {way: rules[way] for way in ways})


def _rule(value: Any, way: str) -> Rule:
    rule = shapes.mapping(value, f"an {way} rule", (PEERS[way], "ports"))
    peers = tuple(map(_peer, shapes.sequence(rule.get(PEERS[way]), PEERS[way])))
    spans, named = [], []
    for item in shapes.sequence(rule.get("ports"), "ports"):
        entry = shapes.mapping(item, "an entry of ports", ("protocol", "port", "endPort"))
        protocol, port, end = protocol_of(entry.get("protocol")), entry.get("port"), entry.get("endPort")
        if end is not None and (not isinstance(port, int) or shapes.port_number(end, "endPort") < port):
            raise InputError("endPort needs a numeric port that is no greater")
        if port is None:
            spans.append((protocol, 1, LAST))
        elif isinstance(port, str) and re.search("[a-zA-Z]", port):
            named.append((protocol, port))
        else:
            spans.append((protocol, shapes.port_number(port, "a port that is not a name"), end or port))
    return Rule(peers, Ports.of(spans) if spans or named else ALL, tuple(named))


def _peer(value: Any) -> Peer | Block:
    peer = shapes.mapping(value, "a peer", ("podSelector", "namespaceSelector", "ipBlock"))
    pods, namespaces, block = peer.get("podSelector"), peer.get("namespaceSelector"), peer.get("ipBlock")
    if (block is None) == (pods is None and namespaces is None):
        raise InputError("a peer needs either an ipBlock, or a podSelector, a namespaceSelector or both")
    if block is not None:
        shapes.mapping(block, "ipBlock", ("cidr", "except"))
        return parse_block(block)
    return Peer(
        parse_selector(pods, "podSelector"),
        None if namespaces is None else parse_selector(namespaces, "namespaceSelector"),
    )


def parse_block(block: Object) -> Block:
    return Block(_cidr(block.get("cidr")), tuple(map(_cidr, shapes.sequence(block.get("except"), "except"))))


def _cidr(value: Any) -> IPv4Network | IPv6Network:
    try:
        return ip_network(value if isinstance(value, str) and "/" in value else "", strict=False)
    except ValueError as error:
        raise InputError(f"{value!r} is not a CIDR, such as 10.0.0.0/8") from error
