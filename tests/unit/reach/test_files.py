"""Which objects a set of files stands for."""

import json

import pytest

from tests.harness.network_objects import (
    ALL_INGRESS,
    NO_INGRESS,
    as_input,
    manifest,
    namespace,
    network_policy,
    pod,
    reach_result,
)


def service(app):
    return manifest("v1", "Service", {"selector": {"app": app}, "ports": [{"port": 80}]}, "front")


def admin(namespace, **spec):
    return manifest("policy.networking.k8s.io/v1alpha1", "AdminNetworkPolicy", spec, namespace=namespace)


@pytest.fixture
def reach(workstation, tmp_path):
    def run(first, second):
        for name, content in (("first.json", first), ("second.json", second)):
            (tmp_path / name).write_text(json.dumps(content))
        files = ("-f", tmp_path / "first.json", "-f", tmp_path / "second.json", "-f", "-")
        return workstation("reach", "web", "--to", "db", "-n", "app", *files, input=as_input(pod("web"), pod("db")))

    return run


@pytest.mark.parametrize(
    ("first", "second", "what"),
    [
        (NO_INGRESS, ALL_INGRESS, "NetworkPolicy app/guard"),
        (ALL_INGRESS, network_policy(NO_INGRESS["spec"], namespace="app"), "NetworkPolicy app/guard"),
        (pod("cache"), pod("cache", hostNetwork=True), "Pod app/cache"),
        (service("web"), service("db"), "Service app/front"),
        (namespace("app", env="dev"), namespace("app", env="prod"), "Namespace app"),
        (admin("one", priority=1), admin("two", priority=2), "AdminNetworkPolicy rule"),
    ],
)
def test_two_definitions_of_one_object_are_refused(reach, tmp_path, first, second, what):
    done = reach(first, second)
    assert (done.returncode, done.stdout) == (65, b"")
    places = f"{tmp_path}/first.json:1 and {tmp_path}/second.json:1"
    assert f"{what} is defined in two different ways, at {places}" in done.stderr.decode()


def test_a_name_may_repeat_where_the_order_cannot_matter(reach):
    annotated = NO_INGRESS | {"metadata": {"name": "guard", "namespace": "app", "annotations": {"a": "b"}}}
    assert reach(NO_INGRESS, annotated).returncode == 77
    assert reach(NO_INGRESS, network_policy(ALL_INGRESS["spec"], namespace="elsewhere")).returncode == 77
    assert reach(*(manifest("v1", "ConfigMap", None, data={"a": value}) for value in "12")).returncode == 0


@pytest.mark.parametrize(
    ("api", "kind", "meant"),
    [
        ("networking.k8s.io/v1", "Networkpolicy", "NetworkPolicy"),
        ("networking.k8s.io/v1", "NetwrokPolicy", "NetworkPolicy"),
        ("networking.k8s.io/v1", "NetworkPolicies", "NetworkPolicy"),
        ("networking/v1", "NetworkPolicy", "NetworkPolicy"),
        ("networks.k8s.io/v1", "NetworkPolicy", "NetworkPolicy"),
        ("networking.k8s.io/v1", "AdminNetworkPolicy", "AdminNetworkPolicy"),
        ("cilium.io/v2", "CiliumClusterWideNetworkPolicy", "CiliumClusterwideNetworkPolicy"),
        ("k8s.ovn.io/v1", "EgressFirewall", "EgressFirewall"),
    ],
)
def test_a_misspelt_policy_is_not_skipped(reach, api, kind, meant):
    done = reach(pod("cache"), NO_INGRESS | {"apiVersion": api, "kind": kind})
    assert (done.returncode, f"app/guard needs kind: {meant} " in done.stderr.decode()) == (65, True)


def test_real_kinds_with_similar_names_are_no_misspelling():
    kinds = [
        ("projectcalico.org/v3", "StagedGlobalNetworkPolicy"),
        ("projectcalico.org/v3", "GlobalNetworkSet"),
        ("stats.antrea.io/v1alpha1", "NetworkPolicyStats"),
        ("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy"),
    ]
    assert reach_result([pod("web"), pod("db"), *(manifest(*each, {}) for each in kinds)]).verdict == "allowed"


def test_workloads_with_one_generate_name_all_count():
    closed = network_policy({"podSelector": {"matchLabels": {"closed": "yes"}}})
    first, second = (
        pod("db") | {"metadata": {"generateName": "db-", "labels": {"app": "db", "closed": value}}}
        for value in ("yes", "no")
    )
    assert reach_result([pod("web"), first, second, service("db"), closed], target="svc/front").verdict == "blocked"


def test_objects_with_no_namespace_belong_to_the_flag_when_the_input_spans_namespaces(workstation):
    given = as_input(pod("web", "app"), pod("db", "app"), pod("other", "elsewhere"), NO_INGRESS)
    assert workstation("reach", "web", "--to", "db", "-n", "app", "-f", "-", input=given).returncode == 77
    across = ("reach", "web", "--to", "other", "-n", "app", "--to-namespace", "elsewhere", "-f", "-")
    assert workstation(*across, input=given).returncode == 0
