"""The protocol, the fast path, the store and the broker, through the `cache` source."""

import base64
import calendar
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from kubectl_secure.credentials.broker import Broker
from kubectl_secure.credentials.call import Call, CallOptions
from kubectl_secure.credentials.sources.base import IssuedCredential, Source
from kubectl_secure.credentials.store import folders, stores
from kubectl_secure.exec_credential import EXEC_INFO, V1, V1BETA1
from kubectl_secure.terminal.flags import FlagTable
from tests.harness.credentials.cache_fixtures import PAIR, contents, forget_memory, token
from tests.harness.credentials.stanza import clock


def info(version=V1, **spec):
    return {EXEC_INFO: json.dumps({"kind": "ExecCredential", "apiVersion": version, "spec": spec})}


@pytest.mark.parametrize(
    ("flags", "env", "version"),
    [
        ([], {}, V1BETA1),
        ([], info(V1), V1),
        (["--api-version=v1"], {}, V1),
        (["--api-version=v1"], info(V1BETA1), V1BETA1),
    ],
)
def test_a_miss_and_a_hit_answer_alike_in_the_callers_version(ask, plugin, flags, env, version):
    miss, hit = ask(*flags, env=env), ask(*flags, env=env)
    assert (miss, len(plugin.runs)) == (hit, 1)
    assert (miss["apiVersion"], miss["kind"], set(miss["status"])) == (
        version,
        "ExecCredential",
        {"token", "expirationTimestamp"},
    )
    left = calendar.timegm(time.strptime(miss["status"]["expirationTimestamp"], "%Y-%m-%dT%H:%M:%SZ")) - time.time()
    assert 840 < left <= 900


@pytest.mark.parametrize("text", ["{", "[]", '{"apiVersion": "client.authentication.k8s.io/v1alpha1"}', '{"spec": 3}'])
def test_a_request_that_cannot_be_understood(ask, text):
    assert EXEC_INFO in ask(env={EXEC_INFO: text}, code=64)


def test_a_hit_imports_nothing_heavy(workstation, ask, plugin):
    watching = {"PYTHONPROFILEIMPORTTIME": "1"}
    call = ("credential", "cache", *plugin.watched, "--", *plugin.command)
    miss, hit = (workstation(*call, env=watching).stderr.decode().split() for _ in range(2))
    assert {"click", "keyring", "cryptography"} <= set(miss)
    assert not {"click", "keyring", "cryptography", "requests", "yaml", "ssl", "dataclasses"} & set(hit)


def test_all_that_picks_the_identity_is_in_the_key(workstation, ask, plugin):
    gcloud = workstation.home / ".config/gcloud/configurations"
    gcloud.mkdir(parents=True)
    (gcloud / "config_default").write_text("account = admin")
    (workstation.home / "key.json").write_text("one")
    seen = [
        token(ask()),
        token(ask(extra=["--role=b"])),
        token(ask(env={"AWS_PROFILE": "b"})),
        token(ask("--account=b")),
    ]
    seen += [token(ask(env=info(cluster={"server": server}))) for server in ("https://a", "https://b")]
    assert plugin.runs[-1]["spec"]["cluster"] == {"server": "https://b"}
    seen.append(token(ask(extra=["--key=key.json"])))
    (workstation.home / "key.json").write_text("two")
    seen.append(token(ask(extra=["--key=key.json"])))
    (gcloud / "config_default").write_text("account = viewer")
    seen.append(token(ask()))
    assert len(set(seen)) == len(seen)
    (gcloud / "config_default").write_text("account = admin")
    assert token(ask(env={"PWD": "/elsewhere", "TMUX_PANE": "%7"})) == seen[0]


def test_kuberc_governs_what_is_wrapped_even_once_cached(workstation, ask):
    ask()
    (workstation.home / ".kube").mkdir()
    (workstation.home / ".kube/kuberc").write_text(
        "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{name: kubectl-secure}]"
    )
    assert "credentialPluginAllowlist" in ask(code=64)


def test_a_token_with_no_stated_expiry_gets_its_own_or_the_ttl(ask, plugin):
    plugin.plan(life=0)
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 100))
    assert ask("--ttl=30s")["status"]["expirationTimestamp"] < soon
    claims = base64.urlsafe_b64encode(json.dumps({"exp": 4102444800}).encode()).decode().rstrip("=")
    plugin.plan(life=0, status={"token": f"e30.{claims}.x"})
    assert ask("--account=b")["status"]["expirationTimestamp"] == "2100-01-01T00:00:00Z"


def test_an_expired_answer_is_never_passed_on(ask, plugin):
    plugin.plan(life=-5)
    assert "already expired" in ask(code=69)


