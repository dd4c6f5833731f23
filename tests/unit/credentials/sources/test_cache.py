"""`cache` never serves the previous account, and leaves nothing behind. The cloud plugins here are stand-ins."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

import pytest

from kubectl_secure.credentials.broker import record_name
from kubectl_secure.credentials.call import parse_call
from kubectl_secure.credentials.sources.base import IssuedCredential
from tests.harness.credentials.oidc_stand_in import unsigned
from tests.harness.credentials.stanza import clock

CLUSTER = "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f"
AWS = "aws eks get-token --cluster-name prod"
GKE = "gke-gcloud-auth-plugin"
AZURE = "kubelogin get-token --server-id 6dae"
DOCTL = f"doctl kubernetes cluster kubeconfig exec-credential --version=v1beta1 {CLUSTER}"
OCI = "oci ce cluster generate-token --cluster-id c"
_PLUGIN = """#!/bin/sh
echo >>"$HOME/runs"
{script}
echo '{{"apiVersion": "client.authentication.k8s.io/v1beta1", "status": {{"token": "'"$account"'"}}}}'
"""


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class CloudPlugin:
    def __init__(self, workstation) -> None:
        self.workstation, self.home = workstation, workstation.home

    def install(self, command: str, script: str = "account=token-$$") -> None:
        self.command = command.split()
        program = self.home / ".bin" / self.command[0]
        program.write_text(_PLUGIN.format(script=script))
        program.chmod(0o755)

    def token(self, *flags, **options) -> str:
        done = self.workstation("credential", "cache", *flags, "--", *self.command, **options)
        assert (done.returncode, done.stderr) == (0, b"")
        return json.loads(done.stdout)["status"]["token"]

    def runs(self) -> int:
        return len((self.home / "runs").read_text())

    def stored(self) -> list[str]:
        folders = (self.workstation.runtime, self.home / ".local")
        return sorted(path.name for folder in folders for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def cloud(workstation):
    return CloudPlugin(workstation)


@pytest.fixture
def identity(workstation, monkeypatch):
    """Worked out in this process, which is quicker than a run for each case."""
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in workstation.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(workstation.home)

    def identity(command: str, *flags: str) -> str | None:
        call = parse_call(["cache", *flags, "--", *command.split()])
        return record_name(call, {}) if call.source.cacheable() else None

    return identity


def test_an_unknown_plugin_is_run_each_time_and_nothing_is_kept(cloud):
    cloud.install("login", "account=$(cat ~/.vault-token)")
    for account in ("admin", "viewer"):
        write(cloud.home / ".vault-token", account)
        assert cloud.token() == account
    assert cloud.stored() == []


@pytest.mark.parametrize("watched", ["account", "~/a/account", "~/a"])
def test_watch_follows_a_file_a_folder_and_the_working_folder(cloud, watched):
    cloud.install("login", "account=$(cat account)")
    flag, first, second = f"--watch={watched}", cloud.home / "a", cloud.home / "b"
    write(first / "account", "admin")
    assert [cloud.token(flag, cwd=first, env={"ATUIN_HISTORY_ID": n, "INVOCATION_ID": n}) for n in "12"] == [
        "admin"
    ] * 2
    assert cloud.runs() == 1
    write(first / "account", "guest")
    assert cloud.token(flag, cwd=first) == "guest"
    if watched == "account":
        write(second / "account", "viewer")
        assert cloud.token(flag, cwd=second) == "viewer"


def test_watch_follows_the_links_in_a_folder(cloud):
    cloud.install("login", 'account=$(cat "$HOME/tool/current/account")')
    tool, current = cloud.home / "tool", cloud.home / "tool/current"
    write(tool / "first/account", "admin")
    write(tool / "second/account", "guest")
    write(cloud.home / "outside/account", "viewer")
    (tool / "loop").symlink_to(".")
    for target, account in [("first", "admin"), ("second", "guest"), ("../outside", "viewer")]:
        current.unlink(missing_ok=True)
        current.symlink_to(target)
        assert [cloud.token(f"--watch={tool}") for _ in "12"] == [account] * 2
    write(cloud.home / "outside/account", "editor")
    assert (cloud.token(f"--watch={tool}"), cloud.runs()) == ("editor", 4)


def test_ttl_bounds_a_token_that_would_last_longer(cloud):
    cloud.install("login")
    flags = ("--ttl=1m", "--watch-env=ACCOUNT")
    first, second, third = (cloud.token(*flags, env=clock(cloud.home, late)) for late in (0, 30, 61))
    assert first == second != third


def test_any_variable_picks_an_unknown_plugins_account_unless_some_are_named(identity, monkeypatch):
    def both():
        return identity("login", "--ttl=1m"), identity("login", "--watch-env=ACCOUNT")

    first = both()
    monkeypatch.setenv("OTHER", "1")
    second = both()
    monkeypatch.setenv("ACCOUNT", "viewer")
    assert first[0] != second[0]
    assert first[1] == second[1] != both()[1]


@pytest.mark.parametrize(
    ("command", "file", "settings"),
    [
        (AWS, ".aws/credentials", {}),
        (AWS, ".aws/sso/cache/a.json", {}),
        (AWS, ".aws/login/cache/a.json", {}),
        (AWS, ".boto", {}),
        (AWS, "jwt", {".aws/config": "[default]\nWeb_Identity_Token_File = ~/jwt\n"}),
        (GKE, ".config/gcloud/configurations/config_default", {}),
        (GKE, ".config/gcloud/configurations/config_work", {".config/gcloud/active_config": "work"}),
        (GKE, "key", {".config/gcloud/configurations/config_default": "[auth]\ncredential_file_override = key\n"}),
        (GKE, ".config/gcloud/application_default_credentials.json", {}),
        (GKE, ".kube/gke_gcloud_auth_plugin_cache", {}),
        (GKE, ".kube/config", {".kube/gke_gcloud_auth_plugin_cache": "{}"}),
        (AZURE, ".kube/cache/kubelogin/auth.json", {}),
        (f"{AZURE} --cache-dir other", "other/auth.json", {}),
        (f"{AZURE} --login azurecli", ".azure/azureProfile.json", {}),
        (f"{AZURE} --login azd", ".azd/auth.json", {}),
        (f"{AZURE} --client-certificate=sp.pem", "sp.pem", {}),
        (DOCTL, ".config/doctl/config.yaml", {}),
        (DOCTL, f".config/doctl/cache/exec-credential/{CLUSTER}.json", {}),
        (f"{DOCTL} -c other.yaml", "other.yaml", {}),
        (OCI, ".oci/oci_cli_rc", {}),
        (OCI, ".oci/sessions/token", {".oci/config": "[DEFAULT]\nsecurity_token_file=~/.oci/sessions/token\n"}),
    ],
)
def test_each_file_that_a_known_plugin_reads_picks_the_account(identity, workstation, command, file, settings):
    for name, text in settings.items():
        write(workstation.home / name, text)
    seen = [identity(command)]
    for account in ("admin", "viewer", "admin"):
        write(workstation.home / file, f"[{account}]")
        seen.append(identity(command))
    assert None not in seen
    assert (len(set(seen)), seen[1]) == (3, seen[3])


@pytest.mark.parametrize(
    ("command", "variable"),
    [
        (AWS, "AWS_PROFILE"),
        (GKE, "CLOUDSDK_CORE_ACCOUNT"),
        (AZURE, "AZURE_CLIENT_ID"),
        (AZURE, "KUBECACHEDIR"),
        (DOCTL, "DIGITALOCEAN_ACCESS_TOKEN"),
        (OCI, "OCI_CLI_PROFILE"),
    ],
)
def test_only_its_own_variables_pick_a_known_plugins_account(identity, workstation, monkeypatch, command, variable):
    first = identity(command)
    monkeypatch.setenv("UNRELATED", "1")
    write(workstation.home / (".oci/config" if command == AWS else ".aws/config"), "[other]")
    assert identity(command) == first
    monkeypatch.setenv(variable, "other")
    assert identity(command) != first


def test_a_known_plugin_that_asks_another_program_is_not_cached(identity, workstation):
    write(workstation.home / ".aws/config", "[profile a]\nsource_profile=b\n[profile b]\ncredential_process=ask\n")
    write(workstation.home / ".config/gcloud/application_default_credentials.json", '{"credential_source": {}}')
    assert identity(AWS) and identity(f"{AWS} --profile a", "--ttl=1m")
    others = (f"{AWS} --profile a", GKE, "kubelogin get-token --oidc-issuer-url=https://id.invalid", "aws my-alias")
    assert [identity(command) for command in others] == [None] * 4


def test_a_login_that_the_plugin_writes_down_is_not_served_after_its_logout(cloud):
    record = cloud.home / ".kube/cache/kubelogin/auth.json"
    record.parent.mkdir(parents=True)
    cloud.install(AZURE, f'[ -f {record} ] || echo "$PERSON" >{record}; account=$(cat {record})')
    assert [cloud.token(env={"PERSON": "admin"}) for _ in range(3)] == ["admin"] * 3
    assert cloud.runs() == 2
    record.unlink()
    assert cloud.token(env={"PERSON": "viewer"}) == "viewer"


def test_a_variable_that_changes_each_run_is_a_hit_and_adds_no_file(cloud):
    cloud.install(AWS, "account=$AWS_PROFILE")
    assert [cloud.token(env={"AWS_PROFILE": name}) for name in "ab"] == ["a", "b"]
    before = cloud.stored()
    for number, name in enumerate("abab"):
        env = {"AWS_PROFILE": name, f"RUN_{number}": "1", "PYTHONPROFILEIMPORTTIME": "1"}
        done = cloud.workstation("credential", "cache", "--", *cloud.command, env=env)
        assert json.loads(done.stdout)["status"]["token"] == name
        assert b"click" not in done.stderr
    assert (cloud.runs(), cloud.stored()) == (2, before)


def test_what_has_expired_or_was_left_by_a_killed_call_is_pruned(cloud):
    cloud.install(AWS)
    cloud.token(env={"AWS_PROFILE": "first"})
    alone = cloud.stored()
    cloud.token(env={"AWS_PROFILE": "second"})
    write(cloud.home / ".local/state/kubectl-secure/credentials/locks/old.lock", "")
    write(next(cloud.workstation.runtime.iterdir()) / ".new-killed", "a token")
    cloud.token(env={"AWS_PROFILE": "first"} | clock(cloud.home, 3600))
    assert cloud.stored() == alone
    assert not [name for name in alone if name.endswith(".lock")]


@pytest.mark.parametrize("later", [0, 7000], ids=["at once", "when the clock has caught up"])
def test_a_token_is_not_served_by_the_times_of_a_clock_that_was_corrected(cloud, later):
    cloud.install(AWS)
    first = cloud.token(env=clock(cloud.home, 7000))
    assert cloud.token(env=clock(cloud.home, later, uptime=later)) != first


def test_after_a_reboot_a_tokens_own_expiry_counts():
    now = time.time()
    token = unsigned({}, {"exp": now - 10})
    this_boot = IssuedCredential(now + 3600, token).received_now()
    assert this_boot.by_present_clock().expires == now + 3600
    assert replace(this_boot, boot_id="earlier").by_present_clock().expires == now - 10


@pytest.mark.parametrize("home", ["~", "", "relative"])
def test_with_no_usable_home_it_is_kept_in_memory_or_the_error_says_why(cloud, tmp_path, home):
    cloud.install(AWS, "account=same")
    program = cloud.home / ".bin/aws"
    program.write_text(program.read_text().replace("$HOME", str(cloud.home)))
    env = {"HOME": home} | {f"XDG_{kind}_HOME": None for kind in ("STATE", "CONFIG", "DATA", "CACHE")}
    assert ([cloud.token(env=env, cwd=tmp_path) for _ in range(2)], cloud.runs()) == (["same"] * 2, 1)
    done = cloud.workstation(
        "credential", "cache", "--token-cache-storage=disk", "--", *AWS.split(), env=env, cwd=tmp_path
    )
    assert (done.returncode, b"HOME names no usable folder" in done.stderr) == (69, True)
    assert os.listdir(tmp_path) == []
