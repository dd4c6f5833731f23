"""A shell may carry an application's labels, and is never taken for one of its pods."""

import pytest

from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.webhook import Webhook
from tests.harness.results import output
from tests.harness.workloads import template, workload


def service(**spec):
    spec |= {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}


@pytest.mark.parametrize("flags", [[], ["--keep"]])
def test_a_labelled_shell_is_never_a_ready_endpoint(namespace, flags):
    namespace.apply(service(), workload("deploy", template(), replicas=0))
    process = namespace.spawn("shell", "-l", "app=web", *flags, "--", "sh", "-c", "echo up; cat")
    assert process.stdout.readline() == b"up\n"

    def conditions():
        return {each["type"]: each["status"] for each in namespace.pods()[0]["status"]["conditions"]}

    def endpoints():
        slices = namespace.cluster.api("GET", f"/apis/discovery.k8s.io/v1/namespaces/{namespace.name}/endpointslices")
        return [endpoint for each in slices["items"] for endpoint in each["endpoints"] or []]

    wait_until(lambda: conditions().get("ContainersReady") == "True")
    assert conditions()["Ready"] == "False"
    assert [endpoint["conditions"]["ready"] for endpoint in wait_until(endpoints)] == [False]
    assert namespace.pods()[0]["metadata"]["labels"]["app"] == "web"


def test_a_kept_shell_with_no_labels_becomes_ready(namespace):
    output(namespace.secure("shell", "--keep", "--", "true"))
    assert "condition met" in namespace.kubectl("wait", "--for=condition=Ready", "pods", "--all").stdout


@pytest.mark.parametrize(
    ("selecting", "words"),
    [
        (service(publishNotReadyAddresses=True), b"Service web would send traffic"),
        (workload("ReplicaSet", template(), replicas=0), b"ReplicaSet web would adopt"),
        (workload("rc", template(), replicas=0), b"ReplicationController web would adopt"),
        (workload("daemonsets.apps", template(nodeSelector={"no": "node"})), b"DaemonSet web would adopt"),
    ],
)
def test_labels_that_would_bring_traffic_or_an_owner_are_refused(namespace, selecting, words):
    namespace.apply(selecting)
    done = namespace.secure("shell", "-l", "app=web,team=a", "--", "true")
    assert (done.returncode, words in done.stderr, namespace.pods()) == (77, True, [])
    output(namespace.secure("shell", "-l", "app=other", "--dry-run=server"))


@pytest.mark.parametrize(("unready", "flags"), [(True, []), (False, ["--keep"])])
def test_a_label_that_a_policy_adds_counts_too(namespace, unready, flags):
    namespace.apply(service(publishNotReadyAddresses=unready))
    with Webhook(
        namespace.cluster, namespace.name, lambda pod: pod["metadata"]["labels"].update(app="web"), mutating=True
    ):
        assert namespace.secure("shell", *flags, "--", "true").returncode == 77
