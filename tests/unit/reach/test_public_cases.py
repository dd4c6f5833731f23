"""Every pair of every case of netpol-analyzer, whose verdicts are a second opinion on ours."""

import ipaddress
import itertools
import json

import pytest

from kubectl_secure.manifests.sources import read_sources
from kubectl_secure.reach.endpoints import outside
from kubectl_secure.reach.evaluation import Network
from kubectl_secure.reach.inventory import Manifests
from kubectl_secure.reach.ports import ALL, NONE, Ports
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
        return ALL
    spans, protocol = [], ""
    for part in text.split(","):
        *named, span = part.split()
        protocol, ends = named[0] if named else protocol, span.split("-")
        spans.append((protocol, int(ends[0]), int(ends[-1])))
    return Ports.of(spans)


def load(case):
    folder = shared(f"data/network-policy/{case}")
    rows = json.loads((folder / "expected.json").read_text())
    return folder / "input", {(r["src"], r["dst"]): ports(r["conn"]) for r in rows if "{" not in r["src"]}


def parts(peer):
    name, kind = peer.removesuffix("]").split("[")
    return kind, *reversed(name.split("/"))


def every_pair(case, analysers_assumptions=False):
    """Each of our paths, with the ports that the analyser finds open on it."""
    folder, expected = load(case)
    sources = list(read_sources([str(folder)], recursive=True))
    assert not [error for source in sources for error in source.errors]
    inventory = Manifests((found.manifest for source in sources for found in source.objects), "default")
    for pod in inventory.pods(None) if analysers_assumptions else ():
        pod.host_network, pod.addresses = False, (ipaddress.ip_address("fd00::1"),)
    network, ends = Network(inventory), {}
    for peer in {peer for pair in expected for peer in pair}:
        kind, *rest = parts(peer)
        if kind == "External":
            ends[peer] = [outside(ipaddress.ip_address(end)) for end in rest[0].split("-")]
        else:
            ends[peer] = inventory.workload(kind, *rest)
    listed = {pod for pods in ends.values() for pod in pods}
    ends |= {str(pod): [pod] for pod in inventory.pods(None) if pod not in listed}
    # The analyser cuts the addresses into ranges differently for each direction.
    ranges = {peer: [end.addresses[0] for end in pods] for peer, pods in ends.items() if "[External]" in peer}

    def covering(peer, end):
        return [peer] if end.namespace else [r for r, (low, high) in ranges.items() if low <= end.addresses[0] <= high]

    def wanted(pair, source, target):
        rows = itertools.product(covering(pair[0], source), covering(pair[1], target))
        return Ports.of(span for row in rows for span in expected.get(row, NONE).spans)

    return [
        (network.path(source, target), wanted(pair, source, target))
        for pair in itertools.permutations(ends, 2)
        for source, target in itertools.product(*map(ends.get, pair))
        if source.namespace or target.namespace
    ]


@pytest.mark.parametrize("case", CASES)
def test_every_pair_under_the_analysers_assumptions(case):
    for path, wanted in every_pair(case, analysers_assumptions=True):
        assert (path.open, path.egress.possible & path.ingress.possible) == (wanted, wanted), path


@pytest.mark.parametrize("case", CASES)
def test_every_pair_agrees_or_is_unknown_for_a_reason(case):
    unknown = 0
    for path, wanted in every_pair(case):
        possible = path.egress.possible & path.ingress.possible
        assert not path.open - wanted, path
        assert not wanted - possible, path
        if path.open != possible:
            assert PARTLY_UNKNOWN[case] in path.egress.doubt + path.ingress.doubt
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
