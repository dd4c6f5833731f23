"""Which container `exec` enters, and what it says first."""

import json

import pytest

from tests.harness.cluster.waiting import wait_until
from tests.harness.results import output, usage_error
from tests.harness.target_pods import container, get, pod_spec, rule, start

WHO = ("--", "sh", "-c", "echo $WHO")


def named(name):
    return container(name, env=[{"name": "WHO", "value": name}])


def test_every_kind_leads_to_a_pod_of_its_own(namespace):
    def template(name, **spec):
        return {"metadata": {"labels": {"app": name}}, "spec": pod_spec(named(name), **spec)}

    def make(api, kind, name, spec):
        return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}

    def selecting(name):
        return {"matchExpressions": [{"key": "app", "operator": "In", "values": [name]}]}

    kinds = {"deploy": "Deployment", "sts": "StatefulSet", "ds": "DaemonSet", "rs": "ReplicaSet"}
    objects = [
        make("apps/v1", kind, n, {"selector": selecting(n), "template": template(n)}) for n, kind in kinds.items()
    ]
    namespace.apply(
        *objects,
        make("v1", "ReplicationController", "rc", {"template": template("rc")}),
        make("batch/v1", "Job", "job", {"template": template("job", restartPolicy="Never")}),
        make("v1", "Service", "svc", {"selector": {"app": "sts"}, "clusterIP": "None"}),
        make("v1", "Service", "manual", {"clusterIP": "None"}),
        make("apps/v1", "Deployment", "none", {"replicas": 0, "selector": selecting("x"), "template": template("x")}),
    )
    for name in (*kinds, "rc", "job"):
        assert output(namespace.secure("exec", f"{name}/{name}", *WHO)) == f"{name}\n"
    assert output(namespace.secure("exec", "svc/svc", *WHO)) == "sts\n"
    assert "no selector" in usage_error(namespace.secure("exec", "svc/manual", *WHO))
    done = namespace.secure("exec", "deploy/none", "--pod-running-timeout=1s", *WHO)
    assert (done.returncode, b"gave up after 1 s" in done.stderr) == (69, True)

    manifest = namespace.home / "deploy.json"
    objects[0]["metadata"]["namespace"] = namespace.name
    manifest.write_text(json.dumps(objects[0]))
    assert output(namespace.secure("exec", "-f", manifest, *WHO)) == "deploy\n"
    assert "namespace" in usage_error(namespace.secure("exec", "-f", manifest, "-n", "other", *WHO))


def test_the_container_is_chosen_as_kubectl_does(namespace):
    annotations = {"kubectl.kubernetes.io/default-container": "b"}
    start(namespace, named("a"), named("b"))
    start(namespace, named("a"), named("b"), name="annotated", metadata={"annotations": annotations})
    done = namespace.secure("exec", "web", *WHO)
    assert (done.stdout, done.stderr.decode()) == (b"a\n", "note: " + namespace.kubectl("exec", "web", *WHO).stderr)
    for words, who in ((("web", "-q"), b"a\n"), (("web", "-c", "b"), b"b\n"), (("annotated",), b"b\n")):
        done = namespace.secure("exec", *words, *WHO)
        assert (done.stdout, done.stderr) == (who, b"")
    assert "a, b" in usage_error(namespace.secure("exec", "web", "-c", "c", *WHO))
    assert "not found" in usage_error(namespace.secure("exec", "absent", *WHO))


def test_what_has_ended_cannot_be_entered(namespace):
    ends = container("ends", command=["true"])
    start(namespace, ends, restartPolicy="Never", until="terminated")
    start(namespace, ends, container(), name="half", restartPolicy="Never", until="terminated")
    wait_until(lambda: get(namespace)["status"]["phase"] == "Succeeded")
    for pod, words in (("web", b"has completed"), ("half", b"is not running (Completed)")):
        done = namespace.secure("exec", pod, *WHO)
        assert (done.returncode, words in done.stderr, b"--like" in done.stderr) == (69, True, True), done.stderr


@pytest.mark.parametrize("reads_accounts", [True, False])
def test_elevated_access_is_said_in_one_line(make_namespace, reads_accounts):
    namespace = make_namespace(
        level=None, rules=None if reads_accounts else [rule("pods", "get"), rule("pods/exec", "get")]
    )
    metadata = {"name": "cloud", "annotations": {"iam.gke.io/gcp-service-account": "deployer@example.invalid"}}
    namespace.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    start(namespace, serviceAccountName="cloud", volumes=[{"name": "host", "hostPath": {"path": "/tmp"}}])
    done = namespace.secure("exec", "web", "--", "true")
    identity = ", Google Cloud identity deployer@example.invalid" if reads_accounts else ""
    assert (done.returncode, done.stderr.decode()) == (
        0,
        f"Warning: pod web has elevated access: host path /tmp{identity}\n",
    )
