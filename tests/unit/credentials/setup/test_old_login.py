"""Whose login each converted entry gets, with a stand-in for Dex and for the API server."""

import signal

import pytest

from tests.harness.cluster.waiting import wait_until
from tests.harness.credentials.auth_commands import auth, entries, status
from tests.harness.credentials.login_fixtures import stalled
from tests.harness.credentials.oidc_stand_in import AUDIENCE

WHOAMI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


@pytest.mark.parametrize("second", ["bob", "ada"])
def test_kubelogin_users_that_differ_by_scope_share_a_login_only_as_the_same_person(oidc_user, workstation, second):
    wide = oidc_user.entry("kubelogin get-token", f"--oidc-extra-scope={AUDIENCE}prod")
    oidc_user.write_users(wide, narrow=oidc_user.entry("kubelogin get-token"))
    auth(workstation, "setup")
    oidc_user.dex.person = second
    assert f"{second}@example.com" in auth(workstation, "setup", "--user=narrow")[0]
    for more in ([], ["--force-refresh"]):
        tokens = [oidc_user.claims(*more, user=user) for user in ("test", "narrow")]
        assert [(each["sub"], each["aud"][:-1]) for each in tokens] == [("ada", ["prod"]), (second, [])]
    assert len(oidc_user.dex.logins()) == 2
    assert ("--account=narrow" in entries(oidc_user.file)["narrow"]["exec"]["args"]) == (second == "bob")


def test_an_imported_token_is_sent_no_scope_and_a_later_login_asks_for_what_it_had(oidc_user, workstation):
    oidc_user.write_users(oidc_user.provider_entry("ada", "email", f"{AUDIENCE}dev"))
    assert "ada@example.com" in auth(workstation, "setup")[0]
    oidc_user.claims("--force-refresh")
    assert [form.get("scope") for form in oidc_user.dex.forms()] == [None, None]
    auth(workstation, "logout")
    claims = oidc_user.claims("--listen-address=127.0.0.1:0")
    assert (claims["email"], claims["aud"][:-1]) == ("ada@example.com", ["dev"])


@pytest.mark.parametrize("code", [401, 403])
def test_a_failed_setup_leaves_the_entry_with_a_refresh_token_that_works(oidc_user, workstation, code):
    oidc_user.write_users(oidc_user.provider_entry("ada", "email"))
    oidc_user.file.write_text(oidc_user.file.read_text().replace("name: oidc", "name: oidc  # from the wiki"))
    before, first = oidc_user.file.read_text(), oidc_user.refresh_token()
    oidc_user.dex.script[WHOAMI] = [(code, {"kind": "Status", "code": code})] * 2
    oidc_user.dex.script["/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"] = oidc_user.dex.script[WHOAMI][:]
    err = auth(workstation, "setup", code=77)[1]
    assert "only its refresh token has been renewed" in err and "unchanged" not in err
    assert list(oidc_user.dex.sessions) == [oidc_user.refresh_token()]
    assert oidc_user.file.read_text() == before.replace(first, oidc_user.refresh_token())
    assert not list(workstation.runtime.rglob("*.record"))
    oidc_user.dex.script.clear()
    assert "ada@example.com" in auth(workstation, "setup")[0]
    assert (oidc_user.dex.logins(), list(entries(oidc_user.file))) == ([], ["test"])


def test_a_successor_that_needs_quotes_is_written_back_too(oidc_user, workstation):
    oidc_user.write_users(oidc_user.provider_entry("ada"))
    oidc_user.dex.tokens = {"refresh_token": "1e3 #: 'x"}
    auth(workstation, "setup", code=77)
    assert oidc_user.refresh_token() == "1e3 #: 'x"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_killed_setup_leaves_a_working_entry_and_no_copy(oidc_user, workstation, number):
    oidc_user.write_users(oidc_user.provider_entry("ada", "email"))
    with stalled(oidc_user.dex, WHOAMI) as asked:
        setup = workstation.spawn("auth", "setup")
        assert asked.wait(30)
        setup.send_signal(number)
        setup.wait(30)
    assert list(oidc_user.dex.sessions) == [oidc_user.refresh_token()]
    assert not list(workstation.home.glob(".kubectl-secure-*"))
    assert "ada@example.com" in auth(workstation, "setup")[0]
    assert (oidc_user.dex.logins(), len(status(workstation))) == ([], 1)


def test_the_copy_that_a_source_reads_goes_when_setup_is_killed(oidc_user, workstation):
    oidc_user.write_users({"token": "secret"})
    with stalled(oidc_user.dex, "/api/v1/namespaces/ci/serviceaccounts/robot/token") as asked:
        setup = workstation.spawn("auth", "setup", "service-account", "--name=robot", "-n", "ci")
        assert asked.wait(30) and list(workstation.home.glob(".kubectl-secure-*"))
        setup.kill()
        assert wait_until(lambda: not list(workstation.home.glob(".kubectl-secure-*")))


def test_an_entry_whose_token_a_later_login_ended_shares_that_login(oidc_user, workstation):
    ended = oidc_user.provider_entry("ada", "email")
    oidc_user.write_users(oidc_user.provider_entry("ada", "email"), ended=ended)
    auth(workstation, "setup")
    assert "ada@example.com" in auth(workstation, "setup", "--user=ended")[0]
    assert (oidc_user.dex.logins(), [row["users"] for row in status(workstation)]) == ([], [["test", "ended"]])
