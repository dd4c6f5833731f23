"""The two questions of `reach`: whether a source reaches one target, and what it may reach at all."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kubectl_secure.errors import Refused, Unavailable
from kubectl_secure.objects.fields import Object
from kubectl_secure.reach.endpoints import Endpoint, Service, pod_endpoint
from kubectl_secure.reach.evaluation import Connection, Decision, Evaluator, Traffic, Verdict
from kubectl_secure.reach.inventory import Inventory, Resolver, UnresolvedEndpoint, pod_destinations
from kubectl_secure.reach.policies import EGRESS, INGRESS, IPBlock, NetworkPolicy
from kubectl_secure.reach.ports import ALL_PORTS, Port, PortSet
from kubectl_secure.reach.suggestions import suggest_changes

_EXIT_CODES: dict[Verdict, int] = {"allowed": 0, "blocked": Refused.exit_code, "unknown": Unavailable.exit_code}
_ANY_OUTSIDE_ADDRESS = "any address outside the cluster"


@dataclass(frozen=True)
class Query:
    # A TYPE/NAME or an address, or else the pod that `shell` would make.
    source: str | Object
    namespace: str
    # Without it, a target is in `namespace`, and a listing covers every namespace.
    target_namespace: str | None = None
    # Without it, any port.
    port: Port | None = None

    @property
    def source_name(self) -> str:
        return self.source if isinstance(self.source, str) else "the pod of shell"


@dataclass(frozen=True)
class ConnectionGroup:
    """Connections with the same ports and the same decisions at both ends."""

    connections: list[Connection]
    # What would open them, if they are blocked.
    suggestions: list[str]


@dataclass
class TargetResult:
    source: str
    target: str
    # One for each pair of a source's and a target's pod.
    connections: list[Connection] = field(default_factory=list)
    groups: list[ConnectionGroup] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why the verdict is unknown whatever the connections say.
    unknown_reason: str = ""

    @property
    def verdict(self) -> Verdict:
        return "unknown" if self.unknown_reason else _overall_verdict(self.connections)

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.verdict]


class Reachable(NamedTuple):
    target: str
    verdict: Verdict
    # For an unknown verdict, those that may be open.
    ports: PortSet
    unknown_reason: str = ""
    not_evaluated: tuple[str, ...] = ()


@dataclass
class ListingResult:
    source: str
    reachable: list[Reachable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Why the list may be incomplete or wrong.
    unknown_reason: str = ""

    @property
    def exit_code(self) -> int:
        if self.unknown_reason or any(row.verdict == "unknown" for row in self.reachable):
            return Unavailable.exit_code
        return 0


def check_target(inventory: Inventory, query: Query, target: str) -> TargetResult:
    resolver = Resolver(inventory)
    evaluator = Evaluator(inventory)
    result = TargetResult(query.source_name, target, notes=resolver.notes)
    try:
        result.connections = _connections(resolver, evaluator, query, target)
    except UnresolvedEndpoint as error:
        result.unknown_reason = str(error)
        return result
    result.unknown_reason = resolver.unknown_reason or _why_backends_decide(resolver, result.connections)
    result.groups = _group_connections(evaluator, result.connections)
    return result


def _resolve_sources(resolver: Resolver, query: Query) -> list[Endpoint]:
    if not isinstance(query.source, str):
        shell = pod_endpoint(query.source, query.namespace)
        shell.name = "(shell)"
        return [shell]
    found = resolver.resolve(query.source, query.namespace)
    return resolver.backends(found) if isinstance(found, Service) else found


def _connections(resolver: Resolver, evaluator: Evaluator, query: Query, target: str) -> list[Connection]:
    sources = _resolve_sources(resolver, query)
    found = resolver.resolve(target, query.target_namespace or query.namespace)
    if isinstance(found, Service):
        # Policies apply even to a pod that reaches itself, when it does so through a Service.
        destinations = resolver.service_destinations(found, query.port)
    else:
        destinations = pod_destinations(found, query.port)
        if len(sources) == len(found) == 1 and sources[0].is_same_pod(found[0]):
            resolver.notes.append("no policy can block a pod's access to itself")
            ports = destinations[0].ports
            return [Connection(sources[0], found[0], ports, Decision(ports, ports), Decision(ports, ports))]
    connections = []
    for source in sources:
        connections += [evaluator.connection(source, each.endpoint, each.ports) for each in destinations]
    return connections


def _overall_verdict(connections: list[Connection]) -> Verdict:
    """A connection that fails for some of the pods cannot be relied on."""
    verdicts = {connection.verdict for connection in connections}
    if "blocked" in verdicts:
        return "blocked"
    return "allowed" if verdicts == {"allowed"} else "unknown"


def _why_backends_decide(resolver: Resolver, connections: list[Connection]) -> str:
    """Empty unless the verdict depends on whether a Service selects a template's pods."""
    uncertain = resolver.uncertain_backends
    if not uncertain:
        return ""
    certain = [each for each in connections if each.source not in uncertain and each.target not in uncertain]
    if _overall_verdict(certain) == _overall_verdict(connections):
        return ""
    return next(iter(uncertain.values()))


