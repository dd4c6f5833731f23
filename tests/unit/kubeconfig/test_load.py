import os
from pathlib import Path

import pytest

from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig import load
from tests.harness.connection.client import write_kubeconfig


def test_the_first_definition_wins_whole_and_remembers_its_file(tmp_path, monkeypatch):
    Path("empty").write_text("")
    Path("first").write_text("users: [{name: u, user: {token: one}}]")
    second = write_kubeconfig(user={"token": "two", "as": "admin"}, path="second")
    Path("third").write_text("current-context: elsewhere")
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(["missing", "", "empty", "first", second, "third", "first"]))
    config = load.load()
    assert [file.name for file in config.files] == ["empty", "first", "second", "third"]
    assert (config.users["u"].fields, config.users["u"].file) == ({"token": "one"}, tmp_path / "first")
    assert config.clusters["c"].file == config.current_context_file == tmp_path / "second"
    assert config.current_context == "here"


def test_the_flag_beats_the_variable_which_beats_the_home_directory(monkeypatch):
    home, listed, named = (Path(write_kubeconfig(path=path)) for path in (".kube/config", "listed", "named"))
    monkeypatch.setenv("KUBECONFIG", "")
    assert load.load().files == [home]
    monkeypatch.setenv("KUBECONFIG", "listed")
    assert load.load().files == [listed]
    assert load.load("named").files == [named]


def test_a_relative_path_follows_a_linked_file_and_not_its_target(tmp_path):
    Path("link").symlink_to(write_kubeconfig(user={"tokenFile": "./token"}, path="real/config"))
    assert load.load("link").users["u"].path("tokenFile") == str(tmp_path / "token")


def test_a_listed_file_that_cannot_be_read_is_not_skipped(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([str(tmp_path), write_kubeconfig()]))
    with pytest.raises(UsageError, match="Is a directory"):
        load.load()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("kind: Pod", "not a kubeconfig: expected apiVersion v1 and kind Config"),
        ("apiVersion: v2", "not a kubeconfig: expected apiVersion v1 and kind Config"),
        ("users: {a: b}", "users must be a list"),
        ("users: [a]", "each item of users must be a mapping"),
        ("users: [{name: a, user: s3cret}]", "user 'a': user must be a mapping"),
        ("users: [{name: [a]}]", "name must be text"),
        ("clusters: [{name: a}, {name: a}]", "cluster 'a' is defined twice"),
        ("current-context: {}", "current-context must be text"),
    ],
)
def test_a_malformed_file_is_named_with_its_fault(tmp_path, text, problem):
    Path("config").write_text(text)
    with pytest.raises(UsageError) as caught:
        load.load("config")
    assert caught.value.message == f"{tmp_path / 'config'}: {problem}"
