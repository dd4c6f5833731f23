"""The policies with which Kyverno's users begin."""

from tests.cluster.webhook import Verdict
from tests.negotiation.site import SHELL, amount, container, effective
from tests.negotiation.stand_ins import KYVERNO, kyverno, kyverno_denial


def test_a_ban_on_the_default_namespace_points_to_the_flag(site):
    def judge(pod):
        message = "Using 'default' namespace is not allowed"
        return kyverno_denial(pod, "disallow-default-namespace", "validate-namespace", message, "/metadata/namespace/")

    # The label keeps the ban away from other tests' pods.
    webhook = site.webhook(judge, name=KYVERNO, namespace="default", labels={"test": site.space.name})
    site.space.grant(
        [{"apiGroups": [""], "resources": ["pods", "pods/exec"], "verbs": ["create", "get"]}], cluster_wide=True
    )
    outcome = site.refused(*SHELL, "-n", "default", f"--labels=test={site.space.name}")
    assert "-n " in outcome.hints
    assert "disallow-default-namespace" in outcome.stderr
    assert "Using 'default' namespace is not allowed" in outcome.stderr
    assert {pod["metadata"]["namespace"] for pod in webhook.pods} == {"default"}


def test_a_label_that_is_mutated_in_is_shown(site):
    site.webhook(lambda pod: pod["metadata"]["labels"].update(foo="bar"), name="mutate.kyverno.svc-fail", mutating=True)
    outcome = site.admitted()
    assert (outcome.pod["metadata"]["labels"]["foo"], outcome.repairs) == ("bar", [])
    assert 'added metadata.labels.foo: "bar"' in outcome.stderr


def test_audit_mode_warns_once_and_the_pod_runs(site):
    warning = (
        "policy require-ro-rootfs.validate-readOnlyRootFilesystem: validation error: "
        "Root filesystem must be read-only. rule validate-readOnlyRootFilesystem failed at path "
        "/spec/containers/0/securityContext/readOnlyRootFilesystem/"
    )
    webhook = site.webhook(lambda _: Verdict(warnings=[warning]), name="validate.kyverno.svc-ignore")
    outcome = site.admitted("shell", "--", "echo", "ran")
    assert (outcome.stdout, outcome.repairs, outcome.stderr.count(warning)) == ("ran\n", [], 1)
    assert not effective(webhook.pods[-1], "readOnlyRootFilesystem")


def test_the_path_is_enough_when_the_message_is_not_in_english(site):
    wanted = {
        "imagePullPolicy": "Always",
        "resources": {"limits": {"memory": "?*"}, "requests": {"cpu": "?*"}},
        "securityContext": {"readOnlyRootFilesystem": True},
    }
    kyverno(site, {"spec": {"containers": [wanted]}}, "Der Pod verstößt gegen die Betriebsrichtlinie, siehe Handbuch")
    outcome = site.admitted()
    assert (container(outcome.pod)["imagePullPolicy"], outcome.engines) == ("Always", {"kyverno"})
    assert amount(outcome.pod, "limits", "memory")


def test_a_label_at_the_failed_path_is_asked_for(site):
    kyverno(site, {"metadata": {"labels": {"example.com/squad": "?*"}}}, "Tell us who to page")
    assert "--labels example.com/squad=VALUE" in site.refused().hints
