"""Which ports are open from one endpoint to another. Both ends must agree, and at each end policies only add."""

from dataclasses import dataclass
from typing import Literal

from kubectl_secure.policy.network.endpoints import Endpoint
from kubectl_secure.policy.network.inventory import Inventory
from kubectl_secure.policy.network.policies import EGRESS, INGRESS, Block, Peer, Policy, Rule
from kubectl_secure.policy.network.ports import ALL, NONE, Ports
from kubectl_secure.policy.network.selectors import NAME_LABEL, Index, Labels

Verdict = Literal["allowed", "blocked", "unknown"]


def _verdict(sure: Ports, possible: Ports) -> Verdict:
    return "allowed" if sure else "unknown" if possible else "blocked"


@dataclass(frozen=True, slots=True)
class Side:
    """What one end says of the ports asked about. `possible` adds those that hang on something unknown."""

    sure: Ports
    possible: Ports
    isolating: tuple[Policy, ...] = ()
    allowing: tuple[Policy, ...] = ()
    doubt: str = ""

    @property
    def verdict(self) -> Verdict:
        return _verdict(self.sure, self.possible)


@dataclass(frozen=True, slots=True)
class Path:
    source: Endpoint
    target: Endpoint
    asked: Ports
    egress: Side
    ingress: Side

    @property
    def open(self) -> Ports:
        return self.egress.sure & self.ingress.sure

    @property
    def verdict(self) -> Verdict:
        return _verdict(self.open, self.egress.possible & self.ingress.possible)

    @property
    def sides(self) -> tuple[tuple[str, Side, Endpoint, Endpoint], ...]:
        """Each direction, with the end whose policies decide it, and then the other."""
        return (EGRESS, self.egress, self.source, self.target), (INGRESS, self.ingress, self.target, self.source)


def ports_on(rule: Rule, target: Endpoint) -> Ports:
    named = [(key[0], target.ports[key], target.ports[key]) for key in rule.named if key in target.ports]
    return rule.numbered | Ports.of(named) if named else rule.numbered


class Network:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self._indexes: dict[str, Index[Policy] | None] = {}
        self._selected: dict[tuple[Endpoint, str], tuple[Policy, ...]] = {}

    def path(self, source: Endpoint, target: Endpoint, asked: Ports = ALL) -> Path:
        egress, ingress = self.side(EGRESS, source, target, asked), self.side(INGRESS, target, source, asked)
        return Path(source, target, asked, egress, ingress)

    def isolating(self, pod: Endpoint, way: str) -> tuple[Policy, ...] | None:
        if pod.namespace not in self._indexes:
            policies = self.inventory.policies(pod.namespace) if pod.namespace else []
            self._indexes[pod.namespace] = None if policies is None else Index((p.selector, p) for p in policies)
        if (index := self._indexes[pod.namespace]) is None:
            return None
        if (pod, way) not in self._selected:
            self._selected[pod, way] = tuple(policy for policy in index.matching(pod.labels) if way in policy.rules)
        return self._selected[pod, way]

    def side(self, way: str, pod: Endpoint, other: Endpoint, asked: Ports) -> Side:
        isolating = self.isolating(pod, way)
        if isolating is None:
            return Side(NONE, asked, doubt=f"you may not list the NetworkPolicies of {pod.namespace}")
        if not isolating:
            return Side(asked, asked)
        sure: list[tuple[str, int, int]] = []
        doubtful: list[tuple[str, int, int]] = []
        allowing: dict[Policy, None] = {}
        for policy in isolating:
            for rule in policy.rules[way]:
                answers = {self.admits(peer, policy, other) for peer in rule.peers} or {True}
                if answers == {False} or not (ports := ports_on(rule, other if way == EGRESS else pod) & asked):
                    continue
                if True in answers:
                    allowing[policy] = None
                (sure if True in answers else doubtful).extend(ports.spans)
        certain, possible = Ports.of(sure), Ports.of(sure + doubtful)
        doubt = f"you may not read the labels of namespace {other.namespace}" if certain != possible else ""
        return Side(certain, possible, isolating, tuple(allowing), doubt)

    def admits(self, peer: Peer | Block, policy: Policy, other: Endpoint) -> bool | None:
        if isinstance(peer, Block):
            return any(address in peer for address in other.addresses)
        if not other.namespace or not peer.pods.matches(other.labels):
            return False
        if peer.namespaces is None:
            return other.namespace == policy.namespace
        # The server sets this label on every namespace, so it is known without reading one.
        if not all(
            term.holds({NAME_LABEL: other.namespace}) for term in peer.namespaces.terms if term.key == NAME_LABEL
        ):
            return False
        if all(term.key == NAME_LABEL for term in peer.namespaces.terms):
            return True
        labels = self.namespace_labels(other.namespace)
        return None if labels is None else peer.namespaces.matches(labels)

    def namespace_labels(self, namespace: str) -> Labels | None:
        labels = self.inventory.namespace_labels(namespace)
        return None if labels is None else {**labels, NAME_LABEL: namespace}
