"""A policy that fails, and a dry-run whose answer does not hold for the create."""

import threading

from tests.harness.admission.policy_namespace import RUN, SHELL, each, effective
from tests.harness.cluster.webhook import deny

READ_ONLY = each("c.securityContext.?readOnlyRootFilesystem.orValue(false)")


def test_an_error_for_want_of_a_field_is_repaired(policy_namespace):
    policy_namespace.vap("object.spec.volumes.all(v, !has(v.hostPath))", "No host paths.")
    pod = policy_namespace.admitted().pod
    assert (len(pod["spec"]["volumes"]), effective(pod, "readOnlyRootFilesystem")) == (1, None)


def test_an_error_that_no_pod_avoids_is_69(policy_namespace):
    name = policy_namespace.vap("object.kind != 'Pod' || namespaceObject.metadata.labels.tier == 'gold'")
    outcome = policy_namespace.secure(*SHELL)
    assert (outcome.code, name in outcome.stderr, "--" in outcome.hints) == (69, True, False), outcome.stderr


def test_a_create_that_is_refused_after_its_dry_run_is_repaired(policy_namespace):
    name = policy_namespace.vap(f"request.dryRun || {READ_ONLY}", "Root filesystem must be read-only.")
    outcome = policy_namespace.admitted("shell", "--", "sh", "-c", "touch /a || echo read-only")
    assert (outcome.stdout, [repair["policy"] for repair in outcome.repairs]) == ("read-only\n", [name])


def test_creates_are_not_tried_for_ever(policy_namespace, proxy):
    policy_namespace.vap("request.dryRun", "Frozen.")
    outcome = policy_namespace.refused("shell", "--", "true", through=proxy)
    creates = [line for line in proxy.lines if "/pods?" in line and line.startswith("POST") and "dryRun" not in line]
    assert ("Frozen." in outcome.stderr, "repaired" in outcome.stderr, len(creates) <= 4) == (True, False, True)


def test_a_dry_run_that_passes_by_a_time_out_takes_back_no_needed_repair(policy_namespace):
    timed_out = []

    def judge(pod):
        if effective(pod, "readOnlyRootFilesystem"):
            return None
        if any(effective(each, "readOnlyRootFilesystem") for each in webhook.pods) and not timed_out:
            timed_out.append(pod)
            threading.Event().wait(2)
        return deny("See the wiki.")

    webhook = policy_namespace.webhook(judge, timeout=1, failure_policy="Ignore")
    outcome = policy_namespace.admitted("shell", "--", "sh", "-c", "touch /a || echo read-only")
    assert (outcome.stdout, len(timed_out)) == ("read-only\n", 1)


def test_a_taken_name_is_no_refusal(policy_namespace):
    policy_namespace.add_other_pod("web", 1000)
    policy_namespace.vap(READ_ONLY)
    outcome = policy_namespace.secure(*RUN)
    assert (outcome.code, "already exists" in outcome.stderr) == (64, True), outcome.stderr
