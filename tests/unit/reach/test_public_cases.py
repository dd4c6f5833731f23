"""Every pair of every case of netpol-analyzer, whose verdicts are a second opinion on ours."""

import ipaddress
import itertools
import json

import pytest

from kubectl_secure.manifests.files import read_manifests
from kubectl_secure.objects.kinds import WORKLOAD_KINDS
from kubectl_secure.reach.endpoints import outside_endpoint
from kubectl_secure.reach.evaluation import Evaluator
from kubectl_secure.reach.files import FileInventory
from kubectl_secure.reach.ports import ALL_PORTS, NO_PORTS, PortRange, PortSet
from tests.harness.shared_data import SHARED, shared

CASES = sorted(path.parent.name for path in SHARED.glob("data/network-policy/*/expected.json")) or ["absent"]
# The analyser judges a hostNetwork pod as any other, and puts a pod with no address outside every ipBlock.
PARTLY_UNKNOWN = {
    "multiple_topology_resources_2": "has hostNetwork",
    **{f"semanticDiff-same-topologies-{name}": "has hostNetwork" for name in ("new1", "new1a", "new3", "old1", "old3")},
    **{f"semanticDiff-different-topologies-policy-{name}-with-ipblock": "may be in the ipBlock" for name in "ab"},
}


def ports(text):
    if text == "All Connections":
        return ALL_PORTS
    port_ranges, protocol = [], ""
    for part in text.split(","):
        *named, port_range = part.split()
        protocol, ends = named[0] if named else protocol, port_range.split("-")
        port_ranges.append(PortRange(protocol, int(ends[0]), int(ends[-1])))
    return PortSet.of(port_ranges)


def load(case):
    folder = shared(f"data/network-policy/{case}")
    rows = json.loads((folder / "expected.json").read_text())
    return folder / "input", {(r["src"], r["dst"]): ports(r["conn"]) for r in rows if "{" not in r["src"]}


def parts(peer):
    name, kind = peer.removesuffix("]").split("[")
    return kind, *reversed(name.split("/"))


def every_pair(case, analysers_assumptions=False):
    """Each of our connections, with the ports that the analyser finds open on it."""
    folder, expected = load(case)
    sources = list(read_manifests([str(folder)], recursive=True))
    assert not [error for source in sources for error in source.errors]
    inventory = FileInventory((found.manifest for source in sources for found in source.objects), "default")
    for pod in inventory.pods(None) if analysers_assumptions else ():
        pod.host_network, pod.addresses = False, (ipaddress.ip_address("fd00::1"),)
    evaluator, ends = Evaluator(inventory), {}
    for peer in {peer for pair in expected for peer in pair}:
        kind, *rest = parts(peer)
        if kind == "External":
            ends[peer] = [outside_endpoint(ipaddress.ip_address(end)) for end in rest[0].split("-")]
        else:
            ends[peer] = inventory.workload(WORKLOAD_KINDS[kind], *rest)
    listed = {pod for pods in ends.values() for pod in pods}
    ends |= {str(pod): [pod] for pod in inventory.pods(None) if pod not in listed}
    # The analyser cuts the addresses into ranges differently for each direction.
    ranges = {peer: [end.addresses[0] for end in pods] for peer, pods in ends.items() if "[External]" in peer}

    def covering(peer, end):
        return [peer] if end.namespace else [r for r, (low, high) in ranges.items() if low <= end.addresses[0] <= high]

    def wanted(pair, source, target):
        rows = itertools.product(covering(pair[0], source), covering(pair[1], target))
        return PortSet.of(port_range for row in rows for port_range in expected.get(row, NO_PORTS).ranges)

    return [
        (evaluator.connection(source, target), wanted(pair, source, target))
        for pair in itertools.permutations(ends, 2)
        for source, target in itertools.product(*map(ends.get, pair))
        if source.namespace or target.namespace
    ]


@pytest.mark.parametrize("case", CASES)
def test_every_pair_under_the_analysers_assumptions(case):
    for connection, wanted in every_pair(case, analysers_assumptions=True):
        assert (connection.allowed, connection.egress.possible & connection.ingress.possible) == (wanted, wanted), (
            connection
        )


@pytest.mark.parametrize("case", CASES)
def test_every_pair_agrees_or_is_unknown_for_a_reason(case):
    unknown = 0
    for connection, wanted in every_pair(case):
        possible = connection.egress.possible & connection.ingress.possible
        assert not connection.allowed - wanted, connection
        assert not wanted - possible, connection
        if connection.allowed != possible:
            assert PARTLY_UNKNOWN[case] in connection.egress.unknown_reason + connection.ingress.unknown_reason
            unknown += 1
    assert bool(unknown) == (case in PARTLY_UNKNOWN)


@pytest.mark.parametrize("case", [case for case in CASES if case not in PARTLY_UNKNOWN][::3])
def test_a_sample_through_the_command(case, workstation):
    folder, expected = load(case)
    peers = sorted({peer for pair in expected for peer in pair if "External" not in peer})
    pairs = list(itertools.permutations(peers, 2))
    for allowed in (True, False):
        for pair in [pair for pair in pairs if (pair in expected) == allowed][:1]:
            (kind, name, namespace), (to_kind, to_name, to_namespace) = map(parts, pair)
            target = ("--to", f"{to_kind}/{to_name}", "--to-namespace", to_namespace)
            done = workstation("reach", f"{kind}/{name}", "-n", namespace, *target, "-Rf", folder)
            assert done.returncode == (0 if allowed else 77), done
