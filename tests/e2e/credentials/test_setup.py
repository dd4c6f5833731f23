"""`auth setup`, with real kubectl reading what it wrote."""

import os

import pytest
import yaml

from tests.harness.credentials.auth_commands import auth, entries, plugin, runs, whoami, write_user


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
    write_user(namespace, admin)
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
    assert (namespace.user if server == "namespace" else "accepts the credential") in out
    assert "No resources found" in namespace.kubectl("get", "pods").stderr
