"""Which ports are open from one endpoint to another.

The source's egress and the target's ingress must both allow a port. At each end, NetworkPolicies only add ports.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from kubectl_secure.objects.selectors import NAMESPACE_NAME_LABEL, Labels, Selector, SelectorIndex
from kubectl_secure.reach.custom_policies.rules import CustomPeer, CustomRule, Effect, Wildcard
from kubectl_secure.reach.endpoints import Endpoint
from kubectl_secure.reach.inventory import Inventory
from kubectl_secure.reach.policies import EGRESS, INGRESS, Direction, IPBlock, NetworkPolicy, PodPeer
from kubectl_secure.reach.ports import ALL_PORTS, NO_PORTS, PortRange, PortSet

Verdict = Literal["allowed", "blocked", "unknown"]
_MAX_REASONS_SHOWN = 3


def _verdict(allowed: PortSet, possible: PortSet) -> Verdict:
    if allowed:
        return "allowed"
    return "unknown" if possible else "blocked"


@dataclass(frozen=True, slots=True)
class Decision:
    """What the policies at one end of a connection say of the ports that were asked about."""

    allowed: PortSet
    # The allowed ports, and those that depend on something unknown.
    possible: PortSet
    isolated_by: tuple[NetworkPolicy, ...] = ()
    allowed_by: tuple[NetworkPolicy, ...] = ()
    unknown_reason: str = ""
    # A message for each custom policy that may change this decision.
    not_evaluated: tuple[str, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return _verdict(self.allowed, self.possible)


class Traffic(NamedTuple):
    """A connection as one of its ends sees it. `pod` is the end whose policies decide."""

    direction: Direction
    pod: Endpoint
    peer: Endpoint
    ports: PortSet


@dataclass(frozen=True, slots=True)
class Connection:
    source: Endpoint
    target: Endpoint
    # The ports that were asked about.
    ports: PortSet
    egress: Decision
    ingress: Decision

    @property
    def allowed(self) -> PortSet:
        return self.egress.allowed & self.ingress.allowed

    @property
    def possible(self) -> PortSet:
        return self.egress.possible & self.ingress.possible

    @property
    def verdict(self) -> Verdict:
        return _verdict(self.allowed, self.possible)


class SelectingPolicies(NamedTuple):
    """The policies that isolate a pod in one direction."""

    certain: tuple[NetworkPolicy, ...] = ()
    # Whether these select the pod depends on the value of a generated label.
    uncertain: tuple[NetworkPolicy, ...] = ()


class _PeerMatch(NamedTuple):
    """Whether a rule's peer matches an endpoint. With an `unknown_reason`, it may."""

    matches: bool = False
    unknown_reason: str = ""


_MATCH = _PeerMatch(True)
_NO_MATCH = _PeerMatch(False)


