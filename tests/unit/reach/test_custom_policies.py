"""Policies that `reach` does not evaluate. One that may change the verdict makes it unknown, and no other does."""

import itertools
import json
import random

import pytest

from kubectl_secure.reach.custom_policies.calico_selectors import parse_calico_selector
from kubectl_secure.reach.custom_policies.kinds import CUSTOM_KINDS
from tests.harness.network_objects import (
    ALL_INGRESS,
    NO_EGRESS,
    NO_INGRESS,
    as_input,
    manifest,
    namespace,
    pod,
    reach_result,
)

BASE = [
    namespace("app", team="shop"),
    pod("web", status={"podIP": "10.1.0.1"}),
    pod("db", status={"podIP": "10.1.0.2"}),
]
OUTSIDE = "198.51.100.7"
DB, WEB, OTHER = ({"matchLabels": {"app": name}} for name in ("db", "web", "other"))
EVERYONE = {"namespaces": {}}


def admin(action, way="ingress", subject=EVERYONE, peer=EVERYONE, kind="AdminNetworkPolicy", tier=None, **rule):
    rules = [{"action": action, "from" if way == "ingress" else "to": [peer], **rule}]
    spec = {"subject": subject, way: rules} | ({"tier": tier} if tier else {})
    return manifest("policy.networking.k8s.io/v1alpha1", kind, spec)


def tiered(action, tier, **rest):
    return admin(action, kind="ClusterNetworkPolicy", tier=tier, **rest)


def baseline(action):
    return admin(action, kind="BaselineAdminNetworkPolicy")


def pods(selector):
    return {"pods": {"namespaceSelector": {}, "podSelector": selector}}


def cilium(labels, rules="ingress", kind="CiliumNetworkPolicy", namespace=None):
    spec = {"endpointSelector": {"matchLabels": labels}, rules: [{"toPorts": [{"ports": [{"port": "443"}]}]}]}
    return manifest("cilium.io/v2", kind, spec, namespace=namespace)


def clusterwide(labels):
    return cilium(labels, kind="CiliumClusterwideNetworkPolicy")


def calico(selector, action="Deny", way="ingress", kind="NetworkPolicy", api="projectcalico.org/v3", **spec):
    return manifest(api, kind, {"selector": selector, way: [{"action": action}], **spec})


def calico_global(selector, **spec):
    return calico(selector, kind="GlobalNetworkPolicy", **spec)


def antrea(action, applied_to=None, tier="application", **rule):
    spec = {"tier": tier, "appliedTo": [applied_to or {"podSelector": DB}], "ingress": [{"action": action, **rule}]}
    return manifest("crd.antrea.io/v1beta1", "ClusterNetworkPolicy", spec)


def fqdn(selector):
    spec = {"podSelector": selector, "egress": [{"matches": [{"name": "example.com"}]}]}
    return manifest("networking.gke.io/v1alpha1", "FQDNNetworkPolicy", spec)


def eks(selector, way):
    spec = {"podSelector": selector, "policyTypes": [way.title()], way: [{}]}
    return manifest("networking.k8s.aws/v1alpha1", "ApplicationNetworkPolicy", spec)


def security_group(selector):
    return manifest("vpcresources.k8s.aws/v1beta1", "SecurityGroupPolicy", {"podSelector": selector})


def firewall(action, to, namespace=None, **rule):
    spec = {"egress": [{"type": action, "to": to, **rule}]}
    return manifest("k8s.ovn.org/v1", "EgressFirewall", spec, namespace=namespace)


