"""What `fix` writes is admitted and runs on a real node, and what it cannot be sure of it leaves."""

import threading

import pytest
import yaml

from tests.harness.admission.policy_namespace import each, effective, pod_level
from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.webhook import deny
from tests.harness.sample_workloads import workload


def deployment(name, image, script, *, volumes=(), **container):
    manifest = workload(name=name, terminationGracePeriodSeconds=0, volumes=list(volumes))
    manifest["spec"]["replicas"] = 1
    command = ["sh", "-c", f"{script} && echo works && sleep 999"]
    app = {"name": "app", "image": f"lab.invalid/{image}:1", "command": command, **container}
    manifest["spec"]["template"]["spec"]["containers"] = [app]
    return manifest


def fix(namespace, *manifests, flags=(), code):
    """Returns the manifests, and stderr. Whenever it fails in these tests, it must have edited nothing."""
    text = yaml.safe_dump_all(manifests).encode()
    done = namespace.secure("fix", *flags, input=text)
    assert done.returncode == code, done.stderr.decode()
    assert code == 0 or done.stdout == text
    return list(yaml.safe_load_all(done.stdout)), " ".join(done.stderr.decode().split())


def assert_runs(namespace, manifests):
    namespace.apply(*manifests)
    for manifest in manifests:
        name = f"deploy/{manifest['metadata']['name']}"
        assert wait_until(lambda name=name: namespace.kubectl("logs", name, check=False).stdout, 60).endswith("works\n")


@pytest.mark.parametrize("mode", [["--offline"], []], ids=["offline", "online"])
def test_the_fixed_workloads_run(namespace, mode):
    (namespace.local_volume("data") / "log").write_text("root wrote this\n")
    namespace.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "stringData": {"key": "k"}})
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    claim = {"name": "v", "persistentVolumeClaim": {"claimName": "data"}}
    secret = {"name": "v", "secret": {"secretName": "key", "defaultMode": 0o400}}
    port = deployment("port", "root", "httpd -p 80", ports=[{"containerPort": 80}])
    store = deployment("store", "root", "date >> /v/log", volumes=[claim], **mount)
    reader = deployment("reader", "root", "cat /v/key", volumes=[secret], **mount)
    own_user = deployment("own-user", "numeric", "cat /app/private")

    assert "--uid image" in fix(namespace, port, own_user, flags=mode, code=77)[1]
    assert fix(namespace, store, reader, flags=[*mode, "--uid=1000"], code=77)[1].count("--fs-group N") == 2
    fixed = fix(namespace, port, store, reader, flags=[*mode, "--uid=1000", "--fs-group=2000"], code=0)[0]
    fixed += fix(namespace, own_user, flags=[*mode, "--uid=image"], code=0)[0]
    assert_runs(namespace, fixed)


def test_a_stated_user_and_a_read_only_root_wait_for_their_flags(policy_namespace):
    policy_namespace.vap("object.spec.?securityContext.?runAsUser.orValue(0) == 4242", "runAsUser must be 4242")
    policy_namespace.vap(
        each("c.?securityContext.?readOnlyRootFilesystem.orValue(false)"), "Root filesystem must be read-only."
    )
    app = deployment("app", "root", "test $(id -u) = 4242")
    for flags in ([], ["--uid=image"], ["--uid=1000"]):
        assert "Pass --uid N" in fix(policy_namespace.namespace, app, flags=[*flags, "--read-only-root"], code=77)[1]
    assert "Pass --read-only-root" in fix(policy_namespace.namespace, app, flags=["--uid=4242"], code=77)[1]
    assert_runs(
        policy_namespace.namespace,
        fix(policy_namespace.namespace, app, flags=["--uid=4242", "--read-only-root"], code=0)[0],
    )


def test_a_stated_group_gets_a_user_beside_it_and_runs(policy_namespace):
    policy_namespace.vap("object.spec.?securityContext.?runAsGroup.orValue(0) == 3000", "runAsGroup must be 3000")
    app = deployment("app", "numeric", "test $(id -g) = 3000")
    assert "needs a runAsUser" in fix(policy_namespace.namespace, app, flags=["--uid=image"], code=77)[1]
    app["spec"]["template"]["spec"]["containers"][0]["securityContext"] = {"runAsUser": 1234}
    assert_runs(policy_namespace.namespace, fix(policy_namespace.namespace, app, code=0)[0])


@pytest.mark.parametrize(
    ("field", "advice"), [("runAsUser", "--uid N"), ("runAsGroup", "range of groups"), ("fsGroup", "--fs-group N")]
)
def test_no_id_is_picked_from_a_range(policy_namespace, field, advice):
    message = f"{field} must be greater than or equal to 1000"
    policy_namespace.webhook(lambda pod: deny(message) if (pod_level(pod, field) or 0) < 1000 else None)
    app = workload(securityContext={} if field == "runAsUser" else {"runAsUser": 5})
    assert advice in fix(policy_namespace.namespace, app, code=77)[1]
    [fixed], _ = fix(policy_namespace.namespace, app, flags=["--uid=2000", "--fs-group=2000"], code=0)
    assert pod_level(fixed["spec"]["template"], field) == 2000


