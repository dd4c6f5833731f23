"""Pod templates inside custom resources. Offline and online, they must get the same verdicts."""

import json

import pytest
import yaml

from tests.harness.sample_workloads import CONTAINER, HARDENED, workload

HARDENED_CONTAINER = CONTAINER | {"securityContext": HARDENED}
PRIVILEGED = CONTAINER | {"securityContext": {"privileged": True}}


def custom_resource(kind, spec, group="example.com"):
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
        ("/spec/template/spec", custom_resource("Rollout", {"template": template(container)})),
        ("/spec/tasks/0/template/spec", custom_resource("Job", {"tasks": [{"template": template(container)}]})),
        (
            "/spec/roles/a~1b/template/spec",
            custom_resource("Train", {"roles": {"a/b": {"template": template(container)}}}),
        ),
        (
            "/spec/template/spec",
            custom_resource("Service", {"template": template(without(container, "name"), timeoutSeconds=5)}),
        ),
        (
            "/spec/template/spec",
            custom_resource("StatefulSet", {"template": template(mounting), "volumeClaimTemplates": claims}),
        ),
        ("/spec/podSpec", custom_resource("Runner", {"podSpec": {"containers": [container]}})),
        ("/spec/template/spec", custom_resource("Set", {"template": template(container | {"injectPolicy": "After"})})),
        ("/spec/manifest/spec", custom_resource("Object", {"manifest": {"kind": "Pod", **template(container)}})),
        ("/spec/podTemplate/spec", custom_resource("Search", {"podTemplate": template(without(container, "image"))})),
        ("/objects/0/spec/template/spec", {"apiVersion": "v1", "kind": "Template", "objects": [wrapped]}),
    ]


@pytest.fixture(params=["offline", "online"])
def check(request):
    runner = request.getfixturevalue("workstation" if request.param == "offline" else "namespace")
    flags = ["--offline"] if request.param == "offline" else []

    def run(*objects, code):
        done = runner.secure("check", *flags, "-f", "-", "-o", "json", input=yaml.safe_dump_all(objects).encode())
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
    report = check(*(each for _, each in shapes(HARDENED_CONTAINER)), code=0)
    assert (report["counts"]["pass"], report["notChecked"]) == (len(pointers), [])


def test_each_template_of_an_object_has_its_own_verdict(check):
    cluster = custom_resource(
        "RayCluster",
        {"head": {"template": template(HARDENED_CONTAINER)}, "workers": [{"template": template(CONTAINER)}]},
    )
    verdicts = [(result["template"], result["status"]) for result in check(cluster, code=77)["results"]]
    assert verdicts == [("/spec/head/template", "pass"), ("/spec/workers/0/template", "fail")]


def test_what_a_partial_template_omits_has_no_verdict(check):
    [result] = check(custom_resource("Search", {"podTemplate": template({"name": "app"})}), code=69)["results"]
    assert (result["findings"], "only part of a pod" in result["unverified"]) == ([], True)


def test_a_lone_container_or_setting_fails_for_what_it_states(check):
    workflow = custom_resource(
        "Workflow", {"templates": [{"container": PRIVILEGED}, {"container": HARDENED_CONTAINER}]}
    )
    run = custom_resource("TaskRun", {"podTemplate": {"hostNetwork": True}})
    first, second = check(workflow, run, code=77)["results"]
    assert privileged_fields(first) == ["/spec/templates/0/container/securityContext/privileged"]
    assert [each["fields"][0]["pointer"] for each in second["findings"]] == ["/spec/podTemplate/hostNetwork"]


HOST_PATH = [{"name": "e", "emptyDir": {}}, {"name": "h", "hostPath": {"path": "/"}}]
# The spec of a custom resource, and the fields at which it fails.
STATED = [
    ({"image": "i", "hostNetwork": True, "volumes": HOST_PATH}, ["hostNetwork", "volumes/1/hostPath"]),
    ({"securityContext": {"runAsUser": 0, "runAsNonRoot": True, "fsGroup": 1}}, ["securityContext/runAsUser"]),
    ({"mainPart": {"securityContext": {"privileged": True}}}, ["mainPart/securityContext/privileged"]),
    ({"values": {"containerSecurityContext": {"privileged": True}}}, ["values/containerSecurityContext/privileged"]),
    ({"containers": [{"ports": [{"containerPort": 1, "hostPort": 1}]}]}, ["containers/0/ports/0/hostPort"]),
    ({"patches": [{"template": template(HARDENED_CONTAINER, hostPID=True)}]}, ["patches/0/template/spec/hostPID"]),
]


def test_a_forbidden_setting_fails_wherever_it_is_stated(check):
    results = check(*(custom_resource("App", spec) for spec, _ in STATED), code=77)["results"]
    for result, (_, fields) in zip(results, STATED, strict=True):
        found = {field["pointer"] for each in result["findings"] for field in each["fields"]}
        assert found >= {f"/spec/{field}" for field in fields}


