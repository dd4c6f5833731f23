"""Whose login each caller gets, with a real keyring, and a stand-in for Dex and for the API server."""

from tests.harness.credentials.auth_commands import auth, entries, status
from tests.harness.credentials.login_fixtures import NO_KEYRING, stalled


def test_a_login_over_ssh_and_one_on_the_desktop_are_one_login(oidc_user, workstation, keyring, ssh):
    workstation.env |= keyring.env
    assert oidc_user.claims(env=ssh)["sub"] == oidc_user.claims()["sub"] == "ada"
    oidc_user.dex.person = "bob"
    auth(workstation, "login")
    for more in ([], ["--force-refresh"], []):
        assert [oidc_user.claims(*more, env=env)["sub"] for env in (ssh, None)] == ["bob", "bob"]
    assert (len(oidc_user.dex.logins()), oidc_user.people(), len(status(workstation))) == (2, ["bob"], 1)


def test_a_caller_without_the_keyring_logs_in_only_when_asked_and_holds_nobody_up(oidc_user, workstation, keyring, ssh):
    workstation.env |= keyring.env
    oidc_user.claims()
    done = oidc_user.call(env=ssh)
    assert (done.returncode, len(oidc_user.dex.logins())) == (69, 1)
    assert b"cannot be reached from here" in done.stderr and b"kubectl secure auth login" in done.stderr

    oidc_user.dex.person = "bob"
    with stalled(oidc_user.dex, "/authorize") as asked:
        login = workstation.spawn("auth", "login", env=ssh)
        assert asked.wait(30)
        assert oidc_user.claims("--force-refresh")["sub"] == "ada"
    assert b"bob@example.com" in login.communicate(timeout=30)[0]
    assert [oidc_user.claims(env=env)["sub"] for env in (None, ssh)] == ["bob", "bob"]
    assert (oidc_user.people(), len(status(workstation))) == (["bob"], 1)


def test_what_a_killed_login_left_does_not_hide_the_login(oidc_user, workstation, keyring):
    workstation.env |= keyring.env
    oidc_user.claims()
    with stalled(oidc_user.dex, "/authorize") as asked:
        killed = workstation.spawn(*entries(oidc_user.file)["test"]["exec"]["args"], "--token-cache-storage=memory")
        assert asked.wait(30)
        killed.kill()
    assert list(workstation.runtime.rglob("*.record"))
    assert (oidc_user.claims("--force-refresh")["sub"], len(oidc_user.dex.logins())) == ("ada", 2)


def test_two_peoples_records_of_one_login_are_not_chosen_between(oidc_user, workstation, keyring):
    workstation.env |= keyring.env
    oidc_user.claims("--token-cache-storage=keyring")
    oidc_user.dex.person = "bob"
    oidc_user.claims("--token-cache-storage=memory")
    assert oidc_user.claims("--token-cache-storage=keyring")["sub"] == "ada"
    oidc_user.claims(env=NO_KEYRING)
    done = oidc_user.call()
    assert (done.returncode, b"logins of two people" in done.stderr) == (77, True)
    auth(workstation, "login")
    assert (oidc_user.claims()["sub"], oidc_user.people(), len(status(workstation))) == ("bob", ["bob"], 1)
