"""Everything that a source may reach."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_secure.policy.network.endpoints import Endpoint
from kubectl_secure.policy.network.evaluation import Network, Verdict
from kubectl_secure.policy.network.policies import EGRESS, Block
from kubectl_secure.policy.network.ports import ALL, NONE, Ports
from kubectl_secure.policy.network.question import Port

ANYWHERE = "any address outside the cluster"


class Reachable(NamedTuple):
    target: str
    verdict: Verdict
    # For an unknown verdict, those that may be open.
    ports: Ports
    doubt: str = ""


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
                doubt = "" if path.open else egress.doubt or path.ingress.doubt
                rows[Reachable(name, path.verdict, path.open or egress.possible & path.ingress.possible, doubt)] = None
    beyond = (row for source in sources for row in _beyond(network, source, _asked(Endpoint(ANYWHERE), port)))
    return [*sorted(rows, key=lambda row: row.target), *dict.fromkeys(beyond)]


def _asked(pod: Endpoint, port: Port | None) -> Ports:
    if port is None:
        return ALL
    number = port.port if isinstance(port.port, int) else pod.ports.get((port.protocol, port.port))
    return Ports.one(port.protocol, number) if number else NONE


def _beyond(network: Network, source: Endpoint, asked: Ports) -> Iterator[Reachable]:
    if not source.namespace:
        return
    side = network.side(EGRESS, source, Endpoint(ANYWHERE), asked)
    if side.possible:
        yield Reachable(ANYWHERE, side.verdict, side.sure or side.possible, side.doubt)
    blocks: dict[Block, Ports] = defaultdict(Ports)
    for rule in (rule for policy in side.isolating for rule in policy.rules[EGRESS]):
        for peer in rule.peers:
            if isinstance(peer, Block):
                blocks[peer] |= rule.numbered & asked
    yield from (Reachable(str(block), "allowed", ports) for block, ports in blocks.items() if ports)
