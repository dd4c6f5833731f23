import os
from pathlib import Path

import pytest

from kubectl_secure.errors import UsageError
from kubectl_secure.kubeconfig.kuberc import permitted_command
from tests.harness.connection.client import Plugin, write_kuberc


@pytest.mark.parametrize("key", ["name", "command"])
@pytest.mark.parametrize(
    ("entry", "command", "allowed"),
    [
        ("login", "login", True),
        ("{}/bin/login", "login", True),
        ("login", "{}/bin/login", True),
        ("login", "{}/other/login", False),
        ("{}/bin/*", "login", False),
        ("{}/bin/login", "{}/bin/link", False),
        ("absent", "also-absent", False),
    ],
)
def test_allowlist(tmp_path, monkeypatch, key, entry, command, allowed):
    Plugin("other/login")
    Path("bin/link").parent.mkdir()
    Path("bin/link").symlink_to(Plugin("bin/login").path)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{tmp_path}/other")
    write_kuberc("Allowlist", [{key: entry.format(tmp_path)}])
    if allowed:
        assert permitted_command(command.format(tmp_path)) == f"{tmp_path}/bin/login"
    else:
        with pytest.raises(UsageError, match="is not in credentialPluginAllowlist"):
            permitted_command(command.format(tmp_path))


@pytest.mark.parametrize(
    ("policy", "allowlist", "problem"),
    [
        ("DenyAll", None, "credentialPluginPolicy is DenyAll"),
        ("denyall", None, "must be AllowAll, DenyAll or Allowlist"),
        ("Allowlist", [], "is empty"),
        (None, [{"command": "x"}], "needs credentialPluginPolicy: Allowlist"),
        ("Allowlist", [{}], "needs one command"),
        ("Allowlist", [{"name": "x", "command": "y"}], "needs one command"),
        ("Allowlist", [{"command": "/a/../x"}], "as '/x'"),
    ],
)
def test_a_doubtful_policy_allows_nothing(policy, allowlist, problem):
    write_kuberc(policy, allowlist)
    with pytest.raises(UsageError, match=f"kuberc: .*{problem}"):
        permitted_command("x")


def test_which_file_is_read(monkeypatch):
    assert permitted_command("x") == "x"
    write_kuberc("DenyAll")
    write_kuberc("AllowAll", path="open")
    for value in ("open", "off"):
        monkeypatch.setenv("KUBERC", value)
        assert permitted_command("x") == "x"
        with pytest.raises(UsageError, match="DenyAll"):
            permitted_command("x", ".kube/kuberc")
    monkeypatch.setenv("KUBERC", "missing")
    with pytest.raises(UsageError, match="cannot read missing"):
        permitted_command("x")


def test_a_home_that_is_no_folder_has_no_kuberc(monkeypatch):
    monkeypatch.setenv("HOME", "/dev/null")
    assert permitted_command("aws", None) == "aws"
