"""Which ports are open from one endpoint to another. Both ends must agree, and at each end policies only add."""

from dataclasses import dataclass, replace
from typing import Literal

from kubectl_secure.objects.selectors import NAME_LABEL, Index, Labels
from kubectl_secure.reach.endpoints import Endpoint
from kubectl_secure.reach.foreign import Effect, ForeignRule, Peers
from kubectl_secure.reach.inventory import Inventory
from kubectl_secure.reach.policies import EGRESS, INGRESS, Block, Peer, Policy, Rule
from kubectl_secure.reach.ports import ALL, NONE, Ports

Verdict = Literal["allowed", "blocked", "unknown"]
_MOST_NAMED = 3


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
    # A sentence for each foreign policy that may change what this end says.
    unevaluated: tuple[str, ...] = ()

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
        self._foreign_indexes: dict[tuple[str, str], Index[tuple[Peer, ForeignRule]]] = {}
        self._foreign_selected: dict[tuple[Endpoint, str], list[ForeignRule]] = {}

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
        side = self._by_network_policies(way, pod, other, asked)
        return self.with_foreign_policies(side, way, pod, other, asked)

    def _by_network_policies(self, way: str, pod: Endpoint, other: Endpoint, asked: Ports) -> Side:
        isolating = self.isolating(pod, way)
        if isolating is None:
            return Side(NONE, asked, doubt=f"you may not list the NetworkPolicies of {pod.namespace}")
        if not isolating:
            return Side(asked, asked)
        if way == INGRESS and not other.namespace and _share_a_node(pod, other):
            return Side(asked, asked, isolating)
        allowing: dict[Policy, None] = {}
        # For each thing that is not known, the ports that it could open.
        doubts: dict[str, Ports] = {}
        if reason := _host_doubt(pod, other):
            doubts[reason] = asked
        spans: list[tuple[str, int, int]] = []
        for policy in isolating:
            for rule in policy.rules[way]:
                answers = [self._admits(peer, policy, other) for peer in rule.peers] or [True]
                if not any(answers) or not (ports := ports_on(rule, other if way == EGRESS else pod) & asked):
                    continue
                if True in answers:
                    allowing[policy] = None
                    spans += ports.spans
                    continue
                for answer in answers:
                    if isinstance(answer, str):
                        doubts[answer] = doubts.get(answer, NONE) | ports
        sure = possible = Ports.of(spans)
        reasons = [reason for reason, ports in doubts.items() if ports - sure]
        for reason in reasons:
            possible |= doubts[reason]
        return Side(sure, possible, isolating, tuple(allowing), _joined(reasons))

    def _admits(self, peer: Peer | Block, policy: Policy, other: Endpoint) -> bool | str:
        """True, False, or a sentence that says why it is not known."""
        if isinstance(peer, Block):
            contains = _contains(peer, other)
            if contains is None:
                return f"the address of {other} is not known, and may be in the ipBlock {peer} of {policy}"
            if contains and (other.namespace or other.host_network) and self.inventory.runs_cilium():
                return f"{other} is in the ipBlock {peer} of {policy}, but by default Cilium matches no pod or node"
            return contains
        if other.host_network and other.namespace:
            # Some plugins put all such pods in a namespace of their choosing, so only the podSelector rules one out.
            return peer.pods.matches(other.labels) and _undefined_for(other)
        selected = self._selects(peer, policy.namespace, other)
        return self.inventory.why_no_labels(other.namespace) if selected is None else selected

    def with_foreign_policies(self, side: Side, way: str, pod: Endpoint, other: Endpoint, asked: Ports) -> Side:
        """Makes unknown each port that a foreign policy could close or open."""
        sure, possible = side.sure, side.possible
        sentences: dict[str, None] = {}
        for rule in self._foreign_rules(pod, way):
            closed = opened = NONE
            if Effect.DENY in rule.effect or (Effect.DENY_UNLESS_ISOLATED in rule.effect and not side.isolating):
                closed = rule.ports & side.sure
            if Effect.ALLOW in rule.effect:
                opened = (rule.ports & asked) - side.sure
            if (closed or opened) and self._may_concern(rule, other):
                sure -= closed
                possible |= opened
                sentences[rule.sentence] = None
        if not sentences:
            return side
        doubt = "; ".join(filter(None, [side.doubt, _joined(list(sentences))]))
        return replace(side, sure=sure, possible=possible, doubt=doubt, unevaluated=tuple(sentences))

    def _foreign_rules(self, pod: Endpoint, way: str) -> list[ForeignRule]:
        """Those that cannot be shown not to select the pod."""
        if (pod, way) in self._foreign_selected:
            return self._foreign_selected[pod, way]
        rules = []
        if pod.host_network:
            rules += [rule for rule in self.inventory.foreign_rules("") if rule.way == way and rule.on_nodes]
        for scope in ("", pod.namespace) if pod.namespace else ():
            for subject, rule in self._foreign_index(scope, way).matching(pod.labels):
                if self._selects(subject, pod.namespace, pod) is not False:
                    rules.append(rule)
        self._foreign_selected[pod, way] = rules
        return rules

    def _foreign_index(self, scope: str, way: str) -> Index[tuple[Peer, ForeignRule]]:
        if (scope, way) not in self._foreign_indexes:
            rules = [rule for rule in self.inventory.foreign_rules(scope) if rule.way == way]
            entries = ((subject.pods, (subject, rule)) for rule in rules for subject in rule.subjects)
            self._foreign_indexes[scope, way] = Index(entries)
        return self._foreign_indexes[scope, way]

    def _may_concern(self, rule: ForeignRule, other: Endpoint) -> bool:
        on_pod_network = bool(other.namespace) and not other.host_network
        if rule.outside_only and on_pod_network:
            return False
        for peer in rule.peers:
            if isinstance(peer, Peers):
                matches: bool | None = peer is Peers.ANYONE or not on_pod_network
            elif isinstance(peer, Block):
                # An outside end with no address stands for every outside address.
                matches = _contains(peer, other) if other.namespace or other.addresses else None
            else:
                matches = self._selects(peer, "", other)
            if matches is not False:
                return True
        return False

    def _selects(self, peer: Peer, home: str, other: Endpoint) -> bool | None:
        """`home` is the namespace meant by a peer with no namespaceSelector. None when unread labels decide."""
        if not other.namespace or not peer.pods.matches(other.labels):
            return False
        if peer.namespaces is None:
            return other.namespace == home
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


