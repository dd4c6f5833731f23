"""hostNetwork, addresses, nodes and namespaces' labels make a verdict unknown only where they decide it."""

import json

import pytest

from tests.harness.network_objects import (
    ALL_INGRESS,
    NO_EGRESS,
    NO_INGRESS,
    as_input,
    manifest,
    namespace,
    network_policy,
    pod,
    reach_result,
)


def admitting(*peers, port=80):
    rule = {"from": list(peers), "ports": [{"port": port}]}
    return network_policy({"podSelector": {"matchLabels": {"app": "db"}}, "ingress": [rule]})


def block(cidr):
    return {"ipBlock": {"cidr": cidr}}


FROM_WEB = {"podSelector": {"matchLabels": {"app": "web"}}}
FROM_OTHER = {"podSelector": {"matchLabels": {"app": "other"}}}
WEB, DB = pod("web"), pod("db")
HOST_WEB, HOST_DB = pod("web", hostNetwork=True), pod("db", hostNetwork=True)
PLACED_WEB = pod("web", status={"podIP": "10.1.0.1", "hostIP": "192.168.0.1"})
PLACED_DB = pod("db", status={"podIP": "10.1.0.2", "hostIP": "192.168.0.2"})
HOST_WEB_APART = pod("web", status={"podIP": "192.168.0.1", "hostIP": "192.168.0.1"}, hostNetwork=True)
HOST_WEB_BESIDE = pod("web", status={"podIP": "192.168.0.2", "hostIP": "192.168.0.2"}, hostNetwork=True)
CILIUM_ELSEWHERE = manifest("cilium.io/v2", "CiliumNetworkPolicy", {}, namespace="elsewhere")
NOT_PROD = {"namespaceSelector": {"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["prod"]}]}}


@pytest.mark.parametrize(
    ("objects", "verdict"),
    [
        ([HOST_WEB, HOST_DB], "allowed"),
        ([HOST_WEB, HOST_DB, ALL_INGRESS], "allowed"),
        ([HOST_WEB, DB, admitting(FROM_WEB)], "unknown"),
        ([HOST_WEB, DB, NO_EGRESS], "unknown"),
        ([HOST_WEB, DB, NO_INGRESS], "unknown"),
        ([WEB, HOST_DB, NO_INGRESS], "unknown"),
        ([WEB, HOST_DB, admitting(FROM_WEB)], "allowed"),
        ([HOST_WEB_BESIDE, PLACED_DB, NO_INGRESS], "unknown"),
        ([HOST_WEB_APART, PLACED_DB, NO_INGRESS], "blocked"),
        ([HOST_WEB_APART, PLACED_DB, admitting(FROM_OTHER)], "blocked"),
        ([HOST_WEB_APART, PLACED_DB, admitting(FROM_WEB)], "unknown"),
        ([HOST_WEB_APART, PLACED_DB, admitting(block("192.168.0.0/24"))], "allowed"),
        ([WEB, DB, admitting(block("10.0.0.0/8"))], "unknown"),
        ([WEB, DB, admitting(block("0.0.0.0/0"))], "unknown"),
        ([WEB, DB, admitting(block("10.0.0.0/8"), FROM_WEB)], "allowed"),
        ([WEB, DB, admitting(block("10.0.0.0/8"), port=81)], "blocked"),
        ([WEB, DB, admitting(block("10.0.0.0/8")), NO_EGRESS], "blocked"),
        ([WEB, DB, admitting(block("169.254.169.254/32"))], "blocked"),
        ([PLACED_WEB, DB, admitting(block("10.0.0.0/8"))], "allowed"),
        ([PLACED_WEB, DB, admitting(block("10.2.0.0/16"))], "blocked"),
        ([PLACED_WEB, DB, admitting(block("10.0.0.0/8")), CILIUM_ELSEWHERE], "unknown"),
        ([WEB, DB, admitting(NOT_PROD)], "unknown"),
        ([WEB, DB, admitting(NOT_PROD), namespace("app")], "allowed"),
        ([WEB, DB, admitting(NOT_PROD), namespace("app", env="prod")], "blocked"),
    ],
)
def test_verdicts(objects, verdict):
    assert reach_result(objects).verdict == verdict


@pytest.mark.parametrize(
    ("source", "target", "verdict"),
    [
        ("192.168.0.2", "db", "allowed"),
        ("192.168.0.1", "db", "blocked"),
        ("db", "192.168.0.2", "unknown"),
        ("db", "192.168.0.1", "blocked"),
    ],
)
def test_a_pod_and_its_own_node(source, target, verdict):
    assert reach_result([PLACED_WEB, PLACED_DB, NO_INGRESS, NO_EGRESS], source, target).verdict == verdict


def test_the_suggested_rule_opens_the_path_from_a_host_network_pod(workstation):
    given = as_input(HOST_WEB_APART, PLACED_DB, admitting(FROM_OTHER))
    done = workstation("reach", "web", "--to", "db", "--port=80", "-f", "-", "-o", "json", input=given)
    (suggestion,) = json.loads(done.stdout)["paths"][0]["toOpen"]
    opened = network_policy({"ingress": [json.loads(suggestion.partition(": ")[2])]})
    assert reach_result([HOST_WEB_APART, PLACED_DB, opened]).verdict == "allowed"


def test_a_load_balancer_is_not_an_outside_address(workstation):
    spec = {"selector": {"app": "db"}, "ports": [{"port": 80}]}
    service = manifest("v1", "Service", spec, "db", status={"loadBalancer": {"ingress": [{"ip": "203.0.113.5"}]}})
    done = workstation("reach", "web", "--to", "203.0.113.5", "-f", "-", input=as_input(WEB, DB, NO_INGRESS, service))
    assert (done.returncode, b"load balancer of default/service/db" in done.stdout) == (69, True)
