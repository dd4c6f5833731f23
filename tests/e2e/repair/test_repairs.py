"""Each kind of repair, under the API server's own engines. It is the judge: what it admits, complies."""

import pytest
from kubernetes.utils import parse_quantity

from tests.harness.admission.policy_namespace import (
    DRY_RUN,
    RUN,
    SHELL,
    amount,
    container,
    each,
    effective,
    pod_level,
    probes,
)
from tests.harness.cluster.waiting import wait_until

POD = "object.spec.securityContext"
READ_ONLY = each("has(c.securityContext.readOnlyRootFilesystem) && c.securityContext.readOnlyRootFilesystem")
NO_VOLUMES = "!has(object.spec.volumes) || size(object.spec.volumes) == 0"
PROBES = each("has(c.livenessProbe) && has(c.readinessProbe)")
NO_STDIN = each("!(has(c.stdin) && c.stdin) && !(has(c.tty) && c.tty)")


def sized(side: str, resource: str, comparison: str = "") -> str:
    present = f"has(c.resources.{side}) && '{resource}' in c.resources.{side}"
    return each(f"{present} && quantity(c.resources.{side}['{resource}']).{comparison}" if comparison else present)


def between(low: str, value, high: str) -> bool:
    return parse_quantity(low) <= value <= parse_quantity(high)


# The expression, its author's message, and what is then true of the pod.
POLICIES = {
    "user pinned": (
        each("c.securityContext.runAsUser == 4242"),
        "Workloads in this project run as UID 4242.",
        lambda pod: effective(pod, "runAsUser") == 4242,
    ),
    "user in a range": (
        f"{POD}.runAsUser >= 20000 && {POD}.runAsUser <= 29999",
        "runAsUser has to be between 20000 and 29999 (see SEC-1042)",
        lambda pod: 20000 <= effective(pod, "runAsUser") <= 29999,
    ),
    "user above a floor": (
        each("c.securityContext.runAsUser > 100000"),
        "To stay clear of host accounts, pick a user ID greater than 100000",
        lambda pod: effective(pod, "runAsUser") > 100000,
    ),
    "user below a ceiling": (
        f"{POD}.runAsUser < 60000",
        "Our NFS filer cannot map UIDs of 60000 or more",
        lambda pod: 0 < effective(pod, "runAsUser") < 60000,
    ),
    "group from a list": (
        f"{POD}.runAsGroup in [3000, 3001]",
        "primary group (runAsGroup) should be one of: 3000, 3001",
        lambda pod: effective(pod, "runAsGroup") in (3000, 3001),
    ),
    "fsGroup": (
        f"has({POD}.fsGroup) && {POD}.fsGroup == 2000",
        "set spec.securityContext.fsGroup to 2000",
        lambda pod: pod_level(pod, "fsGroup") == 2000,
    ),
    "supplemental groups": (
        f"has({POD}.supplementalGroups) && {POD}.supplementalGroups.all(g, g >= 500 && g <= 600)",
        "Supplemental groups are mandatory and limited to 500-600.",
        lambda pod: 500 <= pod_level(pod, "supplementalGroups")[0] <= 600,
    ),
    "capability by name": (
        each("'NET_RAW' in c.securityContext.capabilities.drop"),
        "Every container has to drop NET_RAW explicitly",
        lambda pod: set(effective(pod, "capabilities")["drop"]) == {"ALL", "NET_RAW"},
    ),
    "AppArmor": (
        each("has(c.securityContext.appArmorProfile) && c.securityContext.appArmorProfile.type == 'RuntimeDefault'"),
        "Containers need to be confined by AppArmor",
        lambda pod: effective(pod, "appArmorProfile") == {"type": "RuntimeDefault"},
    ),
    "read-only root": (
        READ_ONLY,
        "Writable container filesystems aren't permitted in prod",
        lambda pod: effective(pod, "readOnlyRootFilesystem"),
    ),
    "memory limit": (
        sized("limits", "memory"),
        "Please cap your memory, the OOM killer took out a node last week",
        lambda pod: amount(pod, "limits", "memory"),
    ),
    "memory floor": (
        sized("requests", "memory", "compareTo(quantity('768Mi')) >= 0"),
        "request at least 768Mi of memory",
        lambda pod: amount(pod, "requests", "memory") >= parse_quantity("768Mi"),
    ),
    "CPU ceiling": (
        sized("limits", "cpu", "compareTo(quantity('40m')) <= 0"),
        "A CPU limit is needed, and may not exceed 40m",
        lambda pod: between("1m", amount(pod, "limits", "cpu"), "40m"),
    ),
    "guaranteed": (
        each("['cpu', 'memory'].all(r, c.resources.requests[r] == c.resources.limits[r])"),
        "Only Guaranteed QoS here: CPU and memory requests must equal limits",
        lambda pod: pod["status"]["qosClass"] == "Guaranteed",
    ),
    "ephemeral storage": (
        sized("limits", "ephemeral-storage"),
        "Declare how much scratch disk you need (ephemeral-storage limit)",
        lambda pod: amount(pod, "limits", "ephemeral-storage"),
    ),
    "no CPU limit": (
        sized("requests", "cpu") + " && " + each("!has(c.resources.limits) || !('cpu' in c.resources.limits)"),
        "Set a CPU request, but do not set CPU limits: they cause throttling",
        lambda pod: amount(pod, "requests", "cpu") and not amount(pod, "limits", "cpu"),
    ),
    "probes": (
        PROBES,
        "Health checks (liveness and readiness) are a must",
        lambda pod: probes(pod) == {"livenessProbe", "readinessProbe"},
    ),
    "pull policy": (
        each("c.imagePullPolicy == 'Always'"),
        "This is a shared cluster, so images must always be pulled",
        lambda pod: container(pod)["imagePullPolicy"] == "Always",
    ),
    "no stdin": (
        NO_STDIN,
        "Interactive containers are prohibited by the audit team",
        lambda pod: not container(pod).get("stdin"),
    ),
    "not our label": (
        "!has(object.metadata.labels) || !('app.kubernetes.io/managed-by' in object.metadata.labels)",
        "The label app.kubernetes.io/managed-by is reserved for Argo CD",
        lambda pod: "app.kubernetes.io/managed-by" not in pod["metadata"].get("labels", {}),
    ),
    "no annotations": (
        "!has(object.metadata.annotations) || object.metadata.annotations.all(k, k.startsWith('corp.example/'))",
        "Annotations outside corp.example/ are not accepted",
        lambda pod: not pod["metadata"].get("annotations"),
    ),
    "no variables": (
        each("!has(c.env)"),
        "Inline environment variables are forbidden; use a ConfigMap",
        lambda pod: "env" not in container(pod),
    ),
}


