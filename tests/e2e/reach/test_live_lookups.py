"""What `reach` and `doctor` read from a real cluster. The test node does not enforce NetworkPolicy."""

import json

import pytest

from tests.harness.cluster.waiting import wait_until


def policy(name, selector, **spec):
    spec = {"podSelector": {"matchLabels": selector}, **spec}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}


@pytest.fixture
def database(namespace):
    assert namespace.secure("run", "db", "--image=lab.invalid/distroless:1", "--port=5432", "--expose").returncode == 0
    rule = {"from": [{"podSelector": {"matchLabels": {"run": "web"}}}], "ports": [{"port": 5432}]}
    namespace.apply(policy("db", {"run": "db"}, ingress=[rule]))
    assert namespace.secure("run", "web", "--image=lab.invalid/distroless:1").returncode == 0
    return wait_until(lambda: namespace.kubectl("get", "pod/db", "-o=jsonpath={.status.podIP}").stdout)


def test_a_pod_by_name_service_and_address(namespace, database):
    service_address = namespace.kubectl("get", "svc/db", "-o=jsonpath={.spec.clusterIP}").stdout
    for target in ("pod/db", "svc/db", database, service_address):
        codes = [
            namespace.secure("reach", *source, "--to", target, "--port=5432").returncode for source in (["pod/web"], [])
        ]
        assert codes == [0, 77], target


def test_a_namespace_that_does_not_exist(namespace, cluster):
    done = namespace.secure("reach", "--kubeconfig", cluster.admin_kubeconfig, "-n", "absent", "--to", "192.0.2.1")
    assert (done.returncode, b"not found" in done.stderr) == (64, True)


def test_doctor_sees_that_egress_without_dns_blocks_it(namespace):
    namespace.apply(policy("closed", {}, policyTypes=["Egress"]))
    assert json.loads(namespace.secure("doctor", "-o", "json").stdout)["dns"]["reachable"] is False


def test_egress_rules_as_reach_check_and_shell_see_them(namespace):
    assert namespace.secure("reach", "--to", "10.9.9.9").returncode == 69
    namespace.apply(policy("guard", {}, policyTypes=["Egress"], egress=[{"ports": [{"port": 443}]}]))
    assert namespace.secure("reach", "--to", "8.8.8.8", "--port", "443").returncode == 0
    assert namespace.secure("reach", "--to", "8.8.8.8", "--port", "80").returncode == 77
    assert namespace.secure("reach", "--to", "db", "--to-namespace", "kube-system").returncode == 69
    assert b"egress-without-dns" in namespace.secure("check", f"ns/{namespace.name}").stdout
    assert b"isolates this pod for egress, with no DNS" in namespace.secure("shell", "--", "true").stderr
