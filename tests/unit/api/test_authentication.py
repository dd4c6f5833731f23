import os
import pty
import tty
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.exec_credential import V1, V1BETA1
from kubectl_secure.kubeconfig import exec_plugin
from tests.harness.connection.client import Client, Plugin, bearer, id_token, key_pair, oidc_user, write_kubeconfig


def test_a_token_file_is_read_again_and_survives_rotation():
    Path("token").write_text("one\n")
    authenticator = Client.of(user={"tokenFile": "token"}).authenticator
    assert authenticator.headers() == bearer("one")
    assert not authenticator.refresh()
    Path("token").write_text("")
    assert authenticator.headers() == bearer("one")
    Path("token").write_text("two")
    assert authenticator.refresh()
    assert authenticator.headers() == bearer("two")


@pytest.mark.parametrize(
    ("user", "problem"),
    [({"tokenFile": "missing"}, "user 'u': cannot read tokenFile"), ({"token": "a\nB: c"}, "holds a line break")],
)
def test_an_unusable_token(user, problem):
    with pytest.raises(UsageError, match=problem):
        Client.of(user=user).authenticator.headers()


def test_a_plugin_runs_once_with_its_arguments_and_environment():
    plugin = Plugin("folder/plugin", token="t")
    user = plugin.user(command="./plugin", args=["a b", ""], env=[{"name": "EXTRA", "value": "1.10"}])
    authenticator = Client(kubeconfig=write_kubeconfig(user=user, path="folder/config")).authenticator
    assert authenticator.headers() == authenticator.headers() == bearer("t")
    info = {"kind": "ExecCredential", "apiVersion": V1, "spec": {"interactive": False}}
    assert plugin.runs == [{"arguments": ["a b", ""], "tty": False, "extra": "1.10", "info": info}]


def test_v1beta1_needs_no_interactive_mode_and_yaml_is_understood():
    plugin = Plugin()
    plugin.print(f"apiVersion: {V1BETA1}\nkind: ExecCredential\nstatus: {{token: t}}")
    assert Client.of(user=plugin.user(apiVersion=V1BETA1, interactiveMode=None)).authenticator.headers() == bearer("t")


@pytest.mark.parametrize("static", [{"token": "t"}, {"username": "me"}, key_pair(b"a", b"b")])
def test_a_static_credential_skips_the_plugin(static):
    plugin = Plugin(token="plugin")
    assert Client.of(user=plugin.user() | static).authenticator.headers() != bearer("plugin")
    assert plugin.runs == []


@pytest.mark.parametrize(
    ("timestamp", "runs"),
    [("2001-01-01T00:00:00Z", 2), ("2999-01-01T00:00:00.123456789Z", 1), ("2999-01-01T00:00:00+02:00", 1), (None, 1)],
)
def test_expiry(timestamp, runs):
    plugin = Plugin(token="t", expirationTimestamp=timestamp)
    authenticator = Client.of(user=plugin.user()).authenticator
    assert authenticator.headers() == authenticator.headers()
    assert len(plugin.runs) == runs


@pytest.mark.parametrize(("answer", "outcome"), [({"token": "new"}, True), ({"token": "old"}, False), ({}, "failed")])
def test_threads_that_meet_the_same_401_share_one_run(answer, outcome):
    plugin = Plugin(token="old")
    authenticator = Client.of(user=plugin.user()).authenticator
    all_rejected = Barrier(8, action=lambda: plugin.answer(**answer), timeout=30)

    def request(_):
        authenticator.headers()
        all_rejected.wait()
        try:
            return authenticator.refresh()
        except Unavailable:
            return "failed"

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(request, range(8))) == [outcome] * 8
    assert len(plugin.runs) == 2


