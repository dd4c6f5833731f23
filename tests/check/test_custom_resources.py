"""Pod templates inside custom resources, and the objects that have none."""

import json

import pytest
import yaml

from tests.check.test_online import CONTAINER, HARDENED, workload

TIDY = CONTAINER | {"securityContext": HARDENED}
PRIVILEGED = CONTAINER | {"securityContext": {"privileged": True}}


def custom(kind, spec, group="example.com"):
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": {"name": "x"}, "spec": spec}


def template(container, **spec):
    return {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [container], **spec}}


def without(container, key):
    return {name: value for name, value in container.items() if name != key}


def shapes(container):
    """By the pointer to the container."""
    mounting = container | {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    claims = [{"metadata": {"name": "data"}}]
    wrapped = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"template": template(container)}}
    return [
        ("/spec/template/spec", custom("Rollout", {"template": template(container)})),
        ("/spec/tasks/0/template/spec", custom("Job", {"tasks": [{"template": template(container)}]})),
        ("/spec/roles/a~1b/template/spec", custom("Train", {"roles": {"a/b": {"template": template(container)}}})),
        (
            "/spec/template/spec",
            custom("Service", {"template": template(without(container, "name"), timeoutSeconds=5)}),
        ),
        (
            "/spec/template/spec",
            custom("StatefulSet", {"template": template(mounting), "volumeClaimTemplates": claims}),
        ),
        ("/spec/podSpec", custom("Runner", {"podSpec": {"containers": [container]}})),
        ("/spec", custom("Prometheus", {"retention": "1d", "containers": [container | {"injectPolicy": "After"}]})),
        ("/spec/podTemplate/spec", custom("Search", {"podTemplate": template(without(container, "image"))})),
        ("/objects/0/spec/template/spec", {"apiVersion": "v1", "kind": "Template", "objects": [wrapped]}),
    ]


@pytest.fixture(params=["offline", "online"])
def check(request):
    station = request.getfixturevalue("offline" if request.param == "offline" else "space")
    flags = ["--offline"] if request.param == "offline" else []

    def run(*objects, code):
        done = station.secure("check", *flags, "-f", "-", "-o", "json", input=yaml.safe_dump_all(objects).encode())
        assert done.returncode == code, (done.stdout, done.stderr)
        return json.loads(done.stdout)

    return run


def privileged_fields(result):
    found = (finding for finding in result["findings"] if finding["rule"] == "privileged")
    return [field["pointer"] for finding in found for field in finding["fields"]]


def test_every_shape_of_template_is_judged(check):
    pointers, objects = zip(*shapes(PRIVILEGED), strict=True)
    found = [privileged_fields(result) for result in check(*objects, code=77)["results"]]
    assert found == [[f"{pointer}/containers/0/securityContext/privileged"] for pointer in pointers]
    report = check(*(each for _, each in shapes(TIDY)), code=0)
    assert (report["counts"]["pass"], report["notChecked"]) == (len(pointers), [])


def test_each_template_of_an_object_has_its_own_verdict(check):
    cluster = custom(
        "RayCluster", {"head": {"template": template(TIDY)}, "workers": [{"template": template(CONTAINER)}]}
    )
    verdicts = [(result["template"], result["status"]) for result in check(cluster, code=77)["results"]]
    assert verdicts == [("/spec/head/template", "pass"), ("/spec/workers/0/template", "fail")]


def test_what_a_partial_template_omits_has_no_verdict(check):
    [result] = check(custom("Search", {"podTemplate": template({"name": "app"})}), code=69)["results"]
    assert (result["findings"], "only part of a pod" in result["unverified"]) == ([], True)


def test_a_lone_container_or_setting_fails_for_what_it_states(check):
    workflow = custom("Workflow", {"templates": [{"container": PRIVILEGED}, {"container": TIDY}]})
    run = custom("TaskRun", {"podTemplate": {"hostNetwork": True}})
    first, second = check(workflow, run, code=77)["results"]
    assert privileged_fields(first) == ["/spec/templates/0/container/securityContext/privileged"]
    assert [each["fields"][0]["pointer"] for each in second["findings"]] == ["/spec/podTemplate/hostNetwork"]


def test_objects_with_no_pod_are_listed_and_do_not_fail(check):
    others = [
        custom("ClusterPolicy", {"rules": [{"validate": {"pattern": template({"image": "*:*"})}}]}, "kyverno.io"),
        custom("Storage", {"containers": [{"name": "blobs"}]}),
        custom("Workflow", {"templates": [{"container": CONTAINER | {"securityContext": {"runAsUser": 5}}}]}),
        custom("Rollout", {"workloadRef": {"name": "web"}}) | {"status": {"template": template(PRIVILEGED)}},
    ]
    report = check(workload(), *others, code=0)
    assert [each["kind"] for each in report["notChecked"]] == [each["kind"] for each in others]


def test_a_template_of_the_wrong_shape_is_no_pass_and_no_crash(check):
    odd = [{"volumes": "v"}, {"initContainers": [1]}, {"securityContext": []}]
    odd = [template(PRIVILEGED, **spec) for spec in odd] + [template(PRIVILEGED) | {"metadata": "m"}]
    odd.append(template({"name": 1, "volumeMounts": 3, "securityContext": {"privileged": "yes"}}))
    assert check(*(custom("Rollout", {"template": each}) for each in odd), code=77)["counts"]["pass"] == 0


@pytest.mark.parametrize("form", [[], ["-o", "sarif"]])
def test_what_was_not_checked_is_counted(offline, form):
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}}
    (offline.home / "app" / ".k8s").mkdir(parents=True)
    (offline.home / "app" / "all.yaml").write_text(yaml.safe_dump_all([workload(), settings, settings]))
    done = offline("check", "--offline", "-R", "-f", "app", *form)
    assert done.returncode == 0
    assert b"2 objects not checked, with no pod template: 2 ConfigMap" in done.stdout
    assert b"1 hidden or linked folder not checked; -f reads one: app/.k8s" in done.stdout


@pytest.mark.parametrize("mode", [["--offline"], []], ids=["offline", "online"])
def test_fix_edits_whole_templates_only(space, mode):
    cluster = custom("RayCluster", {"head": {"template": template(CONTAINER)}})
    cluster["spec"]["workers"] = [cluster["spec"]["head"], {"template": template(dict(CONTAINER))}]
    done = space.secure("fix", *mode, "--uid=image", input=yaml.safe_dump(cluster).encode())
    assert done.returncode == 0, done.stderr
    assert b"3 passed" in space.secure("check", input=done.stdout).stdout
    text = yaml.safe_dump(custom("Prometheus", {"containers": [CONTAINER]})).encode()
    done = space.secure("fix", *mode, "--uid=image", input=text)
    assert (done.returncode, done.stdout) == (77, text)