class Evaluator:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        # By namespace.
        self._policy_indexes: dict[str, SelectorIndex[NetworkPolicy] | None] = {}
        self._custom_indexes: dict[tuple[str, Direction], SelectorIndex[tuple[PodPeer, CustomRule]]] = {}
        # By pod.
        self._selecting_policies: dict[tuple[Endpoint, Direction], SelectingPolicies | None] = {}
        self._selecting_custom_rules: dict[tuple[Endpoint, Direction], list[CustomRule]] = {}

    def connection(self, source: Endpoint, target: Endpoint, ports: PortSet = ALL_PORTS) -> Connection:
        egress = self.decide(Traffic(EGRESS, source, target, ports))
        ingress = self.decide(Traffic(INGRESS, target, source, ports))
        return Connection(source, target, ports, egress, ingress)

    def decide(self, traffic: Traffic) -> Decision:
        selecting = self.selecting_policies(traffic.pod, traffic.direction)
        if selecting is None:
            reason = f"you may not list the NetworkPolicies of {traffic.pod.namespace}"
            decision = Decision(NO_PORTS, traffic.ports, unknown_reason=reason)
        else:
            decision = self._apply_policies(selecting.certain, traffic)
            if selecting.uncertain:
                decision = self._apply_uncertain_policies(decision, selecting.uncertain, traffic)
        return self.apply_custom_policies(decision, traffic)

    def namespace_labels(self, namespace: str) -> Labels | None:
        labels = self.inventory.namespace_labels(namespace)
        if labels is None:
            return None
        return {**labels, NAMESPACE_NAME_LABEL: namespace}

    def selecting_policies(self, pod: Endpoint, direction: Direction) -> SelectingPolicies | None:
        """None when the policies of its namespace cannot be read."""
        key = (pod, direction)
        if key not in self._selecting_policies:
            self._selecting_policies[key] = self._find_selecting_policies(pod, direction)
        return self._selecting_policies[key]

    def _find_selecting_policies(self, pod: Endpoint, direction: Direction) -> SelectingPolicies | None:
        if not pod.is_pod:
            return SelectingPolicies()
        index = self._policy_index(pod.namespace)
        if index is None:
            return None
        certain = []
        uncertain = []
        for policy in index.possible_matches(pod.labels, pod.generated_labels):
            if direction not in policy.rules:
                continue
            if pod.generated_labels and pod.is_selected_by(policy.pod_selector) is None:
                uncertain.append(policy)
            else:
                certain.append(policy)
        return SelectingPolicies(tuple(certain), tuple(uncertain))

    def _policy_index(self, namespace: str) -> SelectorIndex[NetworkPolicy] | None:
        if namespace not in self._policy_indexes:
            policies = self.inventory.policies(namespace)
            index = None
            if policies is not None:
                index = SelectorIndex((policy.pod_selector, policy) for policy in policies)
            self._policy_indexes[namespace] = index
        return self._policy_indexes[namespace]

    def _apply_policies(self, policies: tuple[NetworkPolicy, ...], traffic: Traffic) -> Decision:
        """The decision for a pod that exactly these policies select."""
        direction, pod, peer, asked = traffic
        is_from_own_node = direction == INGRESS and not peer.is_pod and pod.shares_node_with(peer)
        if not policies or is_from_own_node:
            return Decision(asked, asked, policies)

        destination = peer if direction == EGRESS else pod
        allowed_ranges: list[PortRange] = []
        allowed_by: dict[NetworkPolicy, None] = {}
        # For each thing that is not known, the ports that it could open.
        unknowns: dict[str, PortSet] = {}
        host_reason = _why_enforcement_is_unknown(pod, peer)
        if host_reason:
            unknowns[host_reason] = asked
        for policy in policies:
            for rule in policy.rules[direction]:
                results = [self._match_peer(each, policy, peer) for each in rule.peers]
                matches = not rule.peers or _MATCH in results
                reasons = [result.unknown_reason for result in results if result.unknown_reason]
                if not matches and not reasons:
                    continue
                ports = rule.ports_on(destination.named_ports) & asked
                if not ports:
                    continue
                if matches:
                    allowed_ranges += ports.ranges
                    allowed_by[policy] = None
                else:
                    for reason in reasons:
                        unknowns[reason] = unknowns.get(reason, NO_PORTS) | ports

        allowed = PortSet.of(allowed_ranges)
        possible = allowed
        deciding_reasons = []
        for reason, ports in unknowns.items():
            if ports - allowed:
                deciding_reasons.append(reason)
                possible |= ports
        return Decision(allowed, possible, policies, tuple(allowed_by), _summarise(deciding_reasons))

    def _apply_uncertain_policies(
        self, decision: Decision, policies: tuple[NetworkPolicy, ...], traffic: Traffic
    ) -> Decision:
        """Makes unknown each port that depends on whether one of these policies selects the pod."""
        allowed = decision.allowed
        possible = decision.possible
        reasons = []
        for policy in policies:
            if_selected = self._apply_policies((policy,), traffic)
            if decision.isolated_by:
                # Beside other policies, it can only open ports.
                changed = if_selected.possible - decision.possible
                possible |= changed
            else:
                # As the only policy, it closes all that it does not allow.
                changed = decision.allowed - if_selected.allowed
                allowed -= changed
            if changed:
                reasons.append(traffic.pod.why_selection_is_unknown(policy.pod_selector, policy))
        return _with_unknowns(decision, allowed, possible, reasons)

    def _match_peer(self, rule_peer: PodPeer | IPBlock, policy: NetworkPolicy, endpoint: Endpoint) -> _PeerMatch:
        if isinstance(rule_peer, IPBlock):
            return self._match_ip_block(rule_peer, policy, endpoint)
        if not endpoint.is_pod:
            return _NO_MATCH
        pod_matches = endpoint.is_selected_by(rule_peer.pods)
        if pod_matches is False:
            return _NO_MATCH
        if endpoint.host_network:
            # Some plugins put all such pods in a namespace of their choosing, so only the podSelector rules one out.
            return _PeerMatch(unknown_reason=_host_network_reason(endpoint))
        namespace_matches = self._selects_namespace(rule_peer.namespaces, policy.namespace, endpoint.namespace)
        if namespace_matches is False:
            return _NO_MATCH
        if namespace_matches is None:
            return _PeerMatch(unknown_reason=self.inventory.why_labels_are_unknown(endpoint.namespace))
        if pod_matches is None:
            return _PeerMatch(unknown_reason=endpoint.why_selection_is_unknown(rule_peer.pods, policy))
        return _MATCH

    def _match_ip_block(self, block: IPBlock, policy: NetworkPolicy, endpoint: Endpoint) -> _PeerMatch:
        contains = _block_contains(block, endpoint)
        if contains is None:
            reason = f"the address of {endpoint} is not known, and may be in the ipBlock {block} of {policy}"
            return _PeerMatch(unknown_reason=reason)
        is_in_cluster = endpoint.is_pod or endpoint.host_network
        if contains and is_in_cluster and self.inventory.runs_cilium():
            reason = f"{endpoint} is in the ipBlock {block} of {policy}, but by default Cilium matches no pod or node"
            return _PeerMatch(unknown_reason=reason)
        return _PeerMatch(contains)

    def _selects_namespace(self, selector: Selector | None, policy_namespace: str, namespace: str) -> bool | None:
        """None when labels that cannot be read decide."""
        if selector is None:
            return namespace == policy_namespace
        # The server sets the name label on every namespace, so it is known without reading one.
        by_name = [each for each in selector.requirements if each.key == NAMESPACE_NAME_LABEL]
        if not all(each.matches({NAMESPACE_NAME_LABEL: namespace}) for each in by_name):
            return False
        if len(by_name) == len(selector.requirements):
            return True
        labels = self.namespace_labels(namespace)
        if labels is None:
            return None
        return selector.matches(labels)

    def apply_custom_policies(self, decision: Decision, traffic: Traffic) -> Decision:
        """Makes unknown each port that a custom policy could close or open."""
        allowed = decision.allowed
        possible = decision.possible
        messages: dict[str, None] = {}
        for rule in self._custom_rules(traffic.pod, traffic.direction):
            may_deny = Effect.DENY in rule.effect
            if Effect.DENY_UNLESS_ISOLATED in rule.effect and not decision.isolated_by:
                may_deny = True
            closed = rule.ports & decision.allowed if may_deny else NO_PORTS
            opened = NO_PORTS
            if Effect.ALLOW in rule.effect:
                opened = (rule.ports & traffic.ports) - decision.allowed
            if (closed or opened) and self._rule_may_match(rule, traffic.peer):
                allowed -= closed
                possible |= opened
                messages[rule.message] = None
        if not messages:
            return decision
        decision = _with_unknowns(decision, allowed, possible, list(messages))
        return replace(decision, not_evaluated=tuple(messages))

    def _custom_rules(self, pod: Endpoint, direction: Direction) -> list[CustomRule]:
        """Those that may select the pod."""
        key = (pod, direction)
        if key in self._selecting_custom_rules:
            return self._selecting_custom_rules[key]
        rules = []
        if pod.host_network:
            cluster_rules = self.inventory.custom_rules("")
            rules += [rule for rule in cluster_rules if rule.direction == direction and rule.selects_nodes]
        if pod.is_pod:
            for scope in ("", pod.namespace):
                index = self._custom_index(scope, direction)
                for subject, rule in index.possible_matches(pod.labels, pod.generated_labels):
                    if self._selects_namespace(subject.namespaces, pod.namespace, pod.namespace) is not False:
                        rules.append(rule)
        self._selecting_custom_rules[key] = rules
        return rules

    def _custom_index(self, scope: str, direction: Direction) -> SelectorIndex[tuple[PodPeer, CustomRule]]:
        key = (scope, direction)
        if key not in self._custom_indexes:
            entries = []
            for rule in self.inventory.custom_rules(scope):
                if rule.direction == direction:
                    entries += [(subject.pods, (subject, rule)) for subject in rule.subjects]
            self._custom_indexes[key] = SelectorIndex(entries)
        return self._custom_indexes[key]

    def _rule_may_match(self, rule: CustomRule, endpoint: Endpoint) -> bool:
        if rule.outside_only and _is_on_pod_network(endpoint):
            return False
        return any(self._peer_may_match(peer, endpoint) for peer in rule.peers)

    def _peer_may_match(self, peer: CustomPeer, endpoint: Endpoint) -> bool:
        if isinstance(peer, Wildcard):
            return peer is Wildcard.ANY_PEER or not _is_on_pod_network(endpoint)
        if isinstance(peer, IPBlock):
            stands_for_every_address = not endpoint.is_pod and not endpoint.addresses
            return stands_for_every_address or _block_contains(peer, endpoint) is not False
        if not endpoint.is_pod or endpoint.is_selected_by(peer.pods) is False:
            return False
        return self._selects_namespace(peer.namespaces, "", endpoint.namespace) is not False


