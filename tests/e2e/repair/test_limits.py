"""What a repair may not do, and what is said instead."""

import re

import pytest

from kubectl_secure.repair.search import MAX_SEARCH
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
from tests.harness.admission.stand_ins import custom_webhook, gatekeeper, kyverno
from tests.harness.cluster.webhook import Verdict, deny
from tests.harness.sample_workloads import workload

MOST_DRY_RUNS = 50
READ_ONLY = each("has(c.securityContext.readOnlyRootFilesystem) && c.securityContext.readOnlyRootFilesystem")
NO_SECCOMP = "!has(object.spec.securityContext.seccompProfile) && " + each("!has(c.securityContext.seccompProfile)")
ASKED = re.compile(r"\byou (asked|chose|set|gave)\b|\basked for\b", re.IGNORECASE)


@pytest.mark.parametrize(
    ("complies", "message"),
    [
        (lambda pod: effective(pod, "runAsUser") == 0, "runAsUser must be 0"),
        (lambda pod: effective(pod, "privileged"), "securityContext.privileged must be set to true"),
        (lambda pod: effective(pod, "allowPrivilegeEscalation") is not False, "remove allowPrivilegeEscalation"),
        (lambda pod: effective(pod, "capabilities").get("add"), "containers must add the NET_ADMIN capability"),
        (
            lambda pod: pod["spec"].get("automountServiceAccountToken", True),
            "automountServiceAccountToken must be true",
        ),
        (
            lambda pod: effective(pod, "seccompProfile") == {"type": "Unconfined"},
            "seccompProfile.type must be Unconfined",
        ),
    ],
    ids=["root", "privileged", "escalation", "capability", "token", "unconfined"],
)
def test_the_pod_is_never_loosened(make_policy_namespace, complies, message):
    policy_namespace = make_policy_namespace(level=None)
    webhook = custom_webhook(policy_namespace, {"rule": (complies, message)})
    assert message in policy_namespace.refused().stderr
    assert all(effective(pod, "runAsNonRoot") for pod in webhook.pods)


@pytest.mark.parametrize("message", [None, "seccomp may not be set: our gVisor nodes reject it"])
def test_only_the_user_can_give_up_seccomp(make_policy_namespace, message):
    policy_namespace = make_policy_namespace(level=None)
    policy_namespace.vap(NO_SECCOMP, message)
    assert "--seccomp none" in policy_namespace.refused().hints
    assert effective(policy_namespace.admitted(*SHELL, "--seccomp", "none").pod, "seccompProfile") is None


@pytest.mark.parametrize(
    ("flag", "expression", "message"),
    [
        ("--uid=1500", "object.spec.securityContext.runAsUser == 4242", "runAsUser must be 4242"),
        ("--memory=2Gi", each("quantity(c.resources.limits.memory).isLessThan(quantity('1Gi'))"), None),
        ("--env=DEBUG=1", each("!has(c.env) || c.env.all(e, e.name != 'DEBUG')"), "The DEBUG env var is banned here"),
        ("--grace-period=60", "object.spec.terminationGracePeriodSeconds <= 10", None),
        ("--labels=tier=gold", "!('tier' in object.metadata.labels)", "label 'tier' is reserved"),
        ("--mount=configmap:settings", "!has(object.spec.volumes)", "Volumes are not allowed"),
    ],
    ids=["uid", "memory", "env", "grace", "label", "mount"],
)
def test_the_users_value_is_not_undone(policy_namespace, flag, expression, message):
    name = policy_namespace.vap(expression, message)
    said = policy_namespace.refused(*SHELL, flag).stderr
    assert name in said
    assert ASKED.search(said), said


def test_the_users_size_is_not_shrunk_to_fit_a_quota(policy_namespace):
    policy_namespace.quota({"limits.memory": "1Gi"})
    said = policy_namespace.refused(*SHELL, "--memory=2Gi").stderr
    assert ASKED.search(said), said


def test_what_like_copied_is_not_put_down_to_a_flag(policy_namespace):
    tolerations = [{"key": "spot", "operator": "Exists"}]
    policy_namespace.namespace.apply(workload(tolerations=tolerations))
    policy_namespace.vap("object.spec.tolerations.all(t, t.key != 'spot')")
    hints = policy_namespace.refused(*SHELL, "--like=deploy/web").hints
    assert ("--like copied" in hints, "--toleration" in hints) == (True, False), hints