def test_renewal_comes_before_expiry_and_an_outage_then_is_ridden_out(workstation, ask, plugin):
    plugin.plan(life=100)
    # The clock's variables change from call to call, and must not pick the account.
    first = ask("--watch-env=ACCOUNT")
    plugin.plan(fail=True)
    call = ("credential", "cache", *plugin.watched, "--watch-env=ACCOUNT", "--", *plugin.command)
    done = workstation(*call, env=clock(workstation.home, 81, uptime=81))
    assert (done.returncode, json.loads(done.stdout), len(plugin.runs)) == (0, first, 2)
    plugin.plan()
    assert token(ask("--watch-env=ACCOUNT", env=clock(workstation.home, 95, uptime=95))) == "secret-token-3"


def test_a_failure_is_not_repeated_at_once(workstation, plugin):
    plugin.plan(fail=True)
    codes = [workstation("credential", "cache", *plugin.watched, "--", *plugin.command).returncode for _ in range(3)]
    assert (codes, len(plugin.runs)) == ([69] * 3, 1)


@pytest.mark.parametrize("damage", ["truncated", "flipped", "swapped"])
def test_a_damaged_or_foreign_record_is_a_miss(workstation, ask, plugin, damage):
    ask("--token-cache-storage=disk")
    [mine] = workstation.home.rglob("*.record")
    ask("--token-cache-storage=disk", "--account=other")
    [other] = set(workstation.home.rglob("*.record")) - {mine}
    data = mine.read_bytes()
    flipped = data[:40] + bytes([data[40] ^ 1]) + data[41:]
    mine.write_bytes({"truncated": data[:9], "flipped": flipped, "swapped": other.read_bytes()}[damage])
    forget_memory(workstation)
    assert token(ask("--token-cache-storage=disk")) == "secret-token-3"


def test_a_plaintext_backend_is_never_used(workstation, ask):
    (workstation.home / "plain.py").write_text(
        "import keyring.backend\n"
        "class Plain(keyring.backend.KeyringBackend):\n"
        "    priority = 9\n"
        "    def get_password(self, *_): open('used', 'w')\n"
        "    def set_password(self, *_): open('used', 'w')\n"
    )
    env = {"PYTHONPATH": workstation.home, "PYTHON_KEYRING_BACKEND": "plain.Plain"}
    assert "no OS keyring" in ask("--token-cache-storage=keyring", env=env, code=69)
    ask(env=env)
    assert not (workstation.home / "used").exists()


def test_with_no_keyring_it_all_lives_in_memory(workstation, ask, plugin):
    plugin.plan(status=PAIR)
    assert ask() == ask()
    assert (len(plugin.runs), list(workstation.home.rglob("*.record"))) == (1, [])
    forget_memory(workstation)
    ask()
    assert len(plugin.runs) == 2


def test_a_folder_on_a_disk_or_open_to_others_gets_no_token(workstation, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(workstation.runtime))
    monkeypatch.setattr(folders, "_SHARED_MEMORY", str(tmp_path / "absent"))
    folder = Path(folders.memory_folder(create=True))
    folder.chmod(0o750)
    assert folders.memory_folder(create=True) is None
    on_disk = Path(__file__).parent
    assert (folders._is_in_memory(str(workstation.runtime)), folders._is_in_memory(str(on_disk))) == (True, False)


def test_none_keeps_nothing(workstation, ask):
    assert token(ask("--token-cache-storage=none")) != token(ask("--token-cache-storage=none"))
    assert b"secret" not in contents(workstation.runtime) + contents(workstation.home)


def test_a_write_that_fails_after_a_refresh_is_said(workstation, monkeypatch, capfd):
    @dataclass(frozen=True)
    class NoSettings:
        pass

    class Rotating(Source):
        kind = label = "rotating"
        flags = FlagTable(NoSettings, {})

        def identity(self, caller):
            return {}

        def obtain(self, session, caller):
            monkeypatch.setattr(stores, "write_private", lambda *_: os.open("/absent/x", os.O_RDONLY))
            session.state["refresh"] = "new"
            session.save()
            return IssuedCredential(time.time() + 600, "good")

    for name in ("XDG_STATE_HOME", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, workstation.env[name])
    monkeypatch.setenv("KUBECTL_SECURE_HOLDING", "")
    call = Call(Rotating(NoSettings()), CallOptions(storage="disk"))
    assert Broker(call, {}, interactive=False).supply().token == "good"
    assert "was not saved" in capfd.readouterr().err


@pytest.mark.parametrize("kind", ["call", "token"])
@pytest.mark.parametrize("content", ["[3, {}]", '{"token": "x", "expires": null}'])
def test_a_file_of_another_shape_in_memory_is_a_miss(workstation, ask, plugin, kind, content):
    first = ask()
    [file] = workstation.runtime.rglob(f"{kind}-*")
    file.write_text(content)
    assert (ask(), len(plugin.runs)) == (first, 1)
