"""The pods of a template have the labels that its controllers add, some with values that cannot be known yet."""

import itertools
import json
import random

import pytest

from kubectl_secure.objects.kinds import WORKLOAD_KINDS, WorkloadKind
from kubectl_secure.reach.files import FileInventory
from kubectl_secure.reach.query import Query, list_reachable
from tests.harness.network_objects import NO_EGRESS, NO_INGRESS, as_input, manifest, network_policy, pod, reach_result

HASH = "pod-template-hash"


def workload(kind, name="web", labels=None, **spec):
    template = pod(name)
    template["metadata"]["labels"] |= labels or {}
    for key in reversed(WORKLOAD_KINDS[kind].template_path):
        template = {key: template}
    return manifest(WORKLOAD_KINDS[kind].api_version, kind, template["spec"] | spec, name)


def selector(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def db_admits(peer_selector):
    return network_policy({"podSelector": {}, "ingress": [{"from": [{"podSelector": peer_selector}]}]})


def egress_policy(pod_selector, *rules):
    return network_policy({"podSelector": pod_selector, "policyTypes": ["Egress"], "egress": list(rules)}, "by-hash")


def verdict(source, *objects):
    return reach_result([source, pod("db"), *objects], f"{source['kind']}/web").verdict


@pytest.mark.parametrize(
    ("kind", "requirement", "expected"),
    [
        ("Deployment", (HASH, "Exists"), "allowed"),
        ("Deployment", (HASH, "DoesNotExist"), "blocked"),
        ("Deployment", (HASH, "In", "abc"), "unknown"),
        ("Deployment", (HASH, "NotIn", "abc"), "unknown"),
        ("ReplicaSet", (HASH, "Exists"), "blocked"),
        ("DaemonSet", ("controller-revision-hash", "Exists"), "allowed"),
        ("StatefulSet", ("statefulset.kubernetes.io/pod-name", "In", "web-0"), "allowed"),
        ("Job", ("job-name", "In", "web"), "allowed"),
        ("Job", ("controller-uid", "In", "1234"), "unknown"),
        ("CronJob", ("job-name", "Exists"), "allowed"),
        ("CronJob", ("job-name", "In", "web-29000000"), "unknown"),
        ("CronJob", ("job-name", "In", "web", "migrate"), "blocked"),
        ("CronJob", ("job-name", "NotIn", "migrate"), "allowed"),
    ],
)
def test_a_rule_that_selects_by_a_controllers_label(kind, requirement, expected):
    assert verdict(workload(kind), db_admits(selector(*requirement))) == expected


def test_what_a_manifest_says_of_those_labels():
    by_name = db_admits(selector("job-name", "In", "web"))
    assert verdict(workload("Job", manualSelector=True), by_name) == "blocked"
    exported = workload("Job", labels={"controller-uid": "1234"})
    assert verdict(exported, db_admits(selector("controller-uid", "In", "1234"))) == "allowed"
    assert verdict(workload("Job") | {"metadata": {"generateName": "web"}}, by_name) == "blocked"
    # The Deployment controller overwrites this label.
    assert verdict(workload("Deployment", labels={HASH: "abc"}), db_admits(selector(HASH, "In", "abc"))) == "unknown"


@pytest.mark.parametrize(
    ("rules", "others", "expected"),
    [([], [], "unknown"), ([{}], [], "allowed"), ([], [NO_EGRESS], "blocked"), ([{}], [NO_EGRESS], "unknown")],
)
def test_a_policy_that_may_select_the_pod_counts_only_where_it_decides(rules, others, expected):
    assert verdict(workload("Deployment"), egress_policy(selector(HASH, "In", "abc"), *rules), *others) == expected


def test_a_custom_policy_that_may_select_the_pod_is_not_ruled_out():
    spec = {"endpointSelector": selector(HASH, "In", "abc"), "egressDeny": [{}]}
    assert verdict(workload("Deployment"), manifest("cilium.io/v2", "CiliumNetworkPolicy", spec)) == "unknown"


def test_a_service_that_may_select_the_pods():
    service = manifest("v1", "Service", {"selector": {HASH: "abc"}, "ports": [{"port": 80}]}, "db")
    objects = [pod("web"), workload("Deployment", "db"), service]
    assert reach_result(objects, target="svc/db").verdict == "unknown"
    objects.append(workload("ReplicaSet", "old", {HASH: "abc"}))
    assert reach_result(objects, target="svc/db").verdict == "allowed"
    objects.append(network_policy({"podSelector": {"matchLabels": {"app": "db"}}}))
    assert reach_result(objects, target="svc/db").verdict == "unknown"


def test_the_listing_has_the_ip_blocks_of_a_policy_that_may_select_the_pod():
    policy = egress_policy(selector(HASH, "In", "abc"), {"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]})
    inventory = FileInventory([workload("Deployment"), policy, NO_EGRESS], "app")
    rows = list_reachable(inventory, Query("deploy/web", "app")).reachable
    assert ("192.0.2.0/24", "unknown") in [(row.target, row.verdict) for row in rows]


def test_the_output_names_the_label_and_suggests_no_change_to_it(workstation):
    def reach(policy):
        given = as_input(workload("Deployment"), pod("db"), policy)
        done = workstation("reach", "deploy/web", "--to=db", "-f-", "-ojson", input=given)
        return json.loads(done.stdout)["paths"][0]

    assert f"default/guard selects by {HASH}" in reach(db_admits(selector(HASH, "In", "abc")))["ingress"]["unknown"]
    (suggestion,) = reach(db_admits(selector(HASH, "DoesNotExist")))["toOpen"]
    assert suggestion.endswith('{"from": [{"podSelector": {"matchLabels": {"app": "web"}}}]}')


def test_a_verdict_on_a_template_holds_whatever_the_hash():
    rng = random.Random(1)
    selectors = [{}, selector("app", "In", "web"), selector(HASH, "Exists"), selector(HASH, "DoesNotExist")]
    selectors += [selector(HASH, operator, value) for operator in ("In", "NotIn") for value in "ab"]

    def random_policy(name):
        direction, peers = rng.choice([("ingress", "from"), ("egress", "to")])
        rules = [{peers: [{"podSelector": rng.choice(selectors)}]} for _ in range(rng.randrange(3))]
        spec = {"podSelector": rng.choice(selectors), "policyTypes": [direction.title()], direction: rules}
        return network_policy(spec, name)

    seen = set()
    for _ in range(200):
        policies = [random_policy(name) for name in "xyz"]
        templates = [workload("Deployment", "web"), workload("Deployment", "db")]
        found = reach_result(templates + policies, "deploy/web", "deploy/db").verdict
        seen.add(found)
        for web_hash, db_hash in itertools.product("abc", repeat=2):
            running = [workload("ReplicaSet", "web", {HASH: web_hash}), workload("ReplicaSet", "db", {HASH: db_hash})]
            assert found in ("unknown", reach_result(running + policies, "rs/web", "rs/db").verdict), policies
    assert seen == {"allowed", "blocked", "unknown"}


def test_a_new_kind_needs_only_its_row(monkeypatch):
    kind = WorkloadKind("Fleet", "apps/v1", "fleets", "fl", pod_labels={"fleet": "{owner}"})
    monkeypatch.setitem(WORKLOAD_KINDS, kind.name, kind)
    objects = [workload("Fleet"), pod("db")]
    assert reach_result([*objects, NO_INGRESS], "fl/web").verdict == "blocked"
    assert reach_result([*objects, db_admits(selector("fleet", "In", "web"))], "fl/web").verdict == "allowed"
