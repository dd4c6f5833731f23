"""`check` against the real API server."""

import json
import subprocess

import pytest
import yaml

from kubectl_secure.podspec.controllers import pod_of
from tests.harness.admission.policy_namespace import each
from tests.harness.cluster.waiting import wait_until
from tests.harness.cluster.webhook import deny
from tests.harness.sample_workloads import workload
from tests.harness.shared_data import shared


def check(namespace, *manifests, flags=(), code, **options):
    source = ("-f", "-") if manifests else ()
    done = namespace.secure("check", *source, *flags, input=yaml.safe_dump_all(manifests).encode(), **options)
    assert done.returncode == code, (done.stdout, done.stderr)
    return " ".join((done.stdout + done.stderr).decode().split())


KINDS = ["Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"]


def test_a_workload_whose_pods_would_be_refused_fails_where_kubectl_passes(namespace):
    loose = [workload(kind, hardened=False) for kind in KINDS]
    assert namespace.kubectl("apply", "--dry-run=server", "-f", "-", input=json.dumps(loose[1])).returncode == 0
    said = check(namespace, *loose, code=77)
    assert said.count("securityContext.allowPrivilegeEscalation") >= len(KINDS)
    assert namespace.user in check(namespace, *map(workload, KINDS), code=0)
    assert namespace.kubectl("get", "all", "-o", "name").stdout == ""


def test_what_exists_already_is_checked_as_it_is_now_written(namespace):
    namespace.apply(*(workload(kind, nodeSelector={"no": "node"}) for kind in KINDS))
    check(namespace, *map(workload, KINDS), code=0)
    for kind in ("Pod", "Deployment", "Job"):
        check(namespace, workload(kind, hardened=False), code=77)


