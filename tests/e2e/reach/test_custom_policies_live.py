"""Custom policies on a real API server. The CRDs are stand-ins, with the real names and scopes and no schema.

A cluster-scoped kind makes verdicts unknown for everyone who cannot list it, so these tests have their own cluster.
"""

import contextlib
import json

import pytest

from tests.harness.cluster.waiting import wait_until
from tests.harness.network_objects import NO_EGRESS, NO_INGRESS, manifest, network_policy, pod

OUTSIDE = "8.8.8.8"


@pytest.fixture(scope="module")
def private_cluster(make_cluster):
    return make_cluster()


@pytest.fixture
def app(private_cluster, make_namespace):
    namespace = make_namespace(private_cluster, level=None)
    namespace.apply(pod("web", schedulerName="none"), pod("db", schedulerName="none"))
    return namespace


@pytest.fixture
def install(private_cluster):
    def served(api):
        answer = private_cluster.request("GET", f"/apis/{api}")
        return [each["name"] for each in answer.json()["resources"]] if answer.ok else []

    def uninstall(api, plural, name):
        private_cluster.kubectl("delete", "crd", name)
        wait_until(lambda: plural not in served(api))

    def define(api, kind, plural, scope):
        group, _, version = api.partition("/")
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
        spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions}
        definition = manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec, f"{plural}.{group}")
        definition["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a test's stand-in"}
        private_cluster.apply(definition)
        installed.callback(uninstall, api, plural, f"{plural}.{group}")
        wait_until(lambda: plural in served(api) and api in private_cluster.request("GET", "/apis").text)

    with contextlib.ExitStack() as installed:
        yield define


def reach(namespace, target="db"):
    done = namespace.secure("reach", "web", "--to", target, "--port=80")
    return done.returncode, done.stdout.decode()


def may_list(namespace, group, cluster_wide=False):
    namespace.grant([{"apiGroups": [group], "resources": ["*"], "verbs": ["list"]}], cluster_wide=cluster_wide)


def test_a_cluster_scoped_kind(app, install):
    api = "policy.networking.k8s.io/v1alpha1"
    install(api, "AdminNetworkPolicy", "adminnetworkpolicies", "Cluster")
    code, text = reach(app)
    assert (code, "you may not list adminnetworkpolicies.policy.networking.k8s.io" in text) == (69, True)
    assert json.loads(app.secure("doctor", "-o", "json").stdout)["dns"]["reachable"] is None

    may_list(app, "policy.networking.k8s.io", cluster_wide=True)
    assert reach(app)[0] == 0

    def deny(name, subject):
        spec = {"subject": {"namespaces": subject}, "ingress": [{"action": "Deny", "from": [{"namespaces": {}}]}]}
        app.cluster.apply(manifest(api, "AdminNetworkPolicy", spec, name))

    deny("apart", {"matchLabels": {"kubernetes.io/metadata.name": "elsewhere"}})
    assert reach(app)[0] == 0
    deny("closed", {})
    code, text = reach(app)
    assert (code, "AdminNetworkPolicy closed" in text) == (69, True)
    app.apply(NO_INGRESS)
    assert reach(app)[0] == 77


def test_a_namespaced_kind(app, install):
    install("cilium.io/v2", "CiliumNetworkPolicy", "ciliumnetworkpolicies", "Namespaced")
    app.apply(NO_INGRESS)
    code, text = reach(app)
    assert (code, f"you may not list ciliumnetworkpolicies.cilium.io in {app.name}" in text) == (69, True)

    may_list(app, "cilium.io")
    allow = manifest("cilium.io/v2", "CiliumNetworkPolicy", "{endpointSelector: {}, ingress: [{fromEndpoints: [{}]}]}")
    app.cluster.apply(allow, namespace="default")
    assert reach(app)[0] == 77
    app.apply(allow)
    code, text = reach(app)
    assert (code, f"CiliumNetworkPolicy {app.name}/rule" in text) == (69, True)


def test_a_kind_that_cannot_be_listed_counts_only_where_it_could_act(app, install):
    install("k8s.ovn.org/v1", "EgressFirewall", "egressfirewalls", "Namespaced")
    assert (reach(app)[0], reach(app, OUTSIDE)[0]) == (0, 69)
    app.apply(NO_EGRESS)
    assert reach(app, OUTSIDE)[0] == 77


def test_security_groups_count_only_when_one_can_be_read(app, install):
    api = "vpcresources.k8s.aws/v1beta1"
    install(api, "SecurityGroupPolicy", "securitygrouppolicies", "Namespaced")
    app.cluster.apply(manifest(api, "SecurityGroupPolicy", {"podSelector": {}}), namespace=app.name)
    assert reach(app)[0] == 0
    may_list(app, "vpcresources.k8s.aws")
    assert reach(app)[0] == 69


def test_an_api_that_does_not_answer(app):
    spec = {"group": "projectcalico.org", "version": "v3", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"service": {"namespace": app.name, "name": "absent"}, "insecureSkipTLSVerify": True}
    app.cluster.apply(manifest("apiregistration.k8s.io/v1", "APIService", spec, "v3.projectcalico.org"))
    try:
        wait_until(lambda: "projectcalico.org/v3" in app.cluster.request("GET", "/apis").text)
        code, text = reach(app)
    finally:
        app.cluster.api("DELETE", "/apis/apiregistration.k8s.io/v1/apiservices/v3.projectcalico.org")
        wait_until(lambda: "projectcalico.org" not in app.cluster.request("GET", "/apis").text)
    assert (code, "NetworkPolicy (projectcalico.org) may be installed" in text) == (69, True)


def test_an_ip_block_and_a_pods_address(app, install):
    app.apply(network_policy("{podSelector: {}, ingress: [{from: [{ipBlock: {cidr: 34.0.0.0/8}}]}]}"))
    assert reach(app)[0] == 69
    app.cluster.api("PATCH", f"{app.path}/pods/web/status", {"status": {"podIP": "34.118.0.5"}})
    assert reach(app)[0] == 0
    # This cluster's pods have public addresses, and the user cannot list those of other namespaces.
    assert [reach(app, address)[0] for address in ("34.118.0.6", "2600::1", OUTSIDE)] == [69, 69, 0]
    install("cilium.io/v2", "CiliumEndpoint", "ciliumendpoints", "Namespaced")
    code, text = reach(app)
    assert (code, "Cilium matches no pod or node" in text) == (69, True)
