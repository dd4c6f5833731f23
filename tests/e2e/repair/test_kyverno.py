"""The policies with which Kyverno's users begin."""

from tests.harness.admission.policy_namespace import SHELL, amount, container, effective
from tests.harness.admission.stand_ins import KYVERNO, kyverno, kyverno_denial
from tests.harness.cluster.webhook import Verdict


def test_a_ban_on_the_default_namespace_points_to_the_flag(policy_namespace):
    def judge(pod):
        message = "Using 'default' namespace is not allowed"
        return kyverno_denial(pod, "disallow-default-namespace", "validate-namespace", message, "/metadata/namespace/")

    # The label keeps the ban away from other tests' pods.
    webhook = policy_namespace.webhook(
        judge, name=KYVERNO, namespace="default", labels={"test": policy_namespace.namespace.name}
    )
    policy_namespace.namespace.grant(
        [{"apiGroups": [""], "resources": ["pods", "pods/exec"], "verbs": ["create", "get"]}], cluster_wide=True
    )
    outcome = policy_namespace.refused(*SHELL, "-n", "default", f"--labels=test={policy_namespace.namespace.name}")
    assert "-n " in outcome.hints
    assert "disallow-default-namespace" in outcome.stderr
    assert "Using 'default' namespace is not allowed" in outcome.stderr
    assert {pod["metadata"]["namespace"] for pod in webhook.pods} == {"default"}


def test_a_label_that_is_mutated_in_is_shown(policy_namespace):
    policy_namespace.webhook(
        lambda pod: pod["metadata"]["labels"].update(foo="bar"), name="mutate.kyverno.svc-fail", mutating=True
    )
    outcome = policy_namespace.admitted()
    assert (outcome.pod["metadata"]["labels"]["foo"], outcome.repairs) == ("bar", [])
    assert 'added metadata.labels.foo: "bar"' in outcome.stderr


def test_audit_mode_warns_once_and_the_pod_runs(policy_namespace):
    warning = (
        "policy require-ro-rootfs.validate-readOnlyRootFilesystem: validation error: "
        "Root filesystem must be read-only. rule validate-readOnlyRootFilesystem failed at path "
        "/spec/containers/0/securityContext/readOnlyRootFilesystem/"
    )
    webhook = policy_namespace.webhook(lambda _: Verdict(warnings=[warning]), name="validate.kyverno.svc-ignore")
    outcome = policy_namespace.admitted("shell", "--", "echo", "ran")
    assert (outcome.stdout, outcome.repairs, outcome.stderr.count(warning)) == ("ran\n", [], 1)
    assert not effective(webhook.pods[-1], "readOnlyRootFilesystem")


def test_the_path_is_enough_when_the_message_is_not_in_english(policy_namespace):
    wanted = {
        "imagePullPolicy": "Always",
        "resources": {"limits": {"memory": "?*"}, "requests": {"cpu": "?*"}},
        "securityContext": {"readOnlyRootFilesystem": True},
    }
    kyverno(
        policy_namespace,
        {"spec": {"containers": [wanted]}},
        "Der Pod verstößt gegen die Betriebsrichtlinie, siehe Handbuch",
    )
    outcome = policy_namespace.admitted()
    assert (container(outcome.pod)["imagePullPolicy"], outcome.engines) == ("Always", {"kyverno"})
    assert amount(outcome.pod, "limits", "memory")


def test_a_label_at_the_failed_path_is_asked_for(policy_namespace):
    kyverno(policy_namespace, {"metadata": {"labels": {"example.com/squad": "?*"}}}, "Tell us who to page")
    assert "--labels example.com/squad=VALUE" in policy_namespace.refused().hints
