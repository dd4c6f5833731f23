"""How a source's flags are read, refused and stored."""

import click
import pytest

from kubectl_secure.cli import auth, credential
from kubectl_secure.credentials.call import flags_of, parse_call
from kubectl_secure.credentials.sources.base import Caller
from kubectl_secure.credentials.sources.table import SOURCES
from kubectl_secure.credentials.sources.vault import VaultSettings, VaultSource
from kubectl_secure.errors import UsageError


@pytest.mark.parametrize("flag", ["--common-name=", "--common-name=" + "x" * 65, "--group=", "--namespace=web"])
def test_bad_flags_of_certificate(workstation, flag):
    done = workstation("credential", "certificate", "--context=a", "--common-name=ada", flag)
    assert done.returncode == 64
    assert flag.partition("=")[0] in done.stderr.decode()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "--context is required"),
        (["--context=a", "--duration=9m"], "less than 10m"),
        (["--context=a", "--bound-object-name=web"], "needs both"),
        (["--context=a"], "'a' is not defined"),
    ],
)
def test_bad_flags_of_service_account(workstation, flags, said):
    done = workstation("credential", "service-account", "--name=x", *flags)
    assert done.returncode == 64
    assert said in done.stderr.decode()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "set VAULT_ADDR"),
        (["--address=http://vault.invalid:8200"], "plain http is only for loopback"),
        (["--role=../../sys"], "not the name of a role"),
        (["--mount=a/../b"], "not a path"),
    ],
)
def test_bad_flags_of_vault(workstation, flags, said):
    done = workstation("credential", "vault", "--role=reader", *flags)
    assert done.returncode == 64
    assert said in done.stderr.decode()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "give a source: oidc"),
        ("valut", "did you mean 'vault'"),
        ("vault", "Missing option '--role'"),
        ("vault --rol=hunter2", "No such option '--rol'. Did you mean '--role'"),
        ("vault --role=a -phunter2", "No such option '-p'"),
        ("vault --role", "'--role' requires an argument"),
        ("vault --role=a b", "unexpected extra argument"),
        ("vault --role=a --token-cache-storage=x", "'x' is not one of 'auto', 'keyring'"),
        ("vault --role=a --force-refresh=yes", "takes true or false"),
        ("vault --role=a --duration=soon", "--duration: 'soon' is not a duration"),
        ("vault --role=a --account=\udcff", "not valid UTF-8"),
        ("certificate --context=a --common-name=b --profile=cpu", "kubectl's --profile is not supported"),
        ("oidc --oidc-issuer-url=https://id.invalid --oidc-client-id=k -- x", "takes nothing after --"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_repeated(words, said):
    with pytest.raises(UsageError, match=said) as caught:
        parse_call(words.split())
    assert "hunter2" not in caught.value.message


def test_flags_are_spelled_as_kubectl_takes_them():
    plain = parse_call(["vault", "--role=b", "--namespace=web", "--audience=x", "--audience=y", "--v=1"])
    spelled = "vault --role a --role b -n=web -v --audience x --audience y --cluster-role-binding=false"
    assert parse_call(spelled.split()).stored_settings() == plain.stored_settings()
    assert plain.stored_settings() == {"--role": "b", "--namespace": "web", "--audience": ("x", "y"), "--v": 1}


def test_a_source_is_built_from_its_settings_alone(monkeypatch):
    monkeypatch.setenv("VAULT_TOKEN", "token")
    source = VaultSource(VaultSettings(role="reader", address="https://vault.invalid"))
    parsed = parse_call(["vault", "--role=reader", "--address=https://vault.invalid"]).source
    assert source.identity(Caller()) == parsed.identity(Caller())


@pytest.mark.parametrize("kind", SOURCES)
def test_click_can_walk_to_each_flag_of_a_source(kind):
    declared = {name for flag in flags_of(SOURCES[kind]) for name in flag.names} - {"--"}
    for group in (credential.command, auth.command.get_command(None, "setup")):
        assert kind in group.list_commands(click.Context(group))
        command = group.get_command(click.Context(group), kind)
        assert {name for option in command.params for name in option.opts} == declared


def test_setup_gives_a_sources_help_without_a_kubeconfig(workstation):
    done = workstation("auth", "setup", "--context=x", "vault", "--help")
    assert (done.returncode, done.stdout) == (0, workstation("credential", "vault", "-h").stdout)
    assert b"--cluster-role-binding" in done.stdout