# Each with its verdict for web -> db on port 80: alone, and beside a NetworkPolicy that denies all ingress.
NO_SAY, MAY_DENY = ("allowed", "blocked"), ("unknown", "blocked")
MAY_ALLOW, EITHER = ("allowed", "unknown"), ("unknown", "unknown")
BETWEEN_PODS = [
    (admin("Deny"), MAY_DENY),
    (admin("Deny", "egress"), MAY_DENY),
    (admin("Allow"), MAY_ALLOW),
    (admin("Allow", "egress"), NO_SAY),
    (admin("Pass"), NO_SAY),
    (admin("Audit"), EITHER),
    (admin("Deny", subject=pods(WEB)), NO_SAY),
    (admin("Deny", subject=pods(DB), peer=pods(WEB)), MAY_DENY),
    (admin("Deny", peer=pods(OTHER)), NO_SAY),
    (admin("Deny", subject={"namespaces": {"matchLabels": {"team": "shop"}}}), MAY_DENY),
    (admin("Deny", subject={"namespaces": {"matchLabels": {"team": "bank"}}}), NO_SAY),
    (admin("Deny", peer={"namespaces": {"notSameLabels": ["team"]}}), EITHER),
    (admin("Deny", "egress", peer={"networks": ["10.1.0.0/16"]}), MAY_DENY),
    (admin("Deny", "egress", peer={"networks": ["10.2.0.0/16"]}), NO_SAY),
    (admin("Deny", "egress", peer={"nodes": {}}), NO_SAY),
    (admin("Deny", ports=[{"portNumber": {"protocol": "TCP", "port": 22}}]), NO_SAY),
    (admin("Deny", ports=[{"portNumber": {"protocol": "UDP", "port": 80}}]), NO_SAY),
    (admin("Deny", ports=[{"portRange": {"start": 22, "end": 80}}]), MAY_DENY),
    (admin("Deny", ports=[{"namedPort": "http"}]), MAY_DENY),
    (baseline("Deny"), MAY_DENY),
    (baseline("Allow"), NO_SAY),
    (tiered("Accept", "Admin"), MAY_ALLOW),
    (tiered("Accept", "Baseline"), NO_SAY),
    (tiered("Deny", "Admin", protocols=[{"tcp": {"destinationPort": {"number": 22}}}]), NO_SAY),
    (tiered("Deny", "Admin", protocols=[{"tcp": {"destinationPort": {"range": {"start": 1, "end": 99}}}}]), MAY_DENY),
    (tiered("Deny", "Admin") | {"apiVersion": "networking.k8s.aws/v1alpha1"}, MAY_DENY),
    (cilium({"app": "db"}), EITHER),
    (cilium({"k8s:app": "db"}), EITHER),
    (cilium({"any:app": "other"}), NO_SAY),
    (cilium({"app": "db"}, "ingressDeny"), MAY_DENY),
    (cilium({"app": "db"}, "egress"), NO_SAY),
    (cilium({"app": "web"}, "egress"), MAY_DENY),
    (cilium({}, namespace="elsewhere"), NO_SAY),
    (cilium({"io.cilium.k8s.policy.serviceaccount": "default"}), EITHER),
    (cilium({"k8s:io.kubernetes.pod.namespace": "elsewhere"}), EITHER),
    (cilium({}) | {"spec": None, "specs": [cilium({"app": "x"})["spec"], cilium({"app": "db"})["spec"]]}, EITHER),
    (clusterwide({"io.kubernetes.pod.namespace": "app"}), EITHER),
    (clusterwide({"io.kubernetes.pod.namespace": "elsewhere"}), NO_SAY),
    (clusterwide({"k8s:io.cilium.k8s.namespace.labels.team": "shop"}), EITHER),
    (clusterwide({"io.cilium.k8s.namespace.labels.team": "bank"}), NO_SAY),
    (clusterwide({"reserved:health": ""}), NO_SAY),
    (manifest("cilium.io/v2", "CiliumClusterwideNetworkPolicy", "{nodeSelector: {}, ingress: [{}]}"), NO_SAY),
    (calico("app == 'db'"), MAY_DENY),
    (calico("app == 'db'", "Allow"), EITHER),
    (calico("all()", "Pass"), EITHER),
    (calico(""), MAY_DENY),
    (calico('app in {"web", "cache"}'), NO_SAY),
    (calico("app == 'db'", way="egress"), NO_SAY),
    (calico("app == 'db'", way="egress", api="crd.projectcalico.org/v1"), MAY_DENY),
    (calico("app == 'db'", way="egress", types=["Ingress", "Egress"]), MAY_DENY),
    (calico("projectcalico.org/serviceaccount == 'default'"), MAY_DENY),
    (calico("app =="), EITHER),
    (calico("(" * 2000), EITHER),
    (calico_global("projectcalico.org/namespace != 'app'"), NO_SAY),
    (calico_global("", namespaceSelector="projectcalico.org/name == 'app'"), MAY_DENY),
    (calico_global("", namespaceSelector="team == 'bank'"), NO_SAY),
    (calico_global("role == 'node'"), NO_SAY),
    (calico_global("role == 'node'", applyOnForward=True), MAY_DENY),
    (calico("all()", kind="StagedNetworkPolicy"), NO_SAY),
    (antrea("Drop"), MAY_DENY),
    (antrea("Reject", {"group": "databases"}), MAY_DENY),
    (antrea("Drop", {"podSelector": WEB}), NO_SAY),
    (antrea("Drop", {"nodeSelector": {}}), NO_SAY),
    (antrea("Drop", **{"from": [{"podSelector": OTHER}]}), NO_SAY),
    (antrea("Drop", **{"from": [{"serviceAccount": {"name": "x", "namespace": "y"}}]}), MAY_DENY),
    (antrea("Drop", ports=[{"port": 81, "endPort": 90}]), NO_SAY),
    (antrea("Drop", {"podSelector": OTHER}, appliedTo=[{"podSelector": DB}]), MAY_DENY),
    (antrea("Allow"), MAY_ALLOW),
    (antrea("Allow", tier="baseline"), NO_SAY),
    (antrea("Allow", l7Protocols=[{"http": {}}]), EITHER),
    (fqdn(WEB), MAY_DENY),
    (fqdn(DB), NO_SAY),
    (eks(DB, "ingress"), EITHER),
    (eks(DB, "egress"), NO_SAY),
    (security_group(DB), MAY_DENY),
    (security_group(OTHER), NO_SAY),
    (firewall("Deny", {"cidrSelector": "0.0.0.0/0"}), NO_SAY),
    (manifest("vendor.example/v1", "ZoneNetworkPolicy", {}), EITHER),
    (manifest("vendor.example/v1", "NetworkPolicy", {}, namespace="elsewhere"), NO_SAY),
    (manifest("k8s.cni.cncf.io/v1beta1", "MultiNetworkPolicy", {"podSelector": {}}), NO_SAY),
    (manifest("cert-manager.io/v1", "Certificate", {}), NO_SAY),
]
# The same for web -> an outside address, with a NetworkPolicy that denies all egress.
TO_OUTSIDE = [
    (firewall("Deny", {"cidrSelector": "0.0.0.0/0"}), MAY_DENY),
    (firewall("Deny", {"dnsName": "example.com"}), MAY_DENY),
    (firewall("Deny", {"cidrSelector": "203.0.113.0/24"}), NO_SAY),
    (firewall("Deny", {"cidrSelector": "0.0.0.0/0"}, ports=[{"protocol": "TCP", "port": 25}]), NO_SAY),
    (firewall("Deny", {"cidrSelector": "0.0.0.0/0"}, "elsewhere"), NO_SAY),
    (firewall("Allow", {"cidrSelector": "0.0.0.0/0"}), NO_SAY),
    (fqdn(WEB), EITHER),
    (eks(WEB, "egress"), EITHER),
    (admin("Deny", "egress"), NO_SAY),
    (admin("Deny", "egress", peer={"nodes": {}}), MAY_DENY),
    (admin("Allow", "egress", peer={"domainNames": ["example.com"]}), MAY_ALLOW),
]


