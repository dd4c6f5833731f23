"""Repairs under a real Kyverno. docs/testing.md says how to provide one."""

import json

import pytest

from tests.harness.admission.gauntlet import needs_gauntlet, run_gauntlet
from tests.harness.admission.plain_pod import dry_run_plain_pod
from tests.harness.admission.policy_namespace import SHELL, amount, effective
from tests.harness.admission.stand_ins import KYVERNO, kyverno_review
from tests.harness.cluster.proxy import Proxy
from tests.harness.shared_data import shared

SHOW_USER = ("shell", "--image=lab.invalid/root:1", "--", "id", "-u")
# It names no field and no value, so only the policy itself can tell them.
VAGUE = "See the platform handbook."
READ_ONLY_ROOT = {"securityContext": {"readOnlyRootFilesystem": True}}
MEMORY_LIMIT = {"resources": {"limits": {"memory": "?*"}}}
# CEL for the user of the container `c`.
USER = "c.?securityContext.?runAsUser.orValue(object.spec.?securityContext.?runAsUser.orValue(0))"
MISSING_CONFIG_MAP = [{"name": "site", "configMap": {"name": "site-settings", "namespace": "{{request.namespace}}"}}]


def pattern(wanted: dict, message: str = VAGUE) -> dict:
    return {"validate": {"message": message, "pattern": wanted}}


def containers(wanted: dict) -> dict:
    return {"spec": {"containers": [wanted]}}


def for_each_container(message: str = VAGUE, **check: dict) -> dict:
    return {"validate": {"message": message, "foreach": [{"list": "request.object.spec.containers", **check}]}}


def deny_if(*conditions: tuple[str, str, object]) -> dict:
    listed = [{"key": f"{{{{ {key} }}}}", "operator": operator, "value": value} for key, operator, value in conditions]
    return {"conditions": {"any": listed}}


def assert_repaired_for(outcome, policy: str) -> None:
    assert outcome.engines == {"kyverno"}
    assert all(policy in repair["policy"] for repair in outcome.repairs), outcome.stderr


def assert_no_verdict(outcome, policy: str) -> None:
    """The error names the policy, and no hint blames a choice of the user's."""
    assert outcome.code == 69, outcome.stderr
    assert policy in outcome.stderr.partition("error: ")[2].partition("\nhint: ")[0]
    assert not any(flag in outcome.hints for flag in ("--image", "--uid", "--labels", "--annotations")), outcome.hints


ELEMENT_USER = "element.securityContext.runAsUser || request.object.spec.securityContext.runAsUser || `0`"
POD_USER = "request.object.spec.securityContext.runAsUser || `0`"
READABLE_RULES = {
    "foreach pattern": (for_each_container(pattern={"securityContext": {"runAsUser": 6143}}), range(6143, 6144)),
    "foreach deny": (
        for_each_container(deny=deny_if((ELEMENT_USER, "LessThan", 81200), (ELEMENT_USER, "GreaterThan", 81299))),
        range(81200, 81300),
    ),
    "deny": ({"validate": {"message": VAGUE, "deny": deny_if((POD_USER, "AnyNotIn", [4417, 4418]))}}, (4417, 4418)),
    "cel": (
        {
            "validate": {
                "cel": {
                    "expressions": [{"expression": f"object.spec.containers.all(c, {USER} == 9271)", "message": VAGUE}]
                }
            }
        },
        (9271,),
    ),
}


@pytest.mark.parametrize(("rule", "users"), READABLE_RULES.values(), ids=READABLE_RULES)
def test_a_readable_rule_gives_the_user(kyverno_namespace, rule, users):
    policy = kyverno_namespace.validate({"first": rule})
    outcome = kyverno_namespace.admitted(*SHOW_USER)
    assert int(outcome.stdout) in users
    assert_repaired_for(outcome, policy)


