"""`auth setup`, with real kubectl reading what it wrote."""

import os

import pytest
import yaml

from tests.harness.cluster import kubeconfig
from tests.harness.credentials.desk import auth, entries, give, plugin, runs, whoami


def test_a_plugin_is_wrapped_once_in_the_file_that_defines_it(namespace):
    folder = namespace.home / "team"
    folder.mkdir()
    stanza = plugin(folder, namespace.token) | {"command": "./cloud", "provideClusterInfo": True}
    users = folder / "users"
    env = [{"name": "PROFILE", "value": "prod"}]
    users.write_text(yaml.safe_dump({"users": [{"name": "test", "user": {"exec": stanza | {"env": env}}}]}))
    namespace.env["KUBECONFIG"] = f"{users}:{namespace.kubeconfig}"
    namespace.kubectl("config", "set-context", "second", "--cluster=test", "--user=test")
    other = namespace.kubeconfig.read_bytes()

    out, err = auth(namespace, "setup")
    assert out == f"user 'test' set up in {users}: {namespace.cluster.server} takes you for {namespace.user}\n"
    assert "is shared, so this changes contexts second, test" in err
    written = users.read_bytes()
    assert entries(users)["test"]["exec"]["args"] == ["credential", "cache", "--", str(folder / "cloud")]
    assert whoami(namespace) == namespace.user
    assert "unchanged" in auth(namespace, "setup")[0]
    assert (users.read_bytes(), namespace.kubeconfig.read_bytes()) == (written, other)
    assert runs(folder) == ["prod"] * 3 and "will run on every call" in err
    assert sorted(os.listdir(folder)) == ["cloud", "runs", "users"]


def test_a_source_calls_through_the_entry_that_it_replaces(namespace):
    file = namespace.kubeconfig.rename(namespace.home / "elsewhere")
    words = ("--kubeconfig=elsewhere", "setup", "service-account", "--context", "test", "--name=default")
    out, err = auth(namespace, *words)
    account = f"system:serviceaccount:{namespace.name}:default"
    assert account in out and "kept as user 'test-original'" in err
    written = file.read_bytes()
    assert entries(file)["test-original"] == {"token": namespace.token}
    assert list(entries(file)["test"]) == ["exec"]
    auth(namespace, "logout", "--all")
    assert whoami(namespace, f"--kubeconfig={file}") == account
    assert whoami(namespace, f"--kubeconfig={file}", "--context=test-original") == namespace.user
    assert "unchanged" in auth(namespace, *words)[0]
    assert file.read_bytes() == written


def test_a_new_user_is_added_and_a_loop_is_not(namespace):
    source = ("service-account", "--name=user")
    auth(namespace, "setup", "--user=robot", "--", *source)
    namespace.kubectl(
        "config", "set-context", "robot", "--cluster=test", "--user=robot", f"--namespace={namespace.name}"
    )
    assert whoami(namespace, "--context=robot") == namespace.user
    before = namespace.kubeconfig.read_bytes()
    assert "comes from itself" in auth(namespace, "setup", *source, "--context=robot", code=64)[1]
    assert namespace.kubeconfig.read_bytes() == before


def test_an_embedded_key_is_set_aside_and_not_dropped(namespace):
    admin = entries(namespace.cluster.directory / "admin.conf")["test"]
    give(namespace, admin)
    plugin(namespace.home, namespace.token)
    assert "exists nowhere else" in auth(namespace, "setup", "cache", "--", "./cloud")[1]
    assert entries(namespace.kubeconfig)["test-original"] == admin
    assert (whoami(namespace), whoami(namespace, "--user=test-original")) == (namespace.user, "admin")


@pytest.mark.parametrize("server", ["namespace", "psp_namespace"])
def test_only_a_credential_that_counts_replaces_a_working_entry(request, server):
    namespace = request.getfixturevalue(server)
    before = namespace.kubeconfig.read_bytes()
    for token, complaint in (("wrong", "HTTP 401"), (" ", "anonymous")):
        err = auth(namespace, "setup", "cache", "--", plugin(namespace.home, token)["command"], code=77)[1]
        assert complaint in err and "is unchanged" in err
        assert namespace.kubeconfig.read_bytes() == before
    assert not list(namespace.home.glob(".kubectl-secure-*"))
    out = auth(namespace, "setup", "cache", "--", plugin(namespace.home, namespace.token)["command"])[0]
    assert (namespace.user if server == "space" else "accepts the credential") in out
    assert "No resources found" in namespace.kubectl("get", "pods").stderr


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