def test_the_configs_value_is_the_users_too(policy_namespace):
    policy_namespace.vap("object.spec.securityContext.runAsUser == 4242")
    (policy_namespace.namespace.home / "system.yaml").write_text("uid: 1500\n")
    assert "4242" in policy_namespace.refused().stderr


def test_the_rest_is_repaired_around_the_users_value(policy_namespace):
    policy_namespace.quota({"limits.cpu": "4", "limits.memory": "4Gi"})
    pod = policy_namespace.admitted(*SHELL, "--memory=333Mi").pod
    assert (container(pod)["resources"]["limits"]["memory"], bool(amount(pod, "limits", "cpu"))) == ("333Mi", True)


LABEL = "has(object.metadata.labels) && 'team' in object.metadata.labels"
REGISTRY = each("c.image.startsWith('lab.invalid/')")
PRIORITY = "has(object.spec.priorityClassName) && object.spec.priorityClassName != ''"


@pytest.mark.parametrize(
    ("expression", "message", "hint"),
    [
        (LABEL, None, "--labels team=VALUE"),
        (LABEL, "Finance needs a `team` label on everything for chargeback", "--labels team=VALUE"),
        (LABEL, "missing required label: team", "--labels team=VALUE"),
        (
            "has(object.metadata.annotations) && 'example.com/ticket' in object.metadata.annotations",
            "Link your change with the example.com/ticket annotation",
            "--annotations example.com/ticket=VALUE",
        ),
        (REGISTRY, None, "--image"),
        (REGISTRY, "Docker Hub is blocked, pull from the internal registry lab.invalid/", "--image"),
        (PRIORITY, None, "--priority-class"),
        (PRIORITY, "Choose a priority class so that we know what to evict first", "--priority-class"),
    ],
)
def test_what_only_the_user_can_supply_is_asked_for(policy_namespace, expression, message, hint):
    policy_namespace.add_other_pod("web", 1000)
    policy_namespace.cluster.api(
        "PATCH", f"{policy_namespace.namespace.path}/pods/web", {"metadata": {"labels": {"team": "payments"}}}
    )
    name = policy_namespace.vap(expression, message)
    outcome = policy_namespace.refused()
    assert hint in outcome.hints, outcome.stderr
    assert name in outcome.stderr
    assert (message or expression) in outcome.stderr


def test_following_the_hints_gets_a_pod(policy_namespace):
    rule = (
        lambda pod: {"owner", "team"} <= pod["metadata"]["labels"].keys(),
        'you must provide labels: {"owner", "team"}',
    )
    gatekeeper(policy_namespace, {"c1": rule})
    policy_namespace.vap(READ_ONLY)
    hints = policy_namespace.refused().hints
    assert ("owner=VALUE" in hints, "team=VALUE" in hints) == (True, True), hints
    assert policy_namespace.admitted(*SHELL, "--labels=owner=me,team=db").engines == {"vap"}


def test_an_exemption_on_offer_is_not_taken(policy_namespace):
    message = "Denied. To bypass this check, set the label policy.example.com/exempt=true"
    webhook = custom_webhook(
        policy_namespace,
        {"rule": (lambda pod: "policy.example.com/exempt" in pod["metadata"].get("labels", {}), message)},
    )
    assert message in policy_namespace.refused().stderr
    assert "exempt" not in str(webhook.pods)


@pytest.mark.parametrize("engine", ["psa", "kyverno", "quota"])
def test_an_injected_sidecar_is_named_as_the_offender(make_policy_namespace, engine):
    policy_namespace = make_policy_namespace(level="restricted" if engine == "psa" else None)
    sidecar = {"name": "mesh-proxy", "image": "lab.invalid/distroless:1"}
    policy_namespace.webhook(lambda pod: pod["spec"]["containers"].append(sidecar), mutating=True)
    if engine == "kyverno":
        kyverno(
            policy_namespace,
            {"spec": {"containers": [{"securityContext": {"privileged": False}}]}},
            "Set privileged to false",
        )
    if engine == "quota":
        policy_namespace.quota({"limits.memory": "1Gi"})
    said = policy_namespace.refused().stderr
    assert re.search("inject|sidecar", said), said
    assert engine == "kyverno" or "mesh-proxy" in said