def test_the_pod_is_the_controllers(policy_namespace):
    policy_namespace.vap("has(object.metadata.ownerReferences)", "No bare pods.")
    stateful = workload("StatefulSet")
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    stateful["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    stateful["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    check(policy_namespace.namespace, stateful, workload(), workload("CronJob"), code=0)
    assert "No bare pods" in check(policy_namespace.namespace, workload("Pod"), code=77)


def test_every_layer_is_reported_and_fix_edits_nothing_that_would_still_fail(policy_namespace):
    policy_namespace.vap(
        each("c.?securityContext.?readOnlyRootFilesystem.orValue(false)"), "Root filesystem must be read-only."
    )
    policy_namespace.vap("'team' in object.metadata.?labels.orValue({})", "The label `team` is required.")
    policy_namespace.vap(each("has(c.livenessProbe)"), "A livenessProbe is required.")
    policy_namespace.vap("object.spec.?securityContext.?runAsUser.orValue(0) == 4242", "runAsUser must be 4242")
    policy_namespace.quota({"limits.memory": "10Mi"})
    loose = workload(hardened=False, hostPID=True)
    said = check(policy_namespace.namespace, loose, code=77)
    layers = ["hostPID", "seccompProfile", "read-only", "`team`", "livenessProbe", "4242", "must specify limits.memory"]
    assert [layer for layer in layers if layer not in said] == []
    assert "exceeded" not in said

    text = yaml.safe_dump(loose).encode()
    fixed = policy_namespace.namespace.secure("fix", "-f", "-", "--uid=4242", "--read-only-root", input=text)
    assert (fixed.returncode, fixed.stdout) == (77, text)


def test_a_chart_may_define_its_own_service_account(namespace):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own"}}
    assert "defined in the input" in check(namespace, account, workload(serviceAccountName="own"), code=0)
    check(namespace, account, workload(serviceAccountName="own", hardened=False), code=77)
    assert "not found" in check(namespace, workload(serviceAccountName="own"), code=77)


def test_a_full_quota_is_a_note_and_a_mutation_is_shown(policy_namespace):
    policy_namespace.limit_range({"type": "Container", "default": {"cpu": "300m"}})
    assert "300m" in check(policy_namespace.namespace, workload(), code=0)
    policy_namespace.quota({"pods": "0"})
    assert "would not fit" in check(policy_namespace.namespace, workload(), code=0)


def test_a_pod_larger_than_the_whole_quota_fails(policy_namespace):
    policy_namespace.quota({"requests.cpu": "1"})
    large = workload()
    large["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "2"}}
    assert "more than the whole quota" in check(policy_namespace.namespace, large, code=77)


def test_latest_is_the_servers_version(make_namespace, namespace):
    """Root in a user namespace meets restricted only from v1.35."""
    root = workload(hostUsers=False)
    root["spec"]["template"]["spec"]["containers"][0]["securityContext"] |= {"runAsUser": 0, "runAsNonRoot": None}
    assert "runAsUser (psa)" in check(namespace, root, code=77)
    unlabelled = make_namespace(level=None)
    check(unlabelled, root, flags=["--level=restricted"], code=77)
    check(unlabelled, root, flags=["--level=restricted:v1.35"], code=0)
    for version in ("latest", "v1.36"):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        labels["pod-security.kubernetes.io/enforce-version"] = version
        metadata = {"name": unlabelled.name, "labels": labels}
        check(unlabelled, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, root, code=77)
    unlabelled.apply(root)
    assert "none baseline 1 1" in check(unlabelled, flags=[f"ns/{unlabelled.name}", "--level=restricted"], code=77)


def test_every_kustomization_is_checked(namespace):
    for name, hardened in (("loose", False), ("tidy", True)):
        (namespace.home / name).mkdir()
        (namespace.home / name / "web.json").write_text(json.dumps(workload(hardened=hardened)))
        (namespace.home / name / "kustomization.yaml").write_text("resources: [web.json]\n")
    assert "2 workloads: 1 passed, 1 failed" in check(namespace, flags=["-k", "loose", "-k", "tidy"], code=77)


def test_a_refused_pod_keeps_its_name_in_every_layer(policy_namespace):
    policy_namespace.webhook(lambda pod: deny(f"{pod['metadata']['name']} is not wanted"))
    assert "web is not wanted" in check(policy_namespace.namespace, workload("Pod", hardened=False), code=77)


def test_a_value_that_the_server_finds_invalid_gets_its_spelling(namespace):
    bad = workload()
    bad["spec"]["template"]["spec"]["containers"][0]["securityContext"]["procMount"] = "DefaultProcMount"
    assert "Spell it Default" in check(namespace, bad, code=77)


def test_a_missing_namespace_or_permission_is_not_verified(namespace, make_namespace, cluster):
    as_admin = ("--kubeconfig", cluster.admin_kubeconfig, "-n", "absent")
    assert "not found" in check(namespace, workload(), flags=as_admin, code=69)
    assert "not found" in check(namespace, flags=as_admin, code=69, stdin=subprocess.DEVNULL)
    narrow = make_namespace(rules=[{"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["*"]}])
    assert "cannot create" in check(narrow, workload(hardened=False), code=69)
    assert "may not list" in check(narrow, flags=("-n", narrow.name), code=69, stdin=subprocess.DEVNULL)


def test_no_workload_is_no_pass(namespace):
    check(namespace, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}}, code=65)
    check(namespace, code=65)


def test_throttling_is_waited_out(namespace, proxy):
    proxy.answer("dryRun", 429, times=3, headers={"Retry-After": "0"})
    check(namespace.through(proxy), workload(), code=0)
    assert all("dryRun=All" in line for line in proxy.lines if "/namespaces/" in line)


def test_an_admins_pass_under_pod_security_policy_is_unverified(make_namespace, psp_namespace, old_cluster):
    bare = make_namespace(old_cluster, psp=None)
    as_admin = ("--kubeconfig", old_cluster.admin_kubeconfig, "-n")
    assert "--as system:serviceaccount:" in check(bare, workload(), flags=(*as_admin, bare.name), code=69)


def test_a_live_sweep_asks_once_for_each_owner(make_namespace, proxy):
    namespace = make_namespace(level=None)
    running = workload(hardened=False, nodeSelector={"no": "node"})
    running["spec"]["replicas"] = 3
    namespace.apply(running, workload("CronJob"), workload("Pod", name="bare", nodeSelector={"no": "node"}))
    wait_until(lambda: len(namespace.pods()) == 4)
    check(namespace.through(proxy), flags=[f"ns/{namespace.name}"], code=0)
    assert sum("dryRun" in line for line in proxy.lines) == 3
    assert all("limit=" in line for line in proxy.lines if line.startswith("GET"))
    namespace.cluster.kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    assert wait_until(lambda: namespace.secure("check", "deploy/web").returncode == 77)


def test_migration_names_what_breaks_and_what_leans_on_mutation(make_namespace, old_cluster):
    rules = {field: {"rule": "RunAsAny"} for field in ("fsGroup", "seLinux", "supplementalGroups")}
    psp = rules | {"runAsUser": {"rule": "MustRunAsNonRoot"}, "volumes": ["*"], "hostPID": True}
    namespace = make_namespace(old_cluster, level=None, psp=psp)
    leaning = workload(name="leaning", nodeSelector={"no": "node"})
    del leaning["spec"]["template"]["spec"]["containers"][0]["securityContext"]["runAsNonRoot"]
    leaning["spec"]["replicas"] = 1
    namespace.apply(leaning)
    wait_until(namespace.pods)
    flags = (f"ns/{namespace.name}", "--level=restricted:v1.24")
    assert "passes only because" in check(namespace, flags=flags, code=0)
    namespace.apply(workload(name="host", hostPID=True))
    report = json.loads(namespace.secure("check", *flags, "-o", "json").stdout)
    assert '"privileged"' in json.dumps(report) and "hostPID" in json.dumps(report)


def test_public_workloads_get_the_verdict_of_their_real_pods(make_namespace):
    """The judge is the real controller: it makes a pod, or says in an event that it could not."""
    namespace = make_namespace(level="baseline")
    namespace.cluster.api(
        "POST", f"{namespace.path}/resourcequotas", {"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
    )
    wait_until(lambda: namespace.cluster.api("GET", f"{namespace.path}/resourcequotas/none")["status"].get("used"))
    manifests = []
    for path in sorted(shared("data/workloads").rglob("*.y*ml")):
        try:
            found = [each for each in yaml.safe_load_all(path.read_text()) if isinstance(each, dict)]
        except yaml.YAMLError:
            continue
        manifests += [each for each in found if each.get("kind") in (*KINDS, "ReplicationController")]
    for number, manifest in enumerate(manifests):
        manifest["metadata"] = {"name": f"w{number}"}
    done = namespace.secure(
        "check",
        "-f",
        "-",
        "-o",
        "json",
        input=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}).encode(),
    )
    ours = {each["name"]: each["status"] == "pass" for each in json.loads(done.stdout)["results"]}
    assert len(ours) == len(manifests) > 50

    def really(manifest):
        """With no room for any pod, one that admission lets through is stopped by the quota, which judges last."""
        api = manifest["apiVersion"]
        path = f"/{'apis' if '/' in api else 'api'}/{api}/namespaces/{namespace.name}/{manifest['kind'].lower()}s"
        if "replicas" in manifest["spec"]:
            manifest["spec"]["replicas"] = 1
        if manifest["kind"] == "DaemonSet":
            manifest["spec"]["template"]["spec"] |= {"nodeSelector": None, "affinity": None}
        answer = namespace.cluster.request("POST", path + "?fieldValidation=Strict", manifest)
        return None if answer.ok else "exceeded quota" in answer.text

    def from_events():
        events = namespace.cluster.api("GET", f"{namespace.path}/events?fieldSelector=reason=FailedCreate")["items"]
        verdicts = {
            event["involvedObject"]["name"].partition("-")[0]: "exceeded quota" in event["message"] for event in events
        }
        return all(name in verdicts for name, verdict in real.items() if verdict is None) and verdicts

    real = {manifest["metadata"]["name"]: really(manifest) for manifest in manifests}
    assert ours == real | wait_until(from_events, 60)
    assert set(ours.values()) == {True, False}


def test_a_pod_of_an_earlier_revision_proves_nothing(make_namespace):
    namespace = make_namespace(level=None)
    running = workload(nodeSelector={"no": "node"})
    running["spec"]["replicas"] = 1
    namespace.apply(running)
    wait_until(namespace.pods)
    paused = workload(hardened=False)
    paused["spec"] |= {"replicas": 1, "paused": True}
    namespace.kubectl("replace", "-f", "-", input=json.dumps(paused))
    check(namespace, flags=(f"ns/{namespace.name}", "--level=restricted"), code=77)


def test_the_inputs_own_namespace_and_accounts_count_only_where_they_apply(make_namespace):
    namespace = make_namespace(level=None)
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    stricter = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace.name, "labels": labels}}
    check(namespace, stricter, workload(hardened=False), code=77)
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own", "namespace": "elsewhere"}}
    check(namespace, account, workload(serviceAccountName="own"), code=77)


