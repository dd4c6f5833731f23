"""Where a pod must have a controller, a throw-away one is launched through a Job."""

import time

import pytest

from tests.cli.test_volumes import UNTOUCHED, private_file, state
from tests.cluster.waiting import wait_until
from tests.negotiation.site import RUN, each
from tests.negotiation.stand_ins import gatekeeper

OWNED = "has(object.metadata.ownerReferences) && size(object.metadata.ownerReferences) > 0"
MESSAGE = "Naked pods get lost when we drain nodes. Use a Deployment or a Job."


def assert_nothing_is_left(site):
    assert site.jobs() == []
    assert wait_until(lambda: site.space.pods() == [], 15)


@pytest.mark.parametrize("message", [MESSAGE, None])
def test_a_shell_runs_once_and_leaves_nothing(site, message):
    name = site.vap(OWNED, message)
    outcome = site.secure("shell", "--", "sh", "-c", "cat; exit 3", input=b"piped")
    assert (outcome.code, outcome.stdout) == (3, "piped"), outcome.stderr
    assert [repair["policy"] for repair in outcome.repairs] == [name]
    assert_nothing_is_left(site)


def test_the_owner_is_a_real_job_and_its_pod_meets_the_other_rules(site):
    rules = {"c1": (lambda pod: pod["metadata"].get("ownerReferences"), "pod is not managed by a controller")}
    gatekeeper(site, rules)
    site.quota({"limits.memory": "1Gi"})
    site.vap(each("has(c.securityContext.readOnlyRootFilesystem)"))
    process = site.space.spawn("shell", "--", "sh", "-c", "echo up; cat")
    assert process.stdout.readline() == b"up\n", process.stderr.read()
    [job], [pod] = site.jobs(), site.space.pods()
    assert [owner["uid"] for owner in pod["metadata"]["ownerReferences"]] == [job["metadata"]["uid"]]
    assert (job["spec"]["backoffLimit"], "ttlSecondsAfterFinished" in job["spec"]) == (0, True)
    process.terminate()
    assert process.wait(30) == 143
    assert_nothing_is_left(site)


def test_cleanup_removes_the_job_of_a_killed_shell(site):
    site.vap(OWNED, MESSAGE)
    process = site.space.spawn("shell", "--", "sh", "-c", "echo up; sleep 300")
    assert process.stdout.readline() == b"up\n", process.stderr.read()
    process.kill()
    wait_until(lambda: all(pod["status"]["phase"] in ("Succeeded", "Failed") for pod in site.space.pods()))
    done = site.space.secure("cleanup")
    assert done.returncode == 0, done.stderr
    assert_nothing_is_left(site)


def test_run_with_rm(site):
    site.vap(OWNED, MESSAGE)
    outcome = site.secure(*RUN, "--rm", "--attach", "--", "sh", "-c", "echo once; exit 4")
    assert (outcome.code, outcome.stdout) == (4, "once\n"), outcome.stderr
    assert_nothing_is_left(site)


def test_a_plain_run_is_refused(site):
    site.vap(OWNED, MESSAGE)
    assert MESSAGE in site.refused(*RUN).stderr


def test_a_dry_run_makes_no_job(site):
    name = site.vap(OWNED, MESSAGE)
    assert [repair["policy"] for repair in site.admitted().repairs] == [name]
    assert (site.jobs(), site.space.pods()) == ([], [])


def test_a_job_whose_pod_is_refused_too_ends_in_77(site):
    message = "Bare pods are not allowed: every pod must be owned by a ReplicaSet"
    site.vap(f"{OWNED} && object.metadata.ownerReferences[0].kind == 'ReplicaSet'", message)
    assert message in site.refused("shell", "--", "true", timeout=20).stderr


def test_without_the_right_to_make_jobs(make_site):
    site = make_site(rules=[{"apiGroups": [""], "resources": ["pods", "pods/exec", "pods/attach"], "verbs": ["*"]}])
    site.vap(OWNED, MESSAGE)
    assert "jobs" in site.refused("shell", "--", "true").stderr


def give_controllers_pods_an_fs_group(pod):
    """Only the Job controller sets this finalizer."""
    if "batch.kubernetes.io/job-tracking" in pod["metadata"].get("finalizers", []):
        pod["spec"]["securityContext"]["fsGroup"] = 7


@pytest.mark.parametrize("command", [("shell",), (*RUN, "--rm", "--attach")], ids=["shell", "run"])
def test_an_fs_group_that_only_the_controllers_pod_gets_never_reaches_the_claim(site, proxy, command):
    site.vap(OWNED, MESSAGE)
    site.webhook(give_controllers_pods_an_fs_group, mutating=True)
    file = private_file(site.space)
    proxy.hooks.append(lambda request: time.sleep(2) if request.line.startswith("DELETE") else None)
    outcome = site.secure(*command, "--mount=pvc:data", "--", "true", through=proxy)
    assert (outcome.code, state(file)) == (77, UNTOUCHED), outcome.stderr
    assert "--fs-group 7" in outcome.hints
    assert_nothing_is_left(site)


@pytest.mark.parametrize(
    "rule",
    ["object.spec.volumes.all(v, v.persistentVolumeClaim.claimName == 'data')", "!has(object.spec.schedulingGates)"],
    ids=["no other claim", "no gates"],
)
def test_a_writable_claim_works_under_a_job_with_room_for_one_pod(site, rule):
    site.vap(OWNED, MESSAGE)
    site.vap(f"!has(object.spec.volumes) || {rule}")
    site.quota({"pods": "1"})
    folder = site.space.local_volume("data")
    folder.chmod(0o777)
    site.admitted(*RUN, "--rm", "--attach", "--mount=pvc:data", "--", "sh", "-c", "echo ran >> /mnt/data/runs")
    assert (folder / "runs").read_text() == "ran\n"
    assert_nothing_is_left(site)