def test_a_401_on_a_connection_older_than_the_certificate_is_worth_a_retry():
    plugin = Plugin(clientCertificateData="old", clientKeyData="k", expirationTimestamp="2001-01-01T00:00:00Z")
    authenticator = Client.of(user=plugin.user()).authenticator
    assert authenticator.client_certificate() == (b"old", b"k")
    plugin.answer(clientCertificateData="new", clientKeyData="k")
    assert authenticator.headers() == []
    assert authenticator.refresh()


def test_a_failure_is_not_remembered():
    plugin = Plugin()
    authenticator = Client.of(user=plugin.user()).authenticator
    with pytest.raises(Unavailable):
        authenticator.headers()
    plugin.answer(token="t")
    assert authenticator.headers() == bearer("t")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"before": "sys.exit(3)"}, "failed with exit code 3"),
        ({"before": "os.kill(os.getpid(), 9)"}, "was ended by signal 9"),
        ({"before": "print('s3cret: [')"}, "did not print an ExecCredential"),
        ({"version": V1BETA1, "token": "s3cret"}, f"did not answer in {V1},"),
        ({}, "printed neither a token nor a certificate"),
        ({"token": 5}, "printed neither a token nor a certificate"),
        ({"clientKeyData": "s3cret"}, "printed only one of"),
        ({"token": "s3cret\r\nA: b"}, "printed a token that holds a line break"),
        ({"token": "s3cret", "expirationTimestamp": "soon"}, "not RFC 3339"),
    ],
)
def test_a_failing_plugin(options, problem):
    with pytest.raises(Unavailable, match=problem) as caught:
        Client.of(user=Plugin(**options).user(args=["s3cret"])).authenticator.headers()
    assert "s3cret" not in caught.value.message


def test_a_hung_plugin_is_given_up(monkeypatch):
    monkeypatch.setattr(exec_plugin, "WAIT_SECONDS", 0.2)
    with pytest.raises(Unavailable, match=r"gave no answer in 0\.2 s"):
        Client.of(user=Plugin(before="time.sleep(60)").user()).authenticator.headers()


def test_a_missing_plugin_shows_its_hint():
    user = Plugin().user(command="./absent", installHint="Install it:\nmake\n")
    with pytest.raises(Unavailable, match="was not found") as caught:
        Client.of(user=user).authenticator.headers()
    assert caught.value.hints == ["Install it:", "make"]


@pytest.fixture
def terminal():
    saved, (master, slave) = os.dup(0), pty.openpty()
    os.dup2(slave, 0)
    yield
    os.dup2(saved, 0)
    for descriptor in (saved, master, slave):
        os.close(descriptor)


@pytest.mark.parametrize(
    ("mode", "raw", "interactive"),
    [("Never", False, False), ("IfAvailable", False, True), ("Always", False, True), ("IfAvailable", True, False)],
)
def test_a_plugin_gets_the_terminal_only_while_no_session_has_it(terminal, mode, raw, interactive):
    if raw:
        tty.setraw(0)
    plugin = Plugin(token="t")
    Client.of(user=plugin.user(interactiveMode=mode)).authenticator.headers()
    assert plugin.runs[0]["tty"] == plugin.runs[0]["info"]["spec"]["interactive"] == interactive


def test_a_plugin_that_must_prompt_is_not_started_without_a_free_terminal(terminal):
    tty.setraw(0)
    plugin = Plugin(token="t")
    with pytest.raises(Unavailable, match="needs a terminal"):
        Client.of(user=plugin.user(interactiveMode="Always")).authenticator.headers()
    assert plugin.runs == []


def test_a_live_id_token_needs_no_kubectl_and_an_expired_one_does(monkeypatch):
    monkeypatch.setenv("KUBECTL_PATH", "./absent")
    assert Client.of(user=oidc_user(id_token(2**33))).authenticator.headers() == bearer(id_token(2**33))
    with pytest.raises(Unavailable, match=r"has expired, and kubectl did not refresh it: cannot run \./absent"):
        Client.of(user=oidc_user(id_token(1))).authenticator.headers()
