"""`credential service-account`, against the real TokenRequest API."""

import pytest

from kubectl_secure.api.expiry import jwt_claims
from tests.harness.cluster.waiting import wait_until
from tests.harness.credentials.stanza import Stanza, seconds_left

THROUGH_TEST = ("service-account", "--context=test", "--name=default")


@pytest.fixture
def stanza(namespace):
    return Stanza(namespace, *THROUGH_TEST)


def test_kubectl_and_the_python_client_become_the_account(stanza, namespace):
    account = f"system:serviceaccount:{namespace.name}:default"
    assert stanza.kubectl_user()["username"] == account
    assert stanza.python_user() == account


def test_one_request_serves_later_calls_and_a_lost_reply_is_asked_again(namespace, proxy):
    proxy.lose_reply("POST .*/token")
    stanza = Stanza(namespace.through(proxy), *THROUGH_TEST)
    assert stanza.status() == stanza.status()
    assert proxy.lines == [f"POST {namespace.path}/serviceaccounts/default/token"] * 2


@pytest.mark.parametrize("ahead", [7200, -7200])
def test_the_life_is_counted_from_receipt(stanza, ahead):
    assert 590 < seconds_left(stanza.status("--duration=10m", env=stanza.clock(ahead))) - ahead <= 600


def test_a_token_for_another_audience_is_kept_apart(stanza):
    own, other = stanza.status()["token"], stanza.status("--audience=registry")["token"]
    assert stanza.accepts(own)
    assert stanza.accepts(other, ("registry",))
    assert not stanza.accepts(other)


def test_a_bound_token_names_its_secret(stanza, namespace):
    secret = namespace.cluster.api("POST", f"{namespace.path}/secrets", {"metadata": {"name": "leash"}})
    bound = ("--bound-object-kind=Secret", "--bound-object-name=leash")
    token = stanza.status(*bound)["token"]
    assert jwt_claims(token)["kubernetes.io"]["secret"] == {"name": "leash", "uid": secret["metadata"]["uid"]}
    assert "does not match" in stanza.failure(64, *bound, "--bound-object-uid=other")
    namespace.cluster.api("DELETE", f"{namespace.path}/secrets/leash")
    assert wait_until(lambda: not stanza.accepts(token))


@pytest.mark.parametrize("where", ["kubeconfig", "token file"])
def test_a_user_with_fewer_rights_does_not_inherit_the_token(stanza, namespace, where):
    file = namespace.home / "token"
    file.write_text(namespace.token)
    stanza.set_user("test", {"tokenFile": str(file)})
    powerless = stanza.status()["token"]
    if where == "kubeconfig":
        stanza.set_user("test", {"token": powerless})
    else:
        file.write_text(powerless)
    said = stanza.failure(77)
    assert "needs `create` on serviceaccounts/token" in said
    assert powerless not in said


def test_the_kubeconfig_can_be_named(stanza, namespace):
    assert stanza.accepts(stanza.status(f"--kubeconfig={namespace.kubeconfig}", env={"KUBECONFIG": None})["token"])


def test_a_context_that_calls_itself_fails_at_once(namespace):
    said = Stanza(namespace, "service-account", "--context", "plugin", "--name=default").failure(64)
    assert said.startswith("error: context 'plugin' gets its credential from itself")


def test_one_stanza_can_go_through_another(stanza, namespace):
    first = Stanza(namespace, "service-account", "--context=test", "--name=user")
    assert first.accepts(first.status("--context=plugin", "--name=default")["token"])


def test_a_missing_account_is_named(stanza):
    assert 'serviceaccounts "absent" not found' in stanza.failure(64, "--name=absent")
