"""`shell --like`"""

import json

import pytest

from tests.harness.cluster.waiting import wait_until
from tests.harness.results import drafted, main_container, output, usage_error, variables
from tests.harness.target_pods import RESTRICTED, container
from tests.harness.workloads import KINDS, template, workload


@pytest.mark.parametrize("word", KINDS)
def test_each_kind_lends_its_surroundings_and_not_its_identity(make_namespace, word):
    namespace = make_namespace(level=None)
    copied = {
        "serviceAccountName": "user",
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"no": "node"},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }
    toleration = {"key": "special", "operator": "Exists"}
    source = template(mounts=["data"], tolerations=[toleration], securityContext={"runAsUser": 9}, **copied)
    namespace.apply(workload(word, source))
    done = namespace.secure("shell", f"--like={word}/web", "--dry-run=server", "-ojson")
    pod = json.loads(output(done))
    copied["volumes"][0]["persistentVolumeClaim"]["readOnly"] = True
    assert {key: pod["spec"][key] for key in copied} == copied
    assert toleration in pod["spec"]["tolerations"]
    assert "app" not in pod["metadata"]["labels"]
    assert not {"ports", "readinessProbe"} & set(main_container(pod))
    assert (variables(pod)["A"], main_container(pod)["securityContext"]["runAsUser"]) == ("1", 9)
    assert b"NetworkPolicies" in done.stderr
    assert b"the server" not in done.stderr


def test_beside_a_live_workload_it_shares_the_node_and_is_not_adopted(make_namespace):
    namespace = make_namespace(level=None)
    (namespace.local_volume("data-web-0") / "file").write_text("kept\n")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    namespace.apply(workload("sts", template(mounts=["data"]), volumeClaimTemplates=claims))
    wait_until(lambda: any(pod["spec"].get("nodeName") for pod in namespace.pods()))
    script = "id -u; cat /data/file; grep -c ' /data .* ro,' /proc/mounts; test ! -e /var/run/secrets"
    done = namespace.secure("shell", "--like=sts/web", "--keep", "--", "sh", "-c", script)
    assert output(done) == "1234\nkept\n1\n"
    (ours,) = (pod for pod in namespace.pods() if pod["metadata"]["name"] != "web-0")
    assert "ownerReferences" not in ours["metadata"]
    assert json.dumps([namespace.cluster.node_name]) in json.dumps(ours["spec"]["affinity"])
    assert namespace.kubectl("get", "pods", "-lapp=web", "-oname").stdout == "pod/web-0\n"


def test_a_root_image_falls_back_to_our_user(namespace):
    namespace.apply(workload("deploy", template("root"), replicas=0))
    assert output(namespace.secure("shell", "--like=deploy/web", "--", "sh", "-c", "id -u; echo $A")) == "65532\n1\n"
    assert namespace.pods() == []


def test_a_projected_token_comes_only_with_the_service_account_flag(namespace):
    volume = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}
    namespace.apply(workload("deploy", template(mounts=["token"], volumes=[volume]), replicas=0))
    assert "volumes" not in drafted(namespace, "shell", "--like=deploy/web")["spec"]
    asked = drafted(namespace, "shell", "--like=deploy/web", "--service-account=user", "--env=A=2", "--image=other")
    assert [volume["name"] for volume in asked["spec"]["volumes"]] == ["token"]
    assert (variables(asked)["A"], main_container(asked)["image"]) == ("2", "other")


def test_a_wrong_name_is_named(namespace):
    namespace.apply(workload("deploy", template(), replicas=0))
    assert "choose from app" in usage_error(namespace.secure("shell", "--like=deploy/web", "-c", "ap"))
    assert '"wbe" not found' in usage_error(namespace.secure("shell", "--like=deploy/wbe"))


def test_an_override_reaches_the_variables_that_are_built_from_it(namespace):
    namespace.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}, "data": {"DB_HOST": "prod"}})
    source = template()
    source["spec"]["containers"][0] |= {
        "envFrom": [{"configMapRef": {"name": "db"}}],
        "env": [
            {"name": "URL", "value": "postgres://$(DB_HOST)/$(DB)"},
            {"name": "DB", "value": "prod"},
            {"name": "LIST", "value": "a"},
            {"name": "LIST", "value": "$(LIST),b"},
        ],
    }
    namespace.cluster.api(
        "POST", f"/apis/apps/v1/namespaces/{namespace.name}/deployments", workload("deploy", source, replicas=0)
    )
    flags = ("--like=deploy/web", "--env=DB_HOST=staging", "--env=DB=x")
    assert (
        output(namespace.secure("shell", *flags, "--", "sh", "-c", "echo $URL $LIST")) == "postgres://staging/x a,b\n"
    )