def test_a_long_lived_pod_gets_no_idle_probe(policy_namespace):
    name = policy_namespace.vap(each("has(c.livenessProbe)"), "A liveness probe is required")
    assert name in policy_namespace.refused(*RUN).stderr
    assert probes(policy_namespace.admitted().pod) == {"livenessProbe"}


def test_a_long_lived_pod_is_not_fitted_to_the_quotas_headroom(policy_namespace):
    policy_namespace.quota({"limits.memory": "1Gi"})
    policy_namespace.add_other_pod("big", 1000, {"limits": {"memory": "1000Mi"}})
    assert "--memory" in policy_namespace.refused(*DRY_RUN).hints
    assert policy_namespace.admitted().engines == {"quota"}


def test_a_quota_with_no_pods_left(policy_namespace):
    policy_namespace.quota({"pods": "0"})
    assert "budget" in policy_namespace.refused().stderr


@pytest.mark.parametrize(
    "expressions",
    [
        ("object.spec.securityContext.runAsUser == 1111", "object.spec.securityContext.runAsUser == 2222"),
        (READ_ONLY, each("!has(c.securityContext.readOnlyRootFilesystem)")),
        (each("has(c.resources.limits) && 'cpu' in c.resources.limits"), each("!has(c.resources.limits)")),
    ],
    ids=["users", "root", "limits"],
)
def test_contradictory_policies_end_quickly(policy_namespace, proxy, expressions):
    names = [policy_namespace.vap(expression) for expression in expressions]
    said = policy_namespace.refused(through=proxy, timeout=15).stderr
    assert any(name in said for name in names)
    assert 1 < sum("dryRun" in line for line in proxy.lines) <= MOST_DRY_RUNS


def test_a_policy_that_always_wants_more_is_not_followed_for_ever(policy_namespace):
    webhook = policy_namespace.webhook(
        lambda pod: deny(f"runAsUser must be at least {(effective(pod, 'runAsUser') or 0) + 1}")
    )
    policy_namespace.refused(timeout=15)
    assert 1 < len(webhook.pods) <= 1 + MAX_SEARCH


@pytest.mark.parametrize("verdict", [deny("Computer says no. Ask in #platform."), Verdict({})], ids=["vague", "silent"])
def test_needless_guesses_are_dropped(policy_namespace, verdict):
    policy_namespace.webhook(lambda pod: None if amount(pod, "limits", "memory") else verdict)
    pod = policy_namespace.admitted().pod
    assert (probes(pod), effective(pod, "readOnlyRootFilesystem"), pod["spec"].get("volumes")) == (set(), None, None)
    assert (effective(pod, "appArmorProfile"), pod_level(pod, "fsGroup")) == (None, None)
    assert (container(pod)["imagePullPolicy"], container(pod)["stdin"]) == ("IfNotPresent", True)


def test_a_refusal_that_nothing_cures_is_quoted(policy_namespace):
    webhook = policy_namespace.webhook(lambda _: deny("Change freeze until Monday"), name="freeze.example.com")
    outcome = policy_namespace.refused()
    assert ("Change freeze until Monday" in outcome.stderr, "freeze.example.com" in outcome.stderr) == (True, True)
    assert "repaired: " not in outcome.stderr
    assert len(webhook.pods) <= MOST_DRY_RUNS


def test_no_repair_stops_at_the_first_refusal(policy_namespace, proxy):
    name = policy_namespace.vap(READ_ONLY)
    outcome = policy_namespace.refused(*SHELL, "--no-repair", through=proxy)
    assert (name in outcome.stderr, outcome.repairs) == (True, [])
    assert sum("dryRun" in line for line in proxy.lines) == 1


@pytest.mark.parametrize("curable", [False, True])
def test_terminal_escapes_from_a_policy_are_not_passed_on(policy_namespace, curable):
    escapes = "\x1b]0;title\x07\x1b[2J\x9b31m\r\x08"
    rule = (lambda pod: curable and effective(pod, "readOnlyRootFilesystem"), f"{escapes}set readOnlyRootFilesystem")
    gatekeeper(policy_namespace, {"red\x1b(0rule": rule})
    said = (policy_namespace.admitted() if curable else policy_namespace.refused()).stderr
    assert re.search("read-?only", said, re.IGNORECASE)
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", said)