@pytest.mark.parametrize("wording", ["message", "expression"])
@pytest.mark.parametrize("case", POLICIES)
def test_a_validating_admission_policy(policy_namespace, case, wording):
    expression, message, holds = POLICIES[case]
    name = policy_namespace.vap(expression, message if wording == "message" else None)
    outcome = policy_namespace.admitted()
    assert holds(outcome.pod)
    assert {(repair["engine"], repair["policy"]) for repair in outcome.repairs} == {("vap", name)}
    assert name in outcome.stderr


def test_an_unguarded_expression_is_cured_by_setting_its_field(policy_namespace):
    policy_namespace.vap(each("c.securityContext.readOnlyRootFilesystem == true"), "No.")
    assert effective(policy_namespace.admitted().pod, "readOnlyRootFilesystem")


def test_a_pod_that_passes_is_left_alone(policy_namespace, proxy):
    policy_namespace.vap(each("c.securityContext.runAsNonRoot"))
    assert policy_namespace.admitted(through=proxy).repairs == []
    assert sum("dryRun" in line for line in proxy.lines) == 1


def test_a_read_only_root_keeps_tmp_and_home_writable(policy_namespace):
    policy_namespace.vap(READ_ONLY)
    script = "touch /tmp/a ~/b && awk '$2 == \"/\" {print substr($4, 1, 2)}' /proc/mounts"
    assert policy_namespace.admitted("shell", "--", "sh", "-c", script).stdout == "ro\n"


