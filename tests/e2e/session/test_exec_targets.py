"""Which container `exec` enters, and what it says first."""

import json
from itertools import pairwise

import pytest

from kubectl_secure.api.workloads import preference
from kubectl_secure.session.elevation import elevations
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


@pytest.mark.parametrize(
    "words",
    [(), ("",), ("web", "ls"), ("web", "-f", "x"), ("web", "--uid=0"), ("web", "--dry-run=server"), ("web", "-oyaml")],
)
def test_bad_usage(workstation, words):
    assert "kubeconfig" not in usage_error(workstation.secure("exec", *words))


@pytest.mark.parametrize("text", ["", "[", "kind: Pod", "items: [1]", "kind: Pod\n---\nkind: Pod"])
def test_a_manifest_that_names_no_one_object(workstation, text):
    assert workstation.secure("exec", "-f", "-", input=text.encode()).returncode == 65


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


@pytest.mark.parametrize(
    ("fields", "spec", "expected"),
    [
        ({"securityContext": {"privileged": True}}, {}, ["privileged container app"]),
        ({}, {"hostPID": True, "hostNetwork": True}, ["the host's network", "the host's processes"]),
        ({"env": [{"name": "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"}]}, {}, ["AWS identity"]),
        (
            {"env": [{"name": "AZURE_FEDERATED_TOKEN_FILE"}, {"name": "AZURE_CLIENT_ID", "value": "7"}]},
            {},
            ["Azure identity 7"],
        ),
        ({"env": [{"name": "AZURE_CLIENT_ID", "value": "7"}]}, {}, []),
    ],
)
def test_elevations(fields, spec, expected):
    assert elevations({"spec": pod_spec(container(**fields), **spec)}, None) == expected


def test_pods_are_ranked_as_kubectl_ranks_them():
    def pod(phase="Running", node="n", ready=None, restarts=0, **metadata):
        conditions = [{"type": "Ready", "status": "True", "lastTransitionTime": ready}] if ready else []
        status = {"phase": phase, "conditions": conditions, "containerStatuses": [{"restartCount": restarts}]}
        return {"metadata": {"creationTimestamp": "1", **metadata}, "spec": {"nodeName": node}, "status": status}

    ranked = [
        *(pod(ready="1"), pod(ready="2"), pod(ready="1", deletionTimestamp="3")),
        *(pod(), pod(creationTimestamp="2"), pod(restarts=1), pod("Pending"), pod("Pending", node=None)),
    ]
    assert all(preference(better) < preference(worse) for better, worse in pairwise(ranked))