def field(path):
    return {"fieldRef": {"fieldPath": path}}


def resource(name, **more):
    return {"resourceFieldRef": {"resource": name, **more}}


def test_the_copy_sees_what_the_workload_sees(namespace):
    references = {
        "APP": field("metadata.labels['app']"),
        "HASH": field("metadata.labels['pod-template-hash']"),
        "NOTE": field("metadata.annotations['note']"),
        "ABSENT": field("metadata.labels['absent']"),
        "MEMORY": resource("limits.memory", divisor="1Mi"),
        "CORES": resource("limits.cpu"),
        "MILLICORES": resource("requests.cpu", divisor="1m"),
        "PROXY": resource("requests.memory", containerName="proxy"),
    }
    files = [{"path": "labels", **field("metadata.labels")}, {"path": "note", **references["NOTE"]}]
    files.append({"path": "memory", **resource("limits.memory", containerName="app")})
    source = template(mounts=["info"], volumes=[{"name": "info", "downwardAPI": {"items": files}}])
    source["metadata"] = source["metadata"] | {"annotations": {"note": 'a "b"\n$(APP) $$'}}
    source["spec"]["terminationGracePeriodSeconds"] = 0
    source["spec"]["containers"][0] |= {
        "env": [{"name": name, "valueFrom": reference} for name, reference in references.items()],
        "resources": {"limits": {"memory": "96Mi", "cpu": "50m"}},
        "securityContext": RESTRICTED | {"readOnlyRootFilesystem": True, "runAsUser": 1234},
    }
    source["spec"]["containers"].append(container("proxy", resources={"requests": {"memory": "8Mi"}}))
    source["spec"]["initContainers"] = [container("migrate", command=["true"])]
    namespace.apply(workload("deploy", source))
    wait_until(lambda: any(pod["status"]["phase"] == "Running" for pod in namespace.pods()), 60)
    look = ("--", "sh", "-c", "env | grep -v ^HOSTNAME= | sort; tail /info/*; touch /tmp/x 2>&1; id")
    original = namespace.kubectl("exec", "deploy/web", *look).stdout
    output(namespace.secure("shell", "--keep", "-l=app=web", "--", "true"))  # A newer pod that its selector matches.
    done = namespace.secure("shell", "--like=deploy/web", *look)
    assert output(done) == original
    assert [text for text in ("MEMORY=96\n", "HOME=/app\n", "Read-only file") if text not in original] == []
    assert b"copied container app of deploy/web; left out: proxy, migrate (init)" in done.stderr

    flags = ("--like=deploy/web", "--memory=200Mi", "-l=app=mine")
    assert output(namespace.secure("shell", *flags, "--", "sh", "-c", "echo $APP $MEMORY")) == "mine 200\n"


@pytest.mark.parametrize(("given", "home"), [({"HOME": "/srv"}, "/srv"), ({}, "/tmp")])
def test_another_user_gets_a_home_only_if_the_workload_sets_none(namespace, given, home):
    namespace.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "env"}, "data": given})
    source = template("root")
    source["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "env"}}]
    namespace.apply(workload("deploy", source, replicas=0))
    assert (
        output(namespace.secure("shell", "--like=deploy/web", "--", "sh", "-c", "echo $HOME $USER"))
        == f"{home} nonroot\n"
    )


def test_the_copy_is_no_less_confined(make_namespace):
    namespace = make_namespace(level=None)
    profiles = {
        "seccompProfile": {"type": "Localhost", "localhostProfile": "app.json"},
        "appArmorProfile": {"type": "Localhost", "localhostProfile": "app"},
    }
    context = profiles | {"supplementalGroupsPolicy": "Strict"}
    namespace.apply(
        workload("deploy", template(securityContext=context, hostUsers=False, dnsPolicy="Default"), replicas=0)
    )
    pod = drafted(namespace, "shell", "--like=deploy/web")
    assert {name: main_container(pod)["securityContext"][name] for name in profiles} == profiles
    assert pod["spec"]["securityContext"]["supplementalGroupsPolicy"] == "Strict"
    assert (pod["spec"]["hostUsers"], pod["spec"]["dnsPolicy"]) == (False, "Default")