@pytest.mark.parametrize(
    ("field", "advice"),
    [("runAsGroup", "runAsGroup other than 7. Set runAsGroup"), ("fsGroup", "files of volume data")],
)
def test_a_policy_that_wants_a_group_says_what_to_decide(policy_namespace, field, advice):
    message = f"{field} must be between 1000 and 2000"
    policy_namespace.webhook(lambda pod: deny(message) if (pod_level(pod, field) or 0) < 1000 else None)
    app = workload(hardened=False, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "c"}}])
    assert advice in fix(policy_namespace.namespace, app, flags=["--uid=7"], code=77)[1]


@pytest.mark.parametrize(
    ("rule", "message", "context", "advice"),
    [
        ("has(c.securityContext.capabilities)", "Containers must drop ALL capabilities.", {}, "--uid image"),
        ("has(c.securityContext.capabilities)", "Containers must drop ALL capabilities.", {"runAsUser": 0}, "as root"),
        ("has(c.securityContext.appArmorProfile)", "appArmorProfile must be RuntimeDefault.", {}, "no AppArmor"),
    ],
)
def test_other_edits_that_would_stop_it_are_left(make_policy_namespace, rule, message, context, advice):
    policy_namespace = make_policy_namespace(level=None)
    policy_namespace.vap(each(rule), message)
    app = deployment("app", "root", "true", securityContext=context)
    assert advice in fix(policy_namespace.namespace, app, code=77)[1]


def test_a_policy_that_refuses_the_sysctl_stops_the_edit(policy_namespace):
    policy_namespace.vap("!has(object.spec.securityContext.sysctls)", "No sysctls.")
    app = deployment("app", "root", "httpd -p 80", ports=[{"containerPort": 80}])
    assert "would still fail" in fix(policy_namespace.namespace, app, flags=["--uid=1000"], code=77)[1]


@pytest.mark.parametrize("hardened", [True, False], ids=["first-layer", "behind-pod-security"])
@pytest.mark.parametrize("message", ["Pod does not meet the standard.", "readOnlyRootFilesystem must be true."])
def test_a_webhook_that_fails_open_in_mid_search_leaves_no_verdict(policy_namespace, hardened, message):
    """It refuses once and then hangs, so the API server admits every later pod after a second."""
    answered, done = threading.Event(), threading.Event()

    def judge(pod):
        if answered.is_set():
            done.wait(30)
        answered.set()
        return deny(message)

    policy_namespace.webhook(judge, timeout=1, failure_policy="Ignore")
    try:
        flags = ["--uid=image", "--read-only-root"]
        said = fix(
            policy_namespace.namespace,
            workload(hardened=hardened),
            workload(hardened=hardened, name="b"),
            flags=flags,
            code=69,
        )[1]
    finally:
        done.set()
    assert "0 passed, 0 failed, 2 not verified" in said and "failing open" in said


def test_a_webhook_that_fails_open_only_for_the_edited_pod_gets_it_no_edit(policy_namespace):
    edited = []

    def judge(pod):
        if effective(pod, "readOnlyRootFilesystem"):
            edited.append(pod)
            if len(edited) <= 2:
                threading.Event().wait(1.5)
        return deny("readOnlyRootFilesystem must be true.")

    policy_namespace.webhook(judge, timeout=1, failure_policy="Ignore")
    assert "and then did not" in fix(policy_namespace.namespace, workload(), flags=["--read-only-root"], code=69)[1]


def test_a_capability_that_may_be_added_back_is_not_what_is_dropped(make_policy_namespace):
    policy_namespace = make_policy_namespace(level=None)
    message = "Drop ALL capabilities; only NET_BIND_SERVICE may be added back"
    policy_namespace.vap(each("has(c.securityContext.capabilities)"), message)
    app = deployment("app", "root", "true", securityContext={"runAsUser": 5})
    [fixed], _ = fix(policy_namespace.namespace, app, code=0)
    assert effective(fixed["spec"]["template"], "capabilities") == {"drop": ["ALL"]}


def test_a_rule_that_names_no_field_is_reported_with_the_one_that_meets_it(policy_namespace):
    policy_namespace.vap(each("c.securityContext.?readOnlyRootFilesystem.orValue(false)"), "See the wiki.")
    said = fix(policy_namespace.namespace, workload(), code=77)[1]
    assert ("set readOnlyRootFilesystem: true" in said, "does not say which field" in said) == (True, False), said
