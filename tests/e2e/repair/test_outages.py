"""A webhook that gives no verdict has not refused anything."""

import json
import threading

import pytest

from tests.harness.admission.policy_namespace import RUN, SHELL, each, effective
from tests.harness.cluster.messages import Reply

NO_DRY_RUN = {
    "apiVersion": "v1",
    "kind": "Status",
    "status": "Failure",
    "reason": "BadRequest",
    "code": 400,
    "message": 'admission webhook "legacy.example.com" does not support dry run',
}


@pytest.fixture
def hang():
    """Blocks until the test is over."""
    over = threading.Event()
    yield lambda: over.wait(120) and None
    over.set()


@pytest.fixture
def no_dry_run(proxy):
    """Today's API servers cannot register such a webhook, so the proxy answers in its place."""
    proxy.answer("^POST .*dryRun", 400, body=NO_DRY_RUN)
    return proxy


def creates(proxy) -> list[str]:
    return [line for line in proxy.lines if line.startswith("POST /api/v1/") and "dryRun" not in line]


def test_a_time_out_is_retried_with_the_same_pod(policy_namespace, hang):
    # Its name, which the error quotes, must not be taken for a demand.
    name = "require-readonlyrootfilesystem.example.com"
    webhook = policy_namespace.webhook(lambda _: hang() if len(webhook.pods) == 1 else None, name=name, timeout=1)
    assert policy_namespace.admitted().repairs == []
    first, second = webhook.pods
    assert first["spec"] == second["spec"]


def test_a_lasting_time_out_is_69(policy_namespace, hang):
    webhook = policy_namespace.webhook(lambda _: hang(), name="slow.example.com", timeout=1)
    outcome = policy_namespace.secure("shell", "--", "true")
    assert (outcome.code, outcome.repairs, policy_namespace.namespace.pods()) == (69, [], []), outcome.stderr
    assert "slow.example.com" in outcome.stderr
    assert len(webhook.pods) > 1
    assert all(pod["spec"] == webhook.pods[0]["spec"] for pod in webhook.pods)


@pytest.mark.parametrize("command", [("shell",), (*RUN, "--rm", "--attach")], ids=["shell", "run"])
def test_without_dry_runs_there_is_one_real_create_and_a_notice(policy_namespace, no_dry_run, command):
    outcome = policy_namespace.admitted(*command, "--", "echo", "ran", through=no_dry_run)
    assert (outcome.stdout, len(creates(no_dry_run)), policy_namespace.namespace.pods()) == ("ran\n", 1, [])
    assert "legacy.example.com" in outcome.stderr


def test_without_dry_runs_nothing_is_negotiated_by_real_creates(policy_namespace, no_dry_run):
    name = policy_namespace.vap(each("has(c.securityContext.readOnlyRootFilesystem)"))
    assert name in policy_namespace.refused("shell", "--", "true", through=no_dry_run).stderr
    assert len(creates(no_dry_run)) == 1


def test_a_promised_dry_run_never_becomes_a_real_create(policy_namespace, no_dry_run):
    outcome = policy_namespace.secure(*SHELL, through=no_dry_run)
    assert (outcome.code, outcome.stdout, creates(no_dry_run)) == (69, "", []), outcome.stderr
    assert "legacy.example.com" in outcome.stderr


def no_dry_run_behind(proxy, rule_is_met):
    """Such a webhook is reached only by a pod that the policies before it admit."""

    def answer(request):
        if "dryRun" in request.line and rule_is_met(json.loads(request.body)):
            return Reply(400, NO_DRY_RUN)
        return None

    proxy.hooks.append(answer)
    return proxy


def test_a_stated_repair_is_created_unchecked_and_reported(policy_namespace, proxy):
    name = policy_namespace.vap(each("c.securityContext.runAsUser == 4000"), "runAsUser must be 4000")
    no_dry_run_behind(proxy, lambda pod: effective(pod, "runAsUser") == 4000)
    outcome = policy_namespace.admitted("shell", "--", "id", "-u", through=proxy)
    assert (outcome.stdout, [repair["policy"] for repair in outcome.repairs]) == ("4000\n", [name])


@pytest.mark.parametrize(
    ("expression", "message", "rule_is_met"),
    [
        (
            each("!has(c.securityContext.seccompProfile)"),
            "seccompProfile may not be set",
            lambda pod: not effective(pod, "seccompProfile"),
        ),
        (
            each("has(c.securityContext.readOnlyRootFilesystem)"),
            "denied, see the wiki",
            lambda pod: effective(pod, "readOnlyRootFilesystem"),
        ),
        (
            each("!has(c.securityContext.runAsUser)"),
            "runAsUser must not be set",
            lambda pod: not effective(pod, "runAsUser"),
        ),
    ],
    ids=["no seccomp", "unexplained", "left to the server"],
)
def test_a_guess_is_never_created_unchecked(make_policy_namespace, proxy, expression, message, rule_is_met):
    policy_namespace = make_policy_namespace(level=None)
    policy_namespace.vap(expression, message)
    outcome = policy_namespace.secure("shell", "--", "true", through=no_dry_run_behind(proxy, rule_is_met))
    assert (outcome.code, creates(proxy)) == (69, []), outcome.stderr
    assert "legacy.example.com" in outcome.stderr
    assert message in outcome.stderr
