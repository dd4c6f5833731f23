"""What an old entry becomes, what of it is secret, and by which path the new one calls us."""

import sys
from pathlib import Path

import pytest

from kubectl_secure.credentials.call import parse_call
from kubectl_secure.credentials.setup.conversion import convert
from kubectl_secure.credentials.setup.masking import masked, secrets
from kubectl_secure.credentials.setup.program_path import stable_command
from kubectl_secure.credentials.setup.source_arguments import with_absolute_paths
from kubectl_secure.kubeconfig.load import Entry

OIDC = "--oidc-issuer-url=https://id.invalid --oidc-client-id=k"
OLD = "--listen-port=1 --oidc-redirect-url-hostname=h --token-cache-dir=second --skip-open-browser"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"kubectl oidc-login get-token {OIDC} -v1 --oidc-use-pkce --logtostderr", f"oidc {OIDC}"),
        ("/bin/kubelogin -v 2 get-token --oidc-issuer-url https://id.invalid --oidc-client-id k", f"oidc {OIDC}"),
        (f"kubectl-oidc_login get-token {OLD} {OIDC}", f"oidc {OLD} {OIDC}"),
        (f"kubelogin get-token {OIDC} --token-cache-storage disk --oidc-pkce-method=no", f"oidc {OIDC}"),
        ("kubelogin get-token --server-id 6dae", "cache -- kubelogin get-token --server-id 6dae"),
        ("../bin/plugin ./argument", "cache -- /home/bin/plugin ./argument"),
    ],
)
def test_conversion(old, new):
    command, *args = old.split()
    words = convert(Entry("user", "me", Path("/home/kube/config"), {"exec": {"command": command, "args": args}}))
    assert words.arguments == new.split()
    assert parse_call(words.arguments).source.kind == new.split()[0]


@pytest.mark.parametrize(
    "words",
    [
        "oidc --certificate-authority {}ca --oidc-client-secret-file={}s --browser-command=firefox --account a/b",
        "oidc --skip-open-browser --browser-command {}bin/browser",
        "service-account --kubeconfig={}config --name --kubeconfig -n ci",
        "cache -- {}bin/plugin --watch file",
        "vault --ca-cert {}ca --mount a/b",
    ],
)
def test_paths_become_absolute(words):
    assert with_absolute_paths(words.replace("{}", "").split()) == words.replace("{}", f"{Path.cwd()}/").split()


@pytest.mark.parametrize(
    "user",
    [
        {"token": "{}", "tokenFile": "/file"},
        {"username": "ada", "password": "{}"},
        {"auth-provider": {"name": "oidc", "config": {"refresh-token": "{}", "client-id": "k"}}},
        {"exec": {"args": ["get-token", "--oidc-client-secret", "{}", "--token-cache-storage=none"]}},
        {"exec": {"args": ["--oidc-use-access-token", "--oidc-client-secret={}", "--oidc-client-id=k"]}},
        {"exec": {"args": ["--proxy-url={}"], "env": []}},
        {"exec": {"command": "login", "args": ["-p", "{}", "--region", "eu", "{}", "--pat={}"]}},
        {"exec": {"args": ["credential", "cache", "--ttl", "1m", "--", "/bin/sh", "-c", "{}"]}},
        {"exec": {"env": [{"name": "GH_PAT", "value": "{}"}], "installHint": "{}"}},
        {"auth-provider": {"name": "other", "config": {"cookie": "{}"}}, "as-user-extra": {"ticket": ["{}"]}},
        {"exec": {"env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "{}"}, {"name": "AWS_PROFILE", "value": "p"}]}},
    ],
)
def test_the_secret_is_found_and_nothing_else_is_masked(user):
    assert secrets(user) == {"{}"}
    assert repr(masked(user)) == repr(user).replace("{}", "REDACTED")


@pytest.mark.parametrize(
    "words",
    ["-phunter", "-p --hunter", "--address=https://ada:hunter@host", "--address https://host?k=hunter", "A=hunter"],
)
def test_a_secret_that_looks_like_something_else_is_masked(words):
    assert "hunter" not in repr(masked({"exec": {"args": words.split()}}))


def test_a_relative_watch_is_watched_both_here_and_in_the_working_folder():
    words = with_absolute_paths(["cache", "--watch", "file", "--", "plugin"])
    assert words == ["cache", "--watch=file", "--watch", f"{Path.cwd()}/file", "--", "plugin"]


@pytest.mark.parametrize(
    ("running", "on_path", "present", "expected"),
    [
        ("store/v1.2.0", ["store/v1.2.0", "bin"], "", "{}/bin/kubectl-secure"),
        ("store/v1.2.0", ["bin"], "{}/store/v1.2.0/kubectl-secure", "{}/bin/kubectl-secure"),
        ("store/v1.2.0", ["store/v1.2.0"], "", "kubectl-secure"),
        ("venv/bin", ["venv/bin", "bin"], "/gone/kubectl-secure", "{}/bin/kubectl-secure"),
        ("venv/bin", [], "", "{}/venv/bin/kubectl-secure"),
        ("venv/bin", ["bin"], "kubectl-secure", "kubectl-secure"),
    ],
)
def test_the_command_outlasts_an_upgrade(tmp_path, monkeypatch, running, on_path, present, expected):
    program = tmp_path / running / "kubectl-secure"
    for folder in (program.parent, tmp_path / "bin", tmp_path / "venv"):
        folder.mkdir(parents=True, exist_ok=True)
    program.touch(0o755)
    (tmp_path / "venv/pyvenv.cfg").touch()
    (tmp_path / "bin/kubectl-secure").symlink_to(program)
    monkeypatch.setattr(sys, "argv", [str(program)])
    monkeypatch.setenv("KREW_ROOT", str(tmp_path / "no-krew"))
    monkeypatch.setenv("PATH", ":".join(str(tmp_path / folder) for folder in on_path))
    assert stable_command(present.format(tmp_path)) == expected.format(tmp_path)