def test_an_exported_job(namespace):
    namespace.apply(workload("Job"))
    check(namespace, json.loads(namespace.kubectl("get", "job/web", "-o", "json").stdout), code=0)


def test_fix_does_not_take_a_bound_for_a_user_or_edit_a_patch(policy_namespace):
    policy_namespace.vap(
        "object.spec.?securityContext.?runAsUser.orValue(0) >= 1000", "runAsUser must be 1000 or higher"
    )
    text = yaml.safe_dump(workload()).encode()
    assert policy_namespace.namespace.secure("fix", input=text).stdout == text
    assert b"runAsUser: 2000" in policy_namespace.namespace.secure("fix", "--uid=2000", input=text).stdout
    assert policy_namespace.namespace.secure("fix", "--context=absent", input=text).stdout == text
    patch = workload(hardened=False)
    del patch["spec"]["selector"]
    text = yaml.safe_dump(patch).encode()
    assert policy_namespace.namespace.secure("fix", "--offline", input=text).stdout == text


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Job"])
def test_the_dry_run_pod_has_the_labels_and_owner_of_the_real_pod(namespace, kind):
    manifest = workload(kind, nodeSelector={"no": "node"})
    manifest["spec"] |= {"suspend": False} if kind == "Job" else {"replicas": 1}
    namespace.apply(manifest)
    [real] = wait_until(namespace.pods)
    ours = pod_of(manifest, namespace.name)
    assert ours["metadata"]["labels"].keys() == real["metadata"]["labels"].keys()
    assert ours["metadata"]["ownerReferences"][0]["kind"] == real["metadata"]["ownerReferences"][0]["kind"]


def test_a_manifest_that_cannot_be_sent_gets_the_schemas_findings(namespace):
    said = check(namespace, workload() | {"metadata": "web"}, code=77)
    assert "metadata must be a mapping" in said
    exported_job = workload("Job") | {"metadata": {"name": 5, "uid": "u"}, "spec": "none"}
    assert "spec must be a mapping" in check(namespace, exported_job, code=77)


def test_a_null_in_a_list_that_the_server_accepts(namespace):
    check(namespace, workload("Pod", imagePullSecrets=[None]), code=0)
