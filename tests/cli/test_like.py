"""`shell --like`"""

import json

import pytest

from tests.cli.results import drafted, main_container, output, usage_error, variables
from tests.cluster.waiting import wait_until

LABELS = {"app": "web"}
KINDS = {
    "pod": ("v1", "Pod"),
    "deploy": ("apps/v1", "Deployment"),
    "sts": ("apps/v1", "StatefulSet"),
    "daemonsets.apps": ("apps/v1", "DaemonSet"),
    "ReplicaSet": ("apps/v1", "ReplicaSet"),
    "rc": ("v1", "ReplicationController"),
    "job": ("batch/v1", "Job"),
    "cj": ("batch/v1", "CronJob"),
}


def template(image="numeric", *, mounts=(), **spec) -> dict:
    container = {
        "name": "app",
        "image": f"lab.invalid/{image}:1",
        "command": ["sleep", "600"],
        "env": [{"name": "A", "value": "1"}],
        "ports": [{"containerPort": 80}],
        "readinessProbe": {"exec": {"command": ["true"]}},
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in mounts],
    }
    return {"metadata": {"labels": LABELS}, "spec": {"containers": [container], **spec}}


def workload(word: str, pod: dict, **more) -> dict:
    api, kind = KINDS[word]
    spec = {"template": pod, "selector": LABELS if word == "rc" else {"matchLabels": LABELS}}
    if word in ("job", "cj"):
        job = {"template": pod | {"spec": pod["spec"] | {"restartPolicy": "Never"}}}
        spec = job if word == "job" else {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}}
    spec = pod["spec"] if word == "pod" else spec | more
    return {"apiVersion": api, "kind": kind, "metadata": {"name": "web", "labels": LABELS}, "spec": spec}


@pytest.mark.parametrize("word", KINDS)
def test_each_kind_lends_its_surroundings_and_not_its_identity(make_space, word):
    space = make_space(level=None)
    copied = {
        "serviceAccountName": "user",
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"no": "node"},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }
    toleration = {"key": "special", "operator": "Exists"}
    source = template(mounts=["data"], tolerations=[toleration], securityContext={"runAsUser": 9}, **copied)
    space.apply(workload(word, source))
    done = space.secure("shell", f"--like={word}/web", "--dry-run=server", "-ojson")
    pod = json.loads(output(done))
    copied["volumes"][0]["persistentVolumeClaim"]["readOnly"] = True
    assert {key: pod["spec"][key] for key in copied} == copied
    assert toleration in pod["spec"]["tolerations"]
    assert "app" not in pod["metadata"]["labels"]
    assert not {"ports", "readinessProbe"} & set(main_container(pod))
    assert (variables(pod)["A"], main_container(pod)["securityContext"]["runAsUser"]) == ("1", 9)
    assert b"NetworkPolicies" in done.stderr
    assert b"the server" not in done.stderr


def test_beside_a_live_workload_it_shares_the_node_and_is_not_adopted(make_space):
    space = make_space(level=None)
    (space.local_volume("data-web-0") / "file").write_text("kept\n")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    space.apply(workload("sts", template(mounts=["data"]), volumeClaimTemplates=claims))
    wait_until(lambda: any(pod["spec"].get("nodeName") for pod in space.pods()))
    script = "id -u; cat /data/file; grep -c ' /data .* ro,' /proc/mounts; test ! -e /var/run/secrets"
    done = space.secure("shell", "--like=sts/web", "--keep", "--", "sh", "-c", script)
    assert output(done) == "1234\nkept\n1\n"
    (ours,) = (pod for pod in space.pods() if pod["metadata"]["name"] != "web-0")
    assert "ownerReferences" not in ours["metadata"]
    assert json.dumps([space.cluster.node_name]) in json.dumps(ours["spec"]["affinity"])
    assert space.kubectl("get", "pods", "-lapp=web", "-oname").stdout == "pod/web-0\n"


def test_a_root_image_falls_back_to_our_user(space):
    space.apply(workload("deploy", template("root"), replicas=0))
    assert output(space.secure("shell", "--like=deploy/web", "--", "sh", "-c", "id -u; echo $A")) == "65532\n1\n"
    assert space.pods() == []


def test_a_projected_token_comes_only_with_the_service_account_flag(space):
    volume = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}
    space.apply(workload("deploy", template(mounts=["token"], volumes=[volume]), replicas=0))
    assert "volumes" not in drafted(space, "shell", "--like=deploy/web")["spec"]
    asked = drafted(space, "shell", "--like=deploy/web", "--service-account=user", "--env=A=2", "--image=other")
    assert [volume["name"] for volume in asked["spec"]["volumes"]] == ["token"]
    assert (variables(asked)["A"], main_container(asked)["image"]) == ("2", "other")


def test_a_wrong_name_is_named(space):
    space.apply(workload("deploy", template(), replicas=0))
    assert "choose from app" in usage_error(space.secure("shell", "--like=deploy/web", "-c", "ap"))
    assert '"wbe" not found' in usage_error(space.secure("shell", "--like=deploy/wbe"))