def _contains(block: Block, end: Endpoint) -> bool | None:
    """None for a pod whose address is not known and could be in the block."""
    if end.addresses or not end.namespace:
        return any(address in block for address in end.addresses)
    if not end.host_network and (block.cidr.is_link_local or block.cidr.is_loopback):
        return False
    return None


def _share_a_node(pod: Endpoint, other: Endpoint) -> bool:
    return any(address in pod.node_addresses for address in other.node_addresses)


def _host_doubt(pod: Endpoint, other: Endpoint) -> str:
    """Why the policies that isolate the pod may not be enforced at all for this traffic."""
    if pod.host_network:
        return _undefined_for(pod)
    if not other.host_network:
        return ""
    if pod.node_addresses and other.node_addresses and not _share_a_node(pod, other):
        return ""
    if other.namespace:
        return _undefined_for(other)
    return f"{other} may be the node of {pod}, and plugins differ on whether they filter that traffic"


def _undefined_for(pod: Endpoint) -> str:
    return f"{pod} has hostNetwork, for which Kubernetes leaves NetworkPolicy undefined"


def _joined(sentences: list[str]) -> str:
    more = [f"and {len(sentences) - _MOST_NAMED} more"] if len(sentences) > _MOST_NAMED else []
    return "; ".join(sentences[:_MOST_NAMED] + more)
