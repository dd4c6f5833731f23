"""Refresh, and the ways in which providers differ over it."""

import pytest

from kubectl_secure.errors import Failure, Refused, Unavailable
from tests.harness.credentials.oidc_stand_in import HANG_UP, new_key

DEX = "Refresh token is invalid or has already been claimed by another client."


def test_a_rotated_token_is_saved_even_if_what_came_with_it_is_bad(client, stand_in):
    client.obtain()
    stand_in.key = new_key("unpublished")
    with pytest.raises(Refused, match="signature"):
        client.obtain()
    assert client.saves[-1]["refresh_token"] == "refresh-token-2"


def test_a_token_that_is_not_rotated_is_used_again(client, stand_in):
    client.obtain()
    stand_in.tokens = {"refresh_token": None}
    client.obtain()
    client.obtain()
    assert [form["refresh_token"] for form in stand_in.forms()[1:]] == ["refresh-token-1"] * 2


@pytest.mark.parametrize("error", [{"error": "invalid_grant"}, {"error": "invalid_request", "error_description": DEX}])
def test_a_session_that_the_provider_has_ended_leads_to_a_login(client, stand_in, error):
    client.obtain()
    stand_in.script["/token"] = [(400, error)]
    client.obtain()
    assert client.logins == 2
    assert {} in client.saves


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (HANG_UP, Unavailable),
        ((502, "<html>Bad gateway"), Unavailable),
        ((500, {"error": "invalid_request", "error_description": DEX}), Unavailable),
        ((503, {"error": "invalid_grant"}), Unavailable),
        ((429, {"error": "too_many_requests"}), Unavailable),
        ((200, "<html>Welcome to the hotel's network"), Unavailable),
        ((307, "/elsewhere"), Unavailable),
        ((400, {"error": "invalid_request", "error_description": "a parameter is missing"}), Refused),
        ((401, {"error": "invalid_client"}), Refused),
    ],
)
def test_any_other_failure_keeps_the_session_and_opens_no_browser(client, stand_in, answer, kind):
    client.obtain()
    stand_in.script["/token"] = [answer]
    with pytest.raises(kind):
        client.obtain()
    client.obtain()
    assert (client.logins, stand_in.forms()[-1]["refresh_token"]) == (1, "refresh-token-1")
    assert not stand_in.forms("/elsewhere")


def test_scopes_are_sent_again_and_widened_by_one_more_login(client, stand_in):
    client.obtain("--oidc-extra-scope=groups")
    client.obtain("--oidc-extra-scope=email")
    client.obtain("--oidc-extra-scope=groups")
    assert [form["scope"] for form in stand_in.forms("/authorize")] == ["openid groups", "openid groups email"]
    assert [form["scope"] for form in stand_in.forms() if "scope" in form] == ["openid email", "openid groups"]


def test_a_refresh_without_an_id_token_is_explained_and_its_successor_is_kept(client, stand_in, capfd):
    client.obtain()
    stand_in.script["/token"] = [(200, {"access_token": "access", "refresh_token": f"next-{n}"}) for n in (1, 2)]
    assert client.obtain("--oidc-use-access-token").token == "access"
    client.obtain()
    assert "next-2" in [save["refresh_token"] for save in client.saves]
    assert "refresh gave no ID token" in capfd.readouterr().err
    assert client.logins == 2


def test_a_login_without_an_id_token_does_not_show_the_other_tokens(client, stand_in):
    stand_in.tokens = {"id_token": None}
    with pytest.raises(Refused) as caught:
        client.obtain()
    assert caught.value.message == "the provider's answer to the login holds no ID token"
    assert client.obtain("--oidc-use-access-token").token == "access-token-2"


def test_a_refresh_cannot_change_the_person(client, stand_in):
    client.obtain()
    stand_in.claims = {"sub": "eve"}
    with pytest.raises(Refused, match="someone other than"):
        client.obtain()
    assert client.obtain(explicit_login=True).subject == "eve"


def test_missing_groups_are_explained_only_to_someone_who_is_watching(client, stand_in, capfd):
    stand_in.claims = {"groups": ["a"]}
    client.obtain("--oidc-extra-scope=groups,email")
    assert "has no email claim" in capfd.readouterr().err
    stand_in.claims = {}
    client.obtain("--oidc-extra-scope=groups")
    client.obtain(interactive=True)
    assert capfd.readouterr().err == ""
    client.obtain("--oidc-extra-scope=groups", interactive=True)
    assert "has lost its groups claim" in capfd.readouterr().err


def test_without_a_refresh_token_one_login_serves_each_stanza_of_the_same_scopes_once(client, stand_in, capfd):
    stand_in.tokens = {"refresh_token": None}
    first = client.obtain("--oidc-extra-scope=openid")
    assert "offline_access" in capfd.readouterr().err
    assert client.obtain().token == first.token
    assert client.obtain("--oidc-use-access-token").token == "access-token-1"
    assert client.logins == 1
    assert client.obtain().token != first.token


def test_a_provider_that_quotes_a_secret_is_not_quoted(client, stand_in):
    client.obtain("--oidc-client-secret=hunter2+hunter2")
    said = "token_refresh-token-1x with hunter2+hunter2 or hunter2%2Bhunter2\nerror: forged" + "!" * 5000
    stand_in.script["/token"] = [(400, {"error": "access_denied", "error_description": said})]
    with pytest.raises(Failure) as caught:
        client.obtain("--oidc-client-secret=hunter2+hunter2")
    assert "access_denied: token_[hidden]x with [hidden] or [hidden] error: forged!" in caught.value.message
    assert len(caught.value.message) < 400


def test_a_client_registered_for_the_secret_in_the_body_gets_in(client, stand_in):
    stand_in.script["/token"] = [(401, {"error": "invalid_client"})]
    client.obtain("--oidc-client-secret=hunter2")
    tries = [("Authorization" in headers, form.get("client_secret")) for path, form, headers in stand_in.seen[2:4]]
    assert tries == [(True, None), (False, "hunter2")]


def test_a_provider_with_no_revocation_endpoint_is_said_to_have_none(client):
    client.obtain()
    assert client.source().revoke(client.state) is False
