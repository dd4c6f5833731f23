"""The installed plugin, a certified provider, and in the end a real API server."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from kubectl_secure.api.expiry import jwt_claims
from kubectl_secure.credentials.call import parse_call
from kubectl_secure.credentials.store.record import unseal
from tests.harness.cluster.waiting import wait_until
from tests.harness.credentials.stanza import Stanza
from tests.harness.services.oidc import SECRET

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
SSH = {"SSH_CONNECTION": "127.0.0.1 1 127.0.0.1 22"}
ANY_PORT = "--listen-address=127.0.0.1:0"
A_CLOCK_NEAR_EXPIRY = "import time\ntime.time = lambda real=time.time: real() + 3570"


@pytest.fixture
def events(oidc_provider):
    """What the provider has been asked for in this test."""
    before = len(oidc_provider.events())
    return lambda: oidc_provider.events()[before:]


@pytest.fixture
def call(oidc_provider):
    return lambda *flags, client="kubernetes": ["credential", "oidc", *oidc_provider.flags(client), *flags]


def token(done) -> str:
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["status"]["token"]


def session_of(workstation) -> dict:
    (record,) = workstation.runtime.rglob("*.record")
    return unseal(record.read_bytes(), record.stem, record.with_name("key").read_bytes()).state


def test_one_login_is_refreshed_in_silence_until_it_is_revoked(workstation, oidc_provider, call, events):
    ada = oidc_provider.person(workstation.home)
    words = call(*ada.flags, "--oidc-client-secret-env=SECRET", client="confidential")
    env = {"SECRET": SECRET}
    first = workstation(*words, env=env)
    assert jwt_claims(token(first))["sub"] == "ada"
    assert first.stderr.decode() == f"note: to log in, open {ada.tabs[0]}\n"

    held = {session_of(workstation)["refresh_token"]}
    for flag in ("--force-refresh", "--oidc-use-access-token"):
        again = workstation(*words, flag, env=env)
        assert (again.returncode, again.stderr) == (0, b"")
        held.add(session_of(workstation)["refresh_token"])
    assert (len(held), len(ada.tabs)) == (3, 1)
    files = [path for folder in (workstation.home, workstation.runtime) for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in files for secret in (*held, SECRET) if secret.encode() in path.read_bytes()]

    source = parse_call(call(f"--oidc-client-secret={SECRET}", client="confidential")[1:]).source
    assert source.revoke(session_of(workstation)) is True
    token(workstation(*words, "--force-refresh", env=env))
    login, refresh = "authorization_code", "refresh_token"
    assert events() == [login, refresh, refresh, "revocation", "invalid_grant", login]


def test_a_scope_that_was_not_granted_does_not_spoil_the_refresh(workstation, oidc_provider, call, events):
    words = call(*oidc_provider.person(workstation.home).flags, "--oidc-extra-scope=offline_access", "--force-refresh")
    for _ in range(3):
        token(workstation(*words))
    assert events() == ["authorization_code", "invalid_scope", "refresh_token", "refresh_token"]


def test_fifty_callers_cause_one_login_and_then_one_refresh(workstation, oidc_provider, call, events):
    ada = oidc_provider.person(workstation.home)

    def answers(env=None) -> set[str]:
        callers = [workstation.spawn(*call(*ada.flags), env=env) for _ in range(50)]
        return {json.loads(caller.communicate(timeout=180)[0])["status"]["expirationTimestamp"] for caller in callers}

    first = answers()
    (workstation.home / "sitecustomize.py").write_text(A_CLOCK_NEAR_EXPIRY)
    second = answers({"PYTHONPATH": workstation.home})
    assert (len(first), len(second), len(first | second)) == (1, 1, 2)
    assert (len(ada.tabs), events()) == (1, ["authorization_code", "refresh_token"])


def test_after_an_unanswered_login_only_a_terminal_opens_another_tab(workstation, oidc_provider, call):
    away = oidc_provider.person(workstation.home, None)
    first = workstation(*call(*away.flags, "--authentication-timeout-sec=1"))
    assert (first.returncode, first.stdout) == (77, b"")
    assert b"not completed within 1 s" in first.stderr
    background = workstation(*call(*away.flags))
    assert (background.returncode, len(away.tabs)) == (77, 1)
    assert b"kubectl secure auth login" in background.stderr
    assert workstation.terminal(*call(*oidc_provider.person(workstation.home).flags)).wait() == 0


def test_a_refused_login_is_not_repeated_when_the_caller_repeats_itself(workstation, oidc_provider, call):
    refuser = oidc_provider.person(workstation.home, "")
    for _ in range(2):
        done = workstation(*call(*refuser.flags))
        assert done.returncode == 77
        assert b"access_denied: the user said no" in done.stderr
    assert len(refuser.tabs) == 1


def test_a_browser_that_stays_open_holds_nothing_of_the_callers(workstation, oidc_provider, call):
    browser, notes = workstation.home / "browser", workstation.home / "notes"
    browser.write_text(f'#!/bin/sh\necho noise\necho $$ "$1" "$SECRET" "$(cat)" > {notes}\nexec sleep 60\n')
    browser.chmod(0o755)
    words = call(ANY_PORT, f"--browser-command={browser}", "--oidc-client-secret-env=SECRET", client="confidential")
    plugin = workstation.spawn(*words, env={"SECRET": SECRET})
    plugin.stdin.write(b"a manifest")
    plugin.stdin.flush()
    pid, url, *leaked = wait_until(lambda: notes.exists() and notes.read_text().split())
    try:
        oidc_provider.log_in(url)
        assert json.loads(plugin.communicate(timeout=20)[0])["kind"] == "ExecCredential"
        assert leaked == []
    finally:
        os.kill(int(pid), signal.SIGKILL)


def test_kuberc_decides_which_browser_may_run(workstation, oidc_provider, call):
    ada, kuberc = oidc_provider.person(workstation.home), workstation.home / "kuberc"
    kuberc.write_text("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist:\n- command: kubectl-secure\n")
    env = {"KUBERC": kuberc, "BROWSER": ada.program} | SSH
    done = workstation(*call(*ada.flags), env=env)
    assert (done.returncode, b"is not in credentialPluginAllowlist" in done.stderr) == (64, True)
    done = workstation(*call("--authentication-timeout-sec=1", "--account=other"), env=env)
    assert (done.returncode, ada.tabs) == (77, [])
    kuberc.write_text(f"{kuberc.read_text()}- command: {ada.program}\n")
    token(workstation(*call(), env=env))
    assert len(ada.tabs) == 1


def test_over_ssh_a_device_code_is_shown(workstation, oidc_provider, call, events):
    plugin = workstation.spawn(*call(), env=SSH)
    shown = re.fullmatch(r"note: to log in, confirm the code \S+ at (\S+)\n", plugin.stderr.readline().decode())
    wait_until(events)
    oidc_provider.log_in(shown[1], "grace")
    assert jwt_claims(json.loads(plugin.communicate(timeout=30)[0])["status"]["token"])["sub"] == "grace"
    assert (events()[0], events()[-1]) == ("authorization_pending", DEVICE_GRANT)


def test_over_ssh_a_client_without_the_device_flow_takes_a_pasted_address(workstation, oidc_provider, call):
    terminal = workstation.terminal(*call(ANY_PORT, client="browser-only"), env=SSH)
    url = terminal.expect(r"open (\S+)\s")[1]
    terminal.send("http://localhost/?code=x&state=old\n")
    terminal.expect("that is not the address")
    terminal.send(oidc_provider.log_in(url, come_back=False).headers["Location"] + "\n")
    terminal.expect("ExecCredential")
    assert terminal.wait() == 0


def test_the_keyboard_grant_takes_the_code_alone(workstation, oidc_provider, call):
    terminal = workstation.terminal(*call("--grant-type=authcode-keyboard", "--skip-open-browser", client="no-refresh"))
    back = oidc_provider.log_in(terminal.expect(r"open (\S+)\s")[1], come_back=False).headers["Location"]
    terminal.send(re.search("code=([^&]+)", back)[1] + "\n")
    terminal.expect("(?s)gave no refresh token.*ExecCredential")
    assert terminal.wait() == 0


def test_a_changed_secret_is_not_served_the_old_secrets_token(workstation, call):
    file = Path(workstation.home, "secret")
    words = call("--grant-type=client-credentials", "--oidc-client-secret-file=~/secret", client="ci")
    file.write_text(SECRET + "\n")
    assert token(workstation(*words)) == token(workstation(*words))
    file.write_text("a-wrong-secret")
    done = workstation(*words)
    assert (done.returncode, b"invalid_client" in done.stderr, b"a-wrong-secret" in done.stderr) == (77, True, False)


def test_the_api_server_accepts_what_each_grant_gives(make_cluster, make_namespace, oidc_provider, call, events):
    """One test, so that the run starts one cluster however many workers it has."""
    namespace = make_namespace(make_cluster(api_flags=oidc_provider.api_flags))
    ada = oidc_provider.person(namespace.home)
    stanza = Stanza(namespace, *call(*ada.flags, "--oidc-extra-scope=groups")[1:])
    id_token = token(namespace.secure(*stanza.arguments))
    wait_until(lambda: stanza.accepts(id_token))  # The server fetches the provider's keys in its own time.
    assert stanza.kubectl_user()["groups"] == ["oidc:developers", "system:authenticated"]
    assert stanza.python_user() == "oidc:ada"
    assert events() == ["authorization_code"]
    assert Stanza(namespace, *call(*ada.flags)[1:]).kubectl_user()["username"] == "oidc:ada"
    assert (events()[1:], len(ada.tabs)) == (["refresh_token"], 1)

    grace = oidc_provider.person(namespace.home, "grace")
    Stanza(namespace, *call(*grace.flags, "--grant-type=device-code", "--account=grace")[1:])
    assert "oidc:grace" in namespace.kubectl("--context=plugin", "auth", "whoami").stdout

    (namespace.home / "secret").write_text(SECRET)
    (namespace.home / "job").write_text(id_token)
    ci = call(f"--oidc-client-secret-file={namespace.home}/secret", client="ci")[1:]
    resource = "--oidc-auth-request-extra-params=resource=urn:kubernetes"
    assert Stanza(namespace, *ci, "--grant-type=client-credentials", resource).kubectl_user()["username"] == "oidc:ci"
    exchange = ["--grant-type=token-exchange", f"--subject-token-file={namespace.home}/job", "--audience=kubernetes"]
    assert Stanza(namespace, *ci, *exchange).kubectl_user()["username"] == "oidc:job:ada"