@pytest.mark.parametrize("message", [None, "emptyDir volumes fill up our nodes and are disabled"])
def test_a_read_only_root_where_volumes_are_banned(policy_namespace, message):
    policy_namespace.vap(READ_ONLY)
    policy_namespace.vap(NO_VOLUMES, message)
    assert (
        policy_namespace.admitted("shell", "--", "sh", "-c", "touch /tmp/a || echo read-only").stdout == "read-only\n"
    )


def test_the_scratch_volume_gets_a_size_where_one_is_required(policy_namespace):
    policy_namespace.vap(READ_ONLY)
    policy_namespace.vap(
        f"{NO_VOLUMES} || object.spec.volumes.all(v, has(v.emptyDir.sizeLimit))", "emptyDir needs a sizeLimit"
    )
    assert policy_namespace.admitted().pod["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]


def test_input_still_arrives_where_stdin_is_banned_and_a_deadline_replaces_the_keepalive(policy_namespace):
    policy_namespace.vap(NO_STDIN)
    assert (
        policy_namespace.admitted("shell", "--", "cat", input=b"piped").stdout,
        policy_namespace.namespace.pods(),
    ) == ("piped", [])
    assert policy_namespace.admitted().pod["spec"]["activeDeadlineSeconds"] > 0


def test_the_added_probes_pass(policy_namespace):
    policy_namespace.vap(PROBES)
    process = policy_namespace.namespace.spawn("shell", "--", "sh", "-c", "echo up; cat")
    assert process.stdout.readline() == b"up\n"
    wait_until(
        lambda: any(
            status["ready"] for status in policy_namespace.namespace.pods()[0]["status"].get("containerStatuses", [])
        )
    )
    process.stdin.close()
    assert process.wait(30) == 0


@pytest.mark.parametrize("command", [SHELL, DRY_RUN], ids=["shell", "run"])
def test_a_quota_that_needs_sizes(policy_namespace, command):
    policy_namespace.quota(
        {"requests.cpu": "8", "requests.memory": "16Gi", "limits.cpu": "16", "limits.memory": "32Gi"}
    )
    outcome = policy_namespace.admitted(*command)
    assert {(repair["engine"], repair["policy"]) for repair in outcome.repairs} == {("quota", "budget")}
    assert amount(outcome.pod, "limits", "memory") >= amount(outcome.pod, "requests", "memory") > 0


def test_a_shell_fits_into_what_is_left_of_a_quota(policy_namespace):
    policy_namespace.quota({"requests.cpu": "1", "limits.memory": "1Gi"})
    policy_namespace.add_other_pod("big", 1000, {"requests": {"cpu": "980m"}, "limits": {"memory": "984Mi"}})
    pod = policy_namespace.admitted().pod
    assert between("1m", amount(pod, "requests", "cpu"), "20m")
    assert between("8Mi", amount(pod, "limits", "memory"), "40Mi")


def test_a_limit_ranges_default_that_overflows_the_quota(policy_namespace):
    policy_namespace.limit_range({"type": "Container", "default": {"memory": "2Gi", "ephemeral-storage": "4Gi"}})
    policy_namespace.quota({"limits.memory": "300Mi", "limits.ephemeral-storage": "1Gi"})
    pod = policy_namespace.admitted().pod
    assert between("8Mi", amount(pod, "limits", "memory"), "300Mi")
    assert between("1Mi", amount(pod, "limits", "ephemeral-storage"), "1Gi")


@pytest.mark.parametrize(
    "bounds",
    [
        {"type": "Pod", "min": {"cpu": "700m", "memory": "1500Mi"}},
        {"type": "Pod", "max": {"cpu": "30m", "memory": "48Mi"}},
        {"type": "Pod", "max": {"ephemeral-storage": "20Mi"}},
        {"type": "Container", "maxLimitRequestRatio": {"cpu": "1", "memory": "1200m"}},
        {
            "type": "Container",
            "default": {"cpu": "2"},
            "defaultRequest": {"cpu": "10m"},
            "maxLimitRequestRatio": {"cpu": "3"},
        },
    ],
    ids=["floors", "ceilings", "ephemeral storage", "ratios", "defaults that break the ratio"],
)
def test_a_limit_range(policy_namespace, bounds):
    policy_namespace.limit_range(bounds)
    assert policy_namespace.admitted().engines == {"limitrange"}


def test_many_policies_at_once(policy_namespace):
    cases = ["user in a range", "capability by name", "read-only root", "no stdin", "no variables", "fsGroup"]
    names = {policy_namespace.vap(*POLICIES[case][: 1 + index % 2]) for index, case in enumerate(cases)}
    policy_namespace.limit_range({"type": "Pod", "max": {"memory": "96Mi"}, "maxLimitRequestRatio": {"cpu": "2"}})
    policy_namespace.quota({"requests.cpu": "60m", "limits.cpu": "1"})
    outcome = policy_namespace.admitted("shell", "--", "sh", "-c", "touch /tmp/a && id -u")
    assert 20000 <= int(outcome.stdout) <= 29999
    assert names <= {repair["policy"] for repair in outcome.repairs}
    assert policy_namespace.namespace.pods() == []


@pytest.mark.parametrize(
    ("words", "seconds"), [("at most 2 days", 172800), ("no more than 4 Hours", 14400), ("(rule 7) 15 minutes", 900)]
)
def test_a_deadline_is_read_with_its_unit(policy_namespace, words, seconds):
    policy_namespace.vap(
        f"object.spec.?activeDeadlineSeconds.orValue(999999) <= {seconds}", f"activeDeadlineSeconds: {words}"
    )
    assert policy_namespace.admitted(*SHELL).pod["spec"]["activeDeadlineSeconds"] == seconds


def test_a_group_is_not_left_to_a_server_that_would_make_it_root(policy_namespace):
    on_neither = f"!has({POD}.runAsGroup) && " + each("!has(c.securityContext.runAsGroup)")
    policy_namespace.vap(on_neither, "runAsGroup is outside the approved range")
    assert "--gid" in policy_namespace.refused(*SHELL).hints


def test_a_word_in_passing_does_not_stop_the_guessing(policy_namespace):
    read_only = each("c.securityContext.?readOnlyRootFilesystem.orValue(false)")
    policy_namespace.vap(read_only, "The container image must not be modifiable at runtime")
    assert effective(policy_namespace.admitted(*SHELL).pod, "readOnlyRootFilesystem")


@pytest.mark.parametrize(("full", "has_deadline"), [("NotTerminating", True), ("Terminating", False)])
def test_the_pod_goes_to_the_quota_scope_that_has_room(policy_namespace, full, has_deadline):
    if not has_deadline:
        policy_namespace.vap(NO_STDIN)
    quota = {"metadata": {"name": "scoped"}, "spec": {"hard": {"pods": "0"}, "scopes": [full]}}
    policy_namespace.cluster.api("POST", f"{policy_namespace.namespace.path}/resourcequotas", quota)
    policy_namespace.quota({})
    outcome = policy_namespace.admitted()
    assert ("activeDeadlineSeconds" in outcome.pod["spec"], "quota" in outcome.engines) == (has_deadline, True)


def test_a_readable_validating_admission_policy_gives_the_value(policy_namespace):
    policy_namespace.vap(f"{POD}.runAsUser == 31337", "Wrong.")
    assert "31337" not in policy_namespace.refused().hints
    rule = {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["get"]}
    policy_namespace.namespace.grant([rule], cluster_wide=True)
    assert effective(policy_namespace.admitted().pod, "runAsUser") == 31337


@pytest.mark.parametrize("command", [("shell",), (*RUN, "--rm", "--attach")], ids=["shell", "run"])
def test_a_renamed_container_runs_the_command(policy_namespace, command):
    policy_namespace.vap("object.spec.containers[0].name == 'main'")
    assert policy_namespace.admitted(*command, "--", "echo", "ran").stdout == "ran\n"