def test_a_readable_namespaced_validating_policy_gives_the_user(kyverno_namespace):
    policy = kyverno_namespace.validating_policy(f"object.spec.containers.all(c, {USER} == 7356)", VAGUE)
    outcome = kyverno_namespace.admitted(*SHOW_USER)
    assert outcome.stdout == "7356\n"
    assert_repaired_for(outcome, policy)


def test_an_unreadable_validating_policy_is_met_from_its_message(kyverno_namespace):
    policy = kyverno_namespace.validating_policy(
        f"object.spec.containers.all(c, {USER} == 7356)", "Run as user 7356.", kind="ValidatingPolicy"
    )
    outcome = kyverno_namespace.admitted(*SHOW_USER)
    assert outcome.stdout == "7356\n"
    assert_repaired_for(outcome, policy)


def test_a_user_that_only_an_unreadable_policy_holds_is_asked_for(kyverno_namespace):
    rule, _ = READABLE_RULES["foreach pattern"]
    kyverno_namespace.validate({"first": rule}, kind="ClusterPolicy")
    assert "--uid" in kyverno_namespace.refused().hints
    assert kyverno_namespace.admitted(*SHELL, "--uid=6143").code == 0


def inject_proxy(kyverno_namespace, *, read_only: bool = True) -> None:
    """As a service mesh does, before the pod's own containers."""
    context = {"runAsUser": 1337, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    proxy = {
        "name": "proxy",
        "image": "lab.invalid/distroless:1",
        "resources": {"limits": {"memory": "32Mi"}},
        "securityContext": context | {"readOnlyRootFilesystem": read_only},
    }
    absent = {"key": "proxy", "operator": "AnyNotIn", "value": "{{ request.object.spec.containers[].name }}"}
    patch = json.dumps([{"op": "add", "path": "/spec/containers/0", "value": proxy}])
    kyverno_namespace.mutate({"inject": {"preconditions": {"all": [absent]}, "mutate": {"patchesJson6902": patch}}})


@pytest.mark.parametrize(
    "rule",
    [pattern(containers(READ_ONLY_ROOT)), for_each_container(pattern=READ_ONLY_ROOT)],
    ids=["path with an index", "path with no index"],
)
def test_our_container_is_repaired_behind_an_injected_proxy(kyverno_namespace, rule):
    inject_proxy(kyverno_namespace)
    policy = kyverno_namespace.validate({"first": rule}, kind="ClusterPolicy")
    outcome = kyverno_namespace.admitted(
        "shell", "--image=lab.invalid/root:1", "--", "awk", '$2 == "/" { print substr($4, 1, 2) }', "/proc/mounts"
    )
    assert outcome.stdout == "ro\n"
    assert_repaired_for(outcome, policy)


def test_a_limit_is_added_to_our_container_behind_an_injected_proxy(kyverno_namespace):
    inject_proxy(kyverno_namespace)
    kyverno_namespace.validate({"first": pattern(containers(MEMORY_LIMIT))}, kind="ClusterPolicy")
    proxy, ours = kyverno_namespace.admitted().pod["spec"]["containers"]
    assert (proxy["name"], proxy["resources"]["limits"]) == ("proxy", {"memory": "32Mi"})
    assert "memory" in ours["resources"]["limits"]


def test_a_fault_in_the_injected_proxy_is_put_down_to_it(kyverno_namespace):
    inject_proxy(kyverno_namespace, read_only=False)
    kyverno_namespace.validate({"first": pattern(containers(READ_ONLY_ROOT))}, kind="ClusterPolicy")
    assert "proxy" in kyverno_namespace.refused().hints


def assert_has_volumes_and_a_writable_root(outcome) -> None:
    assert outcome.pod["spec"]["volumes"]
    assert not effective(outcome.pod, "readOnlyRootFilesystem"), outcome.stderr


def test_a_rule_that_fails_on_a_pod_with_no_volumes(kyverno_namespace):
    host_paths = "length(request.object.spec.volumes[?hostPath])"
    rule = {"validate": {"message": "No hostPath volumes.", "deny": deny_if((host_paths, "GreaterThan", 0))}}
    policy = kyverno_namespace.validate({"first": rule}, kind="ClusterPolicy")
    outcome = kyverno_namespace.admitted()
    assert_has_volumes_and_a_writable_root(outcome)
    assert_repaired_for(outcome, policy)


def test_cel_that_fails_on_a_pod_with_no_volumes(kyverno_namespace):
    expression = "object.spec.volumes.all(v, !has(v.hostPath))"
    policy = kyverno_namespace.validating_policy(expression, "No hostPath volumes.", kind="ValidatingPolicy")
    outcome = kyverno_namespace.admitted()
    assert_has_volumes_and_a_writable_root(outcome)
    assert_repaired_for(outcome, policy)


def test_a_mutation_that_fails_on_a_pod_with_no_volumes(kyverno_namespace):
    labels = {"volumes": "n{{ length(request.object.spec.volumes) }}"}
    policy = kyverno_namespace.mutate({"first": {"mutate": {"patchStrategicMerge": {"metadata": {"labels": labels}}}}})
    outcome = kyverno_namespace.admitted()
    assert_has_volumes_and_a_writable_root(outcome)
    assert_repaired_for(outcome, policy)


def test_a_mutating_policy_that_fails_on_a_pod_with_no_volumes(kyverno_namespace):
    policy = kyverno_namespace.mutating_policy(
        "[JSONPatch{op: 'add', path: '/metadata/labels/volumes', value: string(size(object.spec.volumes))}]"
    )
    outcome = kyverno_namespace.admitted()
    assert_has_volumes_and_a_writable_root(outcome)
    assert_repaired_for(outcome, policy)


def test_a_mutation_whose_config_map_is_missing_is_no_verdict(kyverno_namespace):
    patch = {"metadata": {"labels": {"region": "{{ site.data.region }}"}}}
    policy = kyverno_namespace.mutate(
        {"first": {"context": MISSING_CONFIG_MAP, "mutate": {"patchStrategicMerge": patch}}}
    )
    assert_no_verdict(kyverno_namespace.secure(*SHELL), policy)


def test_a_rule_whose_config_map_is_missing_is_no_verdict(kyverno_namespace):
    deny = deny_if(("element.image", "AnyNotIn", "{{ site.data.images }}"))
    rule = for_each_container("The image is not on the list.", deny=deny) | {"context": MISSING_CONFIG_MAP}
    policy = kyverno_namespace.validate({"first": rule}, kind="ClusterPolicy")
    outcome = kyverno_namespace.secure(*SHOW_USER)
    assert_no_verdict(outcome, policy)
    assert "site-settings" in outcome.stderr
    assert kyverno_namespace.namespace.pods() == []


def test_a_policy_that_is_enforced_between_the_dry_run_and_the_create(kyverno_namespace):
    rules = {"first": pattern(containers(READ_ONLY_ROOT))}
    policy = kyverno_namespace.validate(rules, action="Audit")
    creates = []

    def enforce_before_the_first_create(request):
        is_pod = request.line.partition("?")[0] == f"POST {kyverno_namespace.namespace.path}/pods"
        if is_pod and "dryRun" not in request.line:
            creates.append(request)
            if len(creates) == 1:
                kyverno_namespace.replace_rules(policy, rules, action="Enforce")

    with Proxy(kyverno_namespace.cluster) as proxy:
        proxy.hooks.append(enforce_before_the_first_create)
        outcome = kyverno_namespace.admitted("shell", "--image=lab.invalid/root:1", "--", "echo", "ran", through=proxy)
    assert outcome.stdout == "ran\n"
    assert [request.status for request in creates] == [400, 201]
    assert_repaired_for(outcome, policy)


def test_a_stated_operating_system_is_selected(kyverno_namespace):
    rule = pattern({"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}})
    kyverno_namespace.validate({"first": rule})
    assert kyverno_namespace.admitted().pod["spec"]["nodeSelector"] == {"kubernetes.io/os": "linux"}


def test_a_node_selector_that_no_node_matches_is_not_put_down_to_size(kyverno_namespace):
    patch = {"spec": {"nodeSelector": {"example.com/pool": "absent"}}}
    kyverno_namespace.mutate({"first": {"mutate": {"patchStrategicMerge": patch}}})
    outcome = kyverno_namespace.secure("shell", "--image=lab.invalid/root:1", "--", "true")
    assert outcome.code == 69, outcome.stderr
    assert "selector" in outcome.hints.lower()
    assert "--cpu" not in outcome.hints


def test_a_search_that_succeeds_leaves_few_events(kyverno_namespace):
    rules = {
        "first": pattern(containers(READ_ONLY_ROOT)),
        "second": pattern(containers(MEMORY_LIMIT)),
        "third": pattern({"spec": {"securityContext": {"runAsUser": 5208}}}),
    }
    policy = kyverno_namespace.validate(rules)
    pod = kyverno_namespace.admitted().pod
    assert (effective(pod, "runAsUser"), bool(amount(pod, "limits", "memory"))) == (5208, True)
    # The first refusal leaves one for each rule. Every rule states what it wants, so little is left to try.
    assert len(rules) <= len(kyverno_namespace.violation_events(policy)) <= 3 * len(rules)


def test_a_search_that_only_the_user_can_end_leaves_few_events(kyverno_namespace):
    policy = kyverno_namespace.validate({"first": pattern({"metadata": {"labels": {"example.com/squad": "?*"}}})})
    assert "--labels example.com/squad=" in kyverno_namespace.refused().hints
    assert 1 <= len(kyverno_namespace.violation_events(policy)) <= 5


STAND_IN_CASES = {
    "long": (containers(READ_ONLY_ROOT), "The root filesystem of each container must be read-only, " * 3 + "always."),
    "no full stop": (containers(MEMORY_LIMIT), "Set a limit"),
    "quotes": ({"metadata": {"labels": {"team": "?*"}}}, "Don't omit \"team\": it's #1."),
    "not ASCII": (containers({"imagePullPolicy": "Always"}), "Der Pod verstößt gegen die Richtlinie."),
    "two lines": (containers(READ_ONLY_ROOT), "Not allowed.\nAsk the platform team."),
    "two faults": ({"spec": {"securityContext": {"runAsUser": 7, "runAsGroup": 8, "fsGroup": 9}}}, VAGUE),
    "faults at two depths": ({"spec": {"hostname": "a", "containers": [READ_ONLY_ROOT]}}, VAGUE),
}


@pytest.mark.parametrize(("wanted", "message"), STAND_IN_CASES.values(), ids=STAND_IN_CASES)
def test_the_stand_in_answers_as_kyverno_does(kyverno_namespace, wanted, message):
    namespace = kyverno_namespace.namespace
    as_defaulted = dry_run_plain_pod(namespace).json()
    policy = kyverno_namespace.validate({"first": pattern(wanted, message)}, kind="ClusterPolicy")
    real = dry_run_plain_pod(namespace).json()
    stand_in = kyverno_review(as_defaulted, policy, "first", wanted, message).status
    assert real["message"] == f'admission webhook "{KYVERNO}" denied the request: {stand_in["message"]}'
    # The API server turns a refusal that has no code into 400.
    assert (real["code"], real.get("reason")) == (stand_in.get("code", 400), stand_in.get("reason"))


@needs_gauntlet
def test_the_gauntlet(private_kyverno_cluster, tmp_path):
    done = run_gauntlet(private_kyverno_cluster, tmp_path, "--cases", str(shared("gauntlet/kyverno.json")))
    assert (done.returncode, done.stdout) == (0, "runs 26/26, refused 1/1\n"), done.stdout + done.stderr