@pytest.mark.parametrize(("custom", "verdicts"), BETWEEN_PODS)
def test_between_pods(custom, verdicts):
    assert tuple(reach_result([*BASE, custom, *more]).verdict for more in ([], [NO_INGRESS])) == verdicts


@pytest.mark.parametrize(("custom", "verdicts"), TO_OUTSIDE)
def test_to_an_outside_address(custom, verdicts):
    assert tuple(reach_result([*BASE, custom, *more], target=OUTSIDE).verdict for more in ([], [NO_EGRESS])) == verdicts


def test_a_network_policy_overrides_only_the_baseline_tier():
    for custom in (baseline("Deny"), tiered("Deny", "Baseline"), antrea("Drop", tier="Baseline")):
        assert reach_result([*BASE, custom, ALL_INGRESS]).verdict == "allowed"
    assert reach_result([*BASE, admin("Deny"), ALL_INGRESS]).verdict == "unknown"


def test_a_policy_on_nodes_concerns_a_host_network_pod():
    on_nodes = manifest("cilium.io/v2", "CiliumClusterwideNetworkPolicy", "{nodeSelector: {}, ingress: [{}]}")
    for custom in (on_nodes, antrea("Drop", {"nodeSelector": {}}), calico_global("role == 'node'")):
        assert reach_result([pod("web"), pod("db", hostNetwork=True), custom]).verdict == "unknown"


