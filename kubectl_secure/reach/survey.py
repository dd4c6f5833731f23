"""Everything that a source may reach."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_secure.reach.endpoints import Endpoint
from kubectl_secure.reach.evaluation import Network, Side, Verdict
from kubectl_secure.reach.policies import EGRESS, Block
from kubectl_secure.reach.ports import ALL, NONE, Ports
from kubectl_secure.reach.question import Port

ANYWHERE = "any address outside the cluster"


class Reachable(NamedTuple):
    target: str
    verdict: Verdict
    # For an unknown verdict, those that may be open.
    ports: Ports
    doubt: str = ""
    unevaluated: tuple[str, ...] = ()


def survey(network: Network, sources: list[Endpoint], pods: list[Endpoint], port: Port | None) -> list[Reachable]:
    """Pods are listed by their owner, on one line for as long as they fare alike."""
    rows: dict[Reachable, None] = {}
    for source in sources:
        for pod in pods:
            if (str(pod) == str(source) and pod.name.startswith("pod/")) or not (asked := _asked(pod, port)):
                continue
            egress = network.side(EGRESS, source, pod, asked)
            if egress.possible and (path := network.path(source, pod, asked)).verdict != "blocked":
                name = f"{pod.namespace}/{pod.owners[-1]}" if pod.owners else str(pod)
                rows |= dict.fromkeys(_rows(name, egress, path.ingress))
    beyond = (row for source in sources for row in _beyond(network, source, _asked(Endpoint(ANYWHERE), port)))
    return [*sorted(rows, key=lambda row: row.target), *dict.fromkeys(beyond)]


def _rows(target: str, *sides: Side) -> Iterator[Reachable]:
    """One for the ports that are open, and one for those that may be."""
    sure = possible = ALL
    for side in sides:
        sure &= side.sure
        possible &= side.possible
    if sure:
        yield Reachable(target, "allowed", sure)
    if possible != sure:
        doubt = "; ".join(dict.fromkeys(side.doubt for side in sides if side.doubt))
        unevaluated = tuple(sentence for side in sides for sentence in side.unevaluated)
        yield Reachable(target, "unknown", possible - sure, doubt, unevaluated)


def _asked(pod: Endpoint, port: Port | None) -> Ports:
    if port is None:
        return ALL
    number = port.port if isinstance(port.port, int) else pod.ports.get((port.protocol, port.port))
    return Ports.one(port.protocol, number) if number else NONE


def _beyond(network: Network, source: Endpoint, asked: Ports) -> Iterator[Reachable]:
    if not source.namespace:
        return
    anywhere = Endpoint(ANYWHERE)
    side = network.side(EGRESS, source, anywhere, asked)
    yield from _rows(ANYWHERE, side)
    blocks: dict[Block, Ports] = defaultdict(Ports)
    for rule in (rule for policy in side.isolating for rule in policy.rules[EGRESS]):
        for peer in rule.peers:
            if isinstance(peer, Block):
                blocks[peer] |= rule.numbered & asked
    for block, ports in blocks.items():
        allowed = Side(ports, ports, side.isolating)
        yield from _rows(str(block), network.with_foreign_policies(allowed, EGRESS, source, anywhere, ports))
