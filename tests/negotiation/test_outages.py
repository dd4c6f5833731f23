"""A webhook that gives no verdict has not refused anything."""

import threading

import pytest

from tests.negotiation.site import RUN, SHELL, each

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


def test_a_time_out_is_retried_with_the_same_pod(site, hang):
    # Its name, which the error quotes, must not be taken for a demand.
    name = "require-readonlyrootfilesystem.example.com"
    webhook = site.webhook(lambda _: hang() if len(webhook.pods) == 1 else None, name=name, timeout=1)
    assert site.admitted().repairs == []
    first, second = webhook.pods
    assert first["spec"] == second["spec"]


def test_a_lasting_time_out_is_69(site, hang):
    webhook = site.webhook(lambda _: hang(), name="slow.example.com", timeout=1)
    outcome = site.secure("shell", "--", "true")
    assert (outcome.code, outcome.repairs, site.space.pods()) == (69, [], []), outcome.stderr
    assert "slow.example.com" in outcome.stderr
    assert len(webhook.pods) > 1
    assert all(pod["spec"] == webhook.pods[0]["spec"] for pod in webhook.pods)


@pytest.mark.parametrize("command", [("shell",), (*RUN, "--rm", "--attach")], ids=["shell", "run"])
def test_without_dry_runs_there_is_one_real_create_and_a_notice(site, no_dry_run, command):
    outcome = site.admitted(*command, "--", "echo", "ran", through=no_dry_run)
    assert (outcome.stdout, len(creates(no_dry_run)), site.space.pods()) == ("ran\n", 1, [])
    assert "legacy.example.com" in outcome.stderr


def test_without_dry_runs_nothing_is_negotiated_by_real_creates(site, no_dry_run):
    name = site.vap(each("has(c.securityContext.readOnlyRootFilesystem)"))
    assert name in site.refused("shell", "--", "true", through=no_dry_run).stderr
    assert len(creates(no_dry_run)) == 1


def test_a_promised_dry_run_never_becomes_a_real_create(site, no_dry_run):
    outcome = site.secure(*SHELL, through=no_dry_run)
    assert (outcome.code, outcome.stdout, creates(no_dry_run)) == (69, "", []), outcome.stderr
    assert "legacy.example.com" in outcome.stderr