@pytest.mark.parametrize("kind", CUSTOM_KINDS, ids=str)
@pytest.mark.parametrize("spec", [None, "text", {"egress": 1, "podSelector": 1}])
def test_a_policy_that_is_not_understood_is_not_ruled_out(kind, spec):
    custom = manifest(f"{kind.group}/v1", kind.name, None) | {"spec": spec}
    assert reach_result([*BASE, custom], target=OUTSIDE).verdict == "unknown"


def test_the_policy_is_named(workstation):
    words = ("reach", "web", "--to", "db", "--port", "80", "-n", "app", "-f", "-")
    given = as_input(*BASE, admin("Deny"), cilium({}, namespace="elsewhere"))
    sentence = "AdminNetworkPolicy rule (policy.networking.k8s.io) may apply, and is not evaluated"
    done = workstation(*words, input=given)
    assert (done.returncode, done.stdout.splitlines()[0]) == (69, b"UNKNOWN: web -> db")
    assert f"ingress: unknown: {sentence}" in done.stdout.decode()
    body = json.loads(workstation(*words, "-o", "json", input=given).stdout)
    assert (body["verdict"], body["notEvaluated"]) == ("unknown", [sentence])


def test_a_port_that_may_be_denied_is_not_shown_as_open(workstation):
    given = as_input(*BASE, admin("Deny", ports=[{"portNumber": {"protocol": "TCP", "port": 22}}]))
    done = workstation("reach", "web", "--to", "db", "-n", "app", "-f", "-", input=given)
    assert done.returncode == 0
    assert b"allowed on 1-65535/SCTP, 1-21/TCP, 23-65535/TCP, 1-65535/UDP" in done.stdout
    assert b"unknown on 22/TCP: AdminNetworkPolicy rule" in done.stdout


def test_the_listing_marks_what_is_unknown(workstation):
    blocks = manifest("networking.k8s.io/v1", "NetworkPolicy", "{egress: [{to: [{ipBlock: {cidr: 192.0.2.0/24}}]}]}")
    denied = firewall("Deny", {"cidrSelector": "192.0.2.0/25"})
    for more, expected in (
        ([], [("app/pod/db", "allowed"), ("any address outside the cluster", "unknown")]),
        ([blocks], [("192.0.2.0/24", "unknown")]),
    ):
        done = workstation("reach", "web", "-n", "app", "-f", "-", "-o", "json", input=as_input(*BASE, denied, *more))
        body = json.loads(done.stdout)
        assert (done.returncode, [(row["target"], row["verdict"]) for row in body["reachable"]]) == (69, expected)
        assert "EgressFirewall app/rule" in body["notEvaluated"][0]


COMPARISONS = {
    "a == 'x'": lambda labels: labels.get("a") == "x",
    'b != "x"': lambda labels: labels.get("b") != "x",
    "a in {'x', 'y'}": lambda labels: labels.get("a") in ("x", "y"),
    "b not in {'y'}": lambda labels: labels.get("b") != "y",
    "a in {}": lambda labels: False,
    "has(b)": lambda labels: "b" in labels,
    "all()": lambda labels: True,
    "a starts with 'x'": lambda labels: labels.get("a", "").startswith("x"),
}


def expression(rng, depth):
    if not depth:
        return rng.choice(list(COMPARISONS.items()))
    (one, first), (two, second), (three, third) = (expression(rng, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [
            (f"!({one})", lambda labels: not first(labels)),
            (f"({one} && {two})", lambda labels: first(labels) and second(labels)),
            (f"({one} || {two} && {three})", lambda labels: first(labels) or (second(labels) and third(labels))),
        ]
    )


def test_a_calico_selector_is_never_narrowed():
    rng = random.Random(1)
    values = list(itertools.product(["x", "y", "z", None], repeat=2))
    for _ in range(300):
        text, truth = expression(rng, 3)
        alternatives = parse_calico_selector(text)
        for pair in values:
            labels = {key: value for key, value in zip("ab", pair, strict=True) if value}
            matched = any(all(each.matches(labels) for each in requirements) for requirements in alternatives)
            assert matched >= truth(labels) if "starts" in text else matched == truth(labels), (text, labels)
