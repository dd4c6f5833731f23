"""Where a pod must have a controller, a throw-away one is launched through a Job."""

import time

import pytest

from tests.harness.admission.policy_namespace import RUN, each
from tests.harness.admission.stand_ins import gatekeeper
from tests.harness.claims import UNTOUCHED, private_file, state
from tests.harness.cluster.waiting import wait_until

OWNED = "has(object.metadata.ownerReferences) && size(object.metadata.ownerReferences) > 0"
MESSAGE = "Naked pods get lost when we drain nodes. Use a Deployment or a Job."


def assert_nothing_is_left(policy_namespace):
    assert policy_namespace.jobs() == []
    assert wait_until(lambda: policy_namespace.namespace.pods() == [], 15)


@pytest.mark.parametrize("message", [MESSAGE, None])
def test_a_shell_runs_once_and_leaves_nothing(policy_namespace, message):
    name = policy_namespace.vap(OWNED, message)
    outcome = policy_namespace.secure("shell", "--", "sh", "-c", "cat; exit 3", input=b"piped")
    assert (outcome.code, outcome.stdout) == (3, "piped"), outcome.stderr
    assert [repair["policy"] for repair in outcome.repairs] == [name]
    assert_nothing_is_left(policy_namespace)


def test_the_owner_is_a_real_job_and_its_pod_meets_the_other_rules(policy_namespace):
    rules = {"c1": (lambda pod: pod["metadata"].get("ownerReferences"), "pod is not managed by a controller")}
    gatekeeper(policy_namespace, rules)
    policy_namespace.quota({"limits.memory": "1Gi"})
    policy_namespace.vap(each("has(c.securityContext.readOnlyRootFilesystem)"))
    process = policy_namespace.namespace.spawn("shell", "--", "sh", "-c", "echo up; cat")
    assert process.stdout.readline() == b"up\n", process.stderr.read()
    [job], [pod] = policy_namespace.jobs(), policy_namespace.namespace.pods()
    assert [owner["uid"] for owner in pod["metadata"]["ownerReferences"]] == [job["metadata"]["uid"]]
    assert (job["spec"]["backoffLimit"], "ttlSecondsAfterFinished" in job["spec"]) == (0, True)
    process.terminate()
    assert process.wait(30) == 143
    assert_nothing_is_left(policy_namespace)


def test_cleanup_removes_the_job_of_a_killed_shell(policy_namespace):
    policy_namespace.vap(OWNED, MESSAGE)
    process = policy_namespace.namespace.spawn("shell", "--", "sh", "-c", "echo up; sleep 300")
    assert process.stdout.readline() == b"up\n", process.stderr.read()
    process.kill()
    wait_until(
        lambda: all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in policy_namespace.namespace.pods())
    )
    done = policy_namespace.namespace.secure("cleanup")
    assert done.returncode == 0, done.stderr
    assert_nothing_is_left(policy_namespace)


def test_run_with_rm(policy_namespace):
    policy_namespace.vap(OWNED, MESSAGE)
    outcome = policy_namespace.secure(*RUN, "--rm", "--attach", "--", "sh", "-c", "echo once; exit 4")
    assert (outcome.code, outcome.stdout) == (4, "once\n"), outcome.stderr
    assert_nothing_is_left(policy_namespace)


def test_a_plain_run_is_refused(policy_namespace):
    policy_namespace.vap(OWNED, MESSAGE)
    assert MESSAGE in policy_namespace.refused(*RUN).stderr


def test_a_dry_run_makes_no_job(policy_namespace):
    name = policy_namespace.vap(OWNED, MESSAGE)
    assert [repair["policy"] for repair in policy_namespace.admitted().repairs] == [name]
    assert (policy_namespace.jobs(), policy_namespace.namespace.pods()) == ([], [])


def test_a_job_whose_pod_is_refused_too_ends_in_77(policy_namespace):
    message = "Bare pods are not allowed: every pod must be owned by a ReplicaSet"
    policy_namespace.vap(f"{OWNED} && object.metadata.ownerReferences[0].kind == 'ReplicaSet'", message)
    assert message in policy_namespace.refused("shell", "--", "true", timeout=20).stderr


def test_without_the_right_to_make_jobs(make_policy_namespace):
    policy_namespace = make_policy_namespace(
        rules=[{"apiGroups": [""], "resources": ["pods", "pods/exec", "pods/attach"], "verbs": ["*"]}]
    )
    policy_namespace.vap(OWNED, MESSAGE)
    assert "jobs" in policy_namespace.refused("shell", "--", "true").stderr


def give_controllers_pods_an_fs_group(pod):
    """Only the Job controller sets this finalizer."""
    if "batch.kubernetes.io/job-tracking" in pod["metadata"].get("finalizers", []):
        pod["spec"]["securityContext"]["fsGroup"] = 7


@pytest.mark.parametrize("command", [("shell",), (*RUN, "--rm", "--attach")], ids=["shell", "run"])
def test_an_fs_group_that_only_the_controllers_pod_gets_never_reaches_the_claim(policy_namespace, proxy, command):
    policy_namespace.vap(OWNED, MESSAGE)
    policy_namespace.webhook(give_controllers_pods_an_fs_group, mutating=True)
    file = private_file(policy_namespace.namespace)
    proxy.hooks.append(lambda request: time.sleep(2) if request.line.startswith("DELETE") else None)
    outcome = policy_namespace.secure(*command, "--mount=pvc:data", "--", "true", through=proxy)
    assert (outcome.code, state(file)) == (77, UNTOUCHED), outcome.stderr
    assert "--fs-group 7" in outcome.hints
    assert_nothing_is_left(policy_namespace)


@pytest.mark.parametrize(
    "rule",
    ["object.spec.volumes.all(v, v.persistentVolumeClaim.claimName == 'data')", "!has(object.spec.schedulingGates)"],
    ids=["no other claim", "no gates"],
)
def test_a_writable_claim_works_under_a_job_with_room_for_one_pod(policy_namespace, rule):
    policy_namespace.vap(OWNED, MESSAGE)
    policy_namespace.vap(f"!has(object.spec.volumes) || {rule}")
    policy_namespace.quota({"pods": "1"})
    folder = policy_namespace.namespace.local_volume("data")
    folder.chmod(0o777)
    policy_namespace.admitted(
        *RUN, "--rm", "--attach", "--mount=pvc:data", "--", "sh", "-c", "echo ran >> /mnt/data/runs"
    )
    assert (folder / "runs").read_text() == "ran\n"
    assert_nothing_is_left(policy_namespace)
