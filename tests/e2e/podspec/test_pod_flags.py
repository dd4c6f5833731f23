"""The flags, as a real pod sees them."""

import json

import pytest

from tests.harness.results import main_container, output, usage_error
from tests.harness.target_pods import get, start

TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


def test_the_default_shell_has_no_privilege_and_no_token(namespace):
    script = f"id -u; id -g; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status; touch ~/a && test ! -e {TOKEN}"
    words = output(namespace.secure("shell", "--", "sh", "-c", script)).split()
    assert words == ["65532", "65532", "CapBnd:", "0" * 16, "NoNewPrivs:", "1", "Seccomp:", "2"]


def test_every_flag_reaches_the_shell(namespace):
    namespace.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"k": "map\n"}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": "secret\n"}},
    )
    flags = (
        "--image=lab.invalid/dash:1 --uid=1000 --gid=2000 --fs-group=3000 --workdir=/etc --cpu=10m:1 --mem=64Mi "
        "--service-account=user --priority-class=system-cluster-critical --image-pull-secret=a,b --keep "
        "--cap-add=cap_net_bind_service --mount=cm/c --mount=secret:s:/s -l a=b --annotations=c=d,e --env=A=1"
    )
    script = f'id -u; id -G; pwd; cat /mnt/c/k /s/k; echo "$B"; grep CapBnd /proc/1/status | cut -f2; test -s {TOKEN}'
    done = namespace.secure("shell", *flags.split(), "--env=B=$$ $(A) é", "--", "sh", "-c", script)
    assert output(done).splitlines() == ["1000", "2000 3000", "/etc", "map", "secret", "$$ $(A) é", f"{1 << 10:016x}"]
    (pod,) = namespace.pods()
    assert (pod["metadata"]["labels"]["a"], pod["metadata"]["annotations"]["c"]) == ("b", "d,e")
    assert pod["spec"]["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}]
    assert pod["spec"]["priorityClassName"] == "system-cluster-critical"
    assert main_container(pod)["resources"] == {
        "requests": {"cpu": "10m", "memory": "64Mi"},
        "limits": {"cpu": "1", "memory": "64Mi"},
    }


def test_uid_image_keeps_the_images_user(namespace):
    done = namespace.secure("shell", "--image=lab.invalid/numeric:1", "--uid=image", "--", "cat", "/app/private")
    assert output(done) == "only uid 1234 reads this\n"


@pytest.mark.parametrize(("image", "flags", "ids"), [("numeric", [], "1234 1234"), ("root", ["--gid=7"], "65532 7")])
def test_run_keeps_only_a_numeric_non_root_user(namespace, image, flags, ids):
    line = ["run", "web", f"--image=lab.invalid/{image}:1", "--rm", "--attach", *flags]
    assert output(namespace.secure(*line, "--", "sh", "-c", "echo $(id -u) $(id -g)")) == f"{ids}\n"


def test_run_hands_arguments_to_the_entrypoint(namespace):
    line = ["run", "web", "--image=lab.invalid/entrypoint:1", "--uid=5", "--rm", "--attach", "--env=A=1"]
    assert output(namespace.secure(*line, "--", "$$", "$(A)", "$(HOME)")) == "entrypoint: $$ 1 $(HOME)\n"


def test_expose_makes_a_service_for_this_pod_alone(namespace):
    done = namespace.secure("run", "web", "--image=lab.invalid/distroless:1", "--port=8080", "--expose")
    assert output(done) == "service/web created\npod/web created\n"
    assert json.loads(namespace.kubectl("get", "service/web", "-ojson").stdout)["spec"]["selector"] == {"run": "web"}
    assert namespace.pods()[0]["metadata"]["labels"]["run"] == "web"


def test_a_named_and_patched_shell_on_a_read_only_root(policy_namespace):
    namespace = policy_namespace.namespace
    runtime_class = {"metadata": {"name": namespace.name}, "handler": "runc"}
    policy_namespace.create("/apis/node.k8s.io/v1/runtimeclasses", runtime_class)
    patch = {"spec": {"hostname": "patched", "containers": [{"name": "shell", "env": [{"name": "A", "value": "1"}]}]}}
    flags = (
        "--name=mine --read-only-root --mount=emptydir:16Mi:/scratch --node-selector=kubernetes.io/os=linux "
        f"--toleration=gpu=a:NoSchedule --runtime-class={namespace.name}"
    )
    script = "hostname; echo $A; touch /tmp/a /scratch/a && awk '$2 == \"/\" {print substr($4, 1, 2)}' /proc/mounts"
    outcome = policy_namespace.admitted(
        "shell", *flags.split(), "--overrides", json.dumps(patch), "--", "sh", "-c", script
    )
    assert (outcome.stdout.split(), outcome.report["pod"], namespace.pods()) == (["patched", "1", "ro"], "mine", [])


def test_a_taken_name_leaves_its_pod_alone(namespace):
    before = get(start(namespace))["metadata"]
    assert "pod web already exists" in usage_error(namespace.secure("shell", "--name=web", "--", "true"))
    after = get(namespace)["metadata"]
    assert (after["uid"], after.get("deletionTimestamp")) == (before["uid"], None)


def test_a_taken_name_is_refused_for_someone_who_cannot_see_it(make_namespace):
    rules = [{"apiGroups": [""], "resources": ["pods", "pods/exec"], "verbs": ["create", "delete"]}]
    namespace = start(make_namespace(rules=rules))
    done = namespace.secure("shell", '--overrides={"metadata": {"name": "web"}}', "--", "true")
    assert "already exists" in usage_error(done)
    assert "deletionTimestamp" not in get(namespace)["metadata"]