def test_a_fragment_that_states_nothing_forbidden_is_not_checked(check):
    mounting = HARDENED_CONTAINER | {"volumeMounts": [{"name": "added-by-the-operator", "mountPath": "/v"}]}
    specs = [
        {"patchesStrategicMerge": [{"kind": "Deployment", "spec": {"template": template(CONTAINER)}}]},
        {"override": {"statefulSet": {"spec": {"template": template(CONTAINER)}}}},
        {"values": {"podSpec": {"containers": [{"name": "a", "image": {"tag": "1"}}]}}},
        {"templates": [{"containerSet": {"containers": [CONTAINER]}}]},
        {"containers": [mounting]},
        {"template": {"spec": {"volumes": [{"name": "disk", "containerDisk": {"image": "i"}}]}}},
    ]
    policy = custom_resource("PodSecurityPolicy", {"hostNetwork": True}) | {"apiVersion": "policy/v1beta1"}
    report = check(workload(), policy, *(custom_resource("App", spec) for spec in specs), code=0)
    assert (len(report["results"]), len(report["notChecked"])) == (1, len(specs) + 1)


def test_a_forbidden_setting_on_which_the_server_gives_no_answer_is_not_verified(namespace):
    stray = custom_resource("App", {"hostPID": True}) | {"metadata": {"name": "x", "namespace": "absent"}}
    assert namespace.secure("check", input=yaml.safe_dump_all([workload(), stray]).encode()).returncode == 69


def test_a_probe_may_leave_its_port_to_the_operator(check):
    check(
        custom_resource(
            "Service", {"template": template(HARDENED_CONTAINER | {"readinessProbe": {"httpGet": {"path": "/"}}})}
        ),
        code=0,
    )


def test_a_pod_that_is_invalid_as_written_still_fails_for_what_it_states(check):
    container = PRIVILEGED | {"volumeMounts": [{"name": "absent", "mountPath": "/v"}]}
    [result] = check(custom_resource("Service", {"template": template(container)}), code=77)["results"]
    assert privileged_fields(result) == ["/spec/template/spec/containers/0/securityContext/privileged"]


def test_a_container_whose_name_is_not_a_string_is_no_crash(namespace):
    rollout = custom_resource("Rollout", {"template": template(HARDENED_CONTAINER | {"name": ["app"]})})
    assert namespace.secure("check", input=yaml.safe_dump(rollout).encode()).returncode == 69


def test_a_field_in_the_wrong_case_is_no_custom_field(check):
    slips = [template(HARDENED_CONTAINER | {"securitycontext": {}}), template(HARDENED_CONTAINER, HostPID=True)]
    results = check(*(custom_resource("Rollout", {"template": each}) for each in slips), code=77)["results"]
    remedies = [[finding["remedy"] for finding in result["findings"]] for result in results]
    assert remedies == [["Spell it securityContext."], ["Spell it hostPID."]]


def test_objects_with_no_pod_are_listed_and_do_not_fail(check):
    others = [
        custom_resource(
            "ClusterPolicy", {"rules": [{"validate": {"pattern": template({"image": "*:*"})}}]}, "kyverno.io"
        ),
        custom_resource("Storage", {"containers": [{"name": "blobs"}]}),
        custom_resource("Workflow", {"templates": [{"container": CONTAINER | {"securityContext": {"runAsUser": 5}}}]}),
        custom_resource("Rollout", {"workloadRef": {"name": "web"}}) | {"status": {"template": template(PRIVILEGED)}},
    ]
    report = check(workload(), *others, code=0)
    assert [each["kind"] for each in report["notChecked"]] == [each["kind"] for each in others]


def test_a_template_of_the_wrong_shape_is_no_pass_and_no_crash(check):
    odd = [{"volumes": "v"}, {"initContainers": [1]}, {"securityContext": []}]
    odd = [template(PRIVILEGED, **spec) for spec in odd] + [template(PRIVILEGED) | {"metadata": "m"}]
    odd.append(template({"name": 1, "volumeMounts": 3, "securityContext": {"privileged": "yes"}}))
    assert check(*(custom_resource("Rollout", {"template": each}) for each in odd), code=77)["counts"]["pass"] == 0


@pytest.mark.parametrize("mode", [["--offline"], []], ids=["offline", "online"])
def test_fix_edits_whole_templates_only(namespace, mode):
    rollout = custom_resource("Rollout", {"selector": {"matchLabels": {"app": "x"}}, "template": template(CONTAINER)})
    done = namespace.secure("fix", *mode, "--uid=image", input=yaml.safe_dump(rollout).encode())
    assert done.returncode == 0, done.stderr
    assert b"1 passed" in namespace.secure("check", input=done.stdout).stdout
    others = [
        custom_resource("Rollout", {"template": template(CONTAINER)}),
        custom_resource(
            "RayCluster",
            {"head": {"template": template(HARDENED_CONTAINER)}, "workers": [{"template": template(CONTAINER)}]},
        ),
        custom_resource("Kustomization", {"patches": [rollout]}),
    ]
    text = yaml.safe_dump_all(others).encode()
    done = namespace.secure("fix", *mode, "--uid=1000", input=text)
    assert (done.returncode, done.stdout) == (77, text)
    assert b"RayCluster/x, in spec.workers[0].template: not edited" in b" ".join(done.stderr.split())