def _group_connections(evaluator: Evaluator, connections: list[Connection]) -> list[ConnectionGroup]:
    alike: dict[tuple[PortSet, Decision, Decision], list[Connection]] = defaultdict(list)
    for connection in connections:
        alike[connection.ports, connection.egress, connection.ingress].append(connection)
    return [ConnectionGroup(group, suggest_changes(evaluator, group[0])) for group in alike.values()]


def list_reachable(inventory: Inventory, query: Query) -> ListingResult:
    resolver = Resolver(inventory)
    evaluator = Evaluator(inventory)
    result = ListingResult(query.source_name, notes=resolver.notes)
    try:
        sources = _resolve_sources(resolver, query)
    except UnresolvedEndpoint as error:
        result.unknown_reason = str(error)
        return result
    result.unknown_reason = resolver.unknown_reason or next(iter(resolver.uncertain_backends.values()), "")

    pods = inventory.pods(query.target_namespace or None)
    if pods is None:
        scope = query.target_namespace or "every namespace"
        result.unknown_reason = f"you may not list the pods of {scope}, so the list is incomplete"
        if not query.target_namespace:
            pods = inventory.pods(query.namespace)

    inside: list[Reachable] = []
    outside: list[Reachable] = []
    for source in sources:
        inside += _reachable_pods(evaluator, source, pods or [], query.port)
        outside += _reachable_addresses(evaluator, source, query.port)
    # The pods of one owner give equal rows if the policies treat them alike, and are then listed once.
    result.reachable = sorted(dict.fromkeys(inside), key=lambda row: row.target)
    result.reachable += dict.fromkeys(outside)
    return result


def _reachable_pods(
    evaluator: Evaluator, source: Endpoint, pods: list[Endpoint], port: Port | None
) -> Iterator[Reachable]:
    for pod in pods:
        ports = port.resolve(pod.named_ports) if port else ALL_PORTS
        if not ports or pod.is_same_pod(source):
            continue
        egress = evaluator.decide(Traffic(EGRESS, source, pod, ports))
        # Ingress is decided only when it matters, since that may read another namespace's policies.
        if egress.possible:
            ingress = evaluator.decide(Traffic(INGRESS, pod, source, ports))
            name = f"{pod.namespace}/{pod.owners[-1]}" if pod.owners else str(pod)
            yield from _rows(name, [egress, ingress])


def _reachable_addresses(evaluator: Evaluator, source: Endpoint, port: Port | None) -> Iterator[Reachable]:
    """Rows for outside addresses in general, and then for each ipBlock of the source's egress rules."""
    if not source.is_pod:
        return
    anywhere = Endpoint(_ANY_OUTSIDE_ADDRESS)
    asked = port.resolve(anywhere.named_ports) if port else ALL_PORTS
    general = evaluator.decide(Traffic(EGRESS, source, anywhere, asked))
    yield from _rows(_ANY_OUTSIDE_ADDRESS, [general])

    selecting = evaluator.selecting_policies(source, EGRESS)
    if selecting is None:
        return
    certain_blocks = _ports_by_ip_block(selecting.certain, asked)
    for block, ports in certain_blocks.items():
        decision = Decision(ports, ports, selecting.certain)
        decision = evaluator.apply_custom_policies(decision, Traffic(EGRESS, source, anywhere, ports))
        yield from _rows(str(block), [decision])
    for policy in selecting.uncertain:
        reason = source.why_selection_is_unknown(policy.pod_selector, policy)
        for block, ports in _ports_by_ip_block([policy], asked).items():
            added = ports - certain_blocks[block] - general.allowed
            if added:
                yield Reachable(str(block), "unknown", added, reason)


def _ports_by_ip_block(policies: Iterable[NetworkPolicy], asked: PortSet) -> defaultdict[IPBlock, PortSet]:
    ports: defaultdict[IPBlock, PortSet] = defaultdict(PortSet)
    for policy in policies:
        for rule in policy.rules[EGRESS]:
            for peer in rule.peers:
                if isinstance(peer, IPBlock):
                    ports[peer] |= rule.numbered_ports & asked
    return ports


def _rows(target: str, decisions: list[Decision]) -> Iterator[Reachable]:
    """One for the ports that are open, and one for those that may be."""
    allowed = ALL_PORTS
    possible = ALL_PORTS
    for decision in decisions:
        allowed &= decision.allowed
        possible &= decision.possible
    if allowed:
        yield Reachable(target, "allowed", allowed)
    if possible != allowed:
        reasons = dict.fromkeys(decision.unknown_reason for decision in decisions if decision.unknown_reason)
        not_evaluated = tuple(message for decision in decisions for message in decision.not_evaluated)
        yield Reachable(target, "unknown", possible - allowed, "; ".join(reasons), not_evaluated)