def _is_on_pod_network(endpoint: Endpoint) -> bool:
    return endpoint.is_pod and not endpoint.host_network


def _block_contains(block: IPBlock, endpoint: Endpoint) -> bool | None:
    """None for a pod whose address is not known and could be in the block."""
    if endpoint.addresses or not endpoint.is_pod:
        return any(address in block for address in endpoint.addresses)
    if not endpoint.host_network and (block.cidr.is_link_local or block.cidr.is_loopback):
        return False
    return None


def _why_enforcement_is_unknown(pod: Endpoint, peer: Endpoint) -> str:
    """Why the policies that isolate the pod may not be enforced at all for this traffic. Empty if they are."""
    if pod.host_network:
        return _host_network_reason(pod)
    if not peer.host_network:
        return ""
    if pod.node_addresses and peer.node_addresses and not pod.shares_node_with(peer):
        return ""
    if peer.is_pod:
        return _host_network_reason(peer)
    return f"{peer} may be the node of {pod}, and plugins differ on whether they filter that traffic"


def _host_network_reason(pod: Endpoint) -> str:
    return f"{pod} has hostNetwork, for which Kubernetes leaves NetworkPolicy undefined"


def _with_unknowns(decision: Decision, allowed: PortSet, possible: PortSet, reasons: list[str]) -> Decision:
    unknown_reason = "; ".join(filter(None, [decision.unknown_reason, _summarise(reasons)]))
    return replace(decision, allowed=allowed, possible=possible, unknown_reason=unknown_reason)


def _summarise(reasons: list[str]) -> str:
    shown = reasons[:_MAX_REASONS_SHOWN]
    if len(reasons) > len(shown):
        shown.append(f"and {len(reasons) - len(shown)} more")
    return "; ".join(shown)
