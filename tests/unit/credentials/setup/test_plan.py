"""What `auth setup` would write, and what it refuses, with no server."""

import os

import pytest

from tests.harness.cluster import kubeconfig
from tests.harness.credentials.auth_commands import auth, plugin


@pytest.fixture
def config(workstation):
    (workstation.home / ".kube").mkdir()
    return lambda user, server="https://127.0.0.1:1": kubeconfig.write(
        workstation.home / ".kube/config", {"server": server}, user
    )


def test_a_dry_run_shows_no_secret_and_touches_nothing(workstation, config):
    stanza = plugin(workstation.home, "t") | {"args": ["--client-secret", "hunter1"]}
    file = config({"token": "hunter2", "exec": stanza | {"env": [{"name": "API_KEY", "value": "hunter3"}]}})
    before = file.read_bytes(), sorted(workstation.home.rglob("*"))
    out, err = auth(workstation, "setup", "--dry-run")
    assert "+      - cache\n" in out and "+- name: test-original\n" in out and "token: REDACTED" in out
    assert "hunter" not in out + err
    assert (file.read_bytes(), sorted(workstation.home.rglob("*"))) == before
    assert not os.listdir(workstation.runtime)


@pytest.mark.parametrize(
    ("user", "words", "kept"),
    [
        ({"exec": {"command": "login", "args": ["-p", "hunter2"]}}, "cache -- other", True),
        ({"exec": {"command": "login", "args": ["eks"]}}, "cache -- other", True),
        (
            {"exec": {"command": "kubectl-secure", "args": ["credential", "cache", "--", "a", "hunter2"]}},
            "cache -- b",
            True,
        ),
        ({"tokenFile": "/only/here"}, "cache -- other", True),
        (
            {"exec": {"command": "login", "args": ["hunter2"], "env": [{"name": "GH_PAT", "value": "hunter3"}]}},
            "",
            False,
        ),
        ({"exec": {"command": "login", "args": ["-p", "hunter2"]}}, "cache --ttl=1m -- login -p hunter2", False),
    ],
)
def test_an_entry_is_kept_unless_all_of_it_lives_on(workstation, config, user, words, kept):
    config(user)
    out, err = auth(workstation, "setup", "--dry-run", *words.split())
    assert ("+- name: test-original\n" in out, "hunter" in out + err) == (kept, False)


@pytest.mark.parametrize(
    ("user", "words", "complaint"),
    [
        ({"token": "t"}, "setup", "no exec plugin or auth-provider to convert"),
        ({"auth-provider": {"name": "gcp"}}, "setup", "'gcp' cannot be converted"),
        ({}, "setup odic", "oidc"),
        ({}, "setup cache --dry-run -- x", "own flags go before the source"),
        ({}, "setup service-account --name=x", "has no credential with which to ask"),
        ({}, "--as=ada setup cache -- x", "--as does not apply"),
        ({}, "setup --context=other", "context 'other' is not defined"),
        ({"token": "t"}, "login", "does not get its credential from kubectl-secure"),
        ({}, "logout --all --user=test", "--all covers every identity"),
    ],
)
def test_mistakes_are_named(workstation, config, user, words, complaint):
    config(user)
    assert complaint in auth(workstation, *words.split(), code=64)[1]


def test_a_plain_http_server_is_refused(workstation, config):
    config({}, "http://127.0.0.1:1")
    assert "only for an https server" in auth(workstation, "setup", "cache", "--", "x", code=64)[1]
