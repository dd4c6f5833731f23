"""`credential vault`, against a real Vault that makes real service accounts."""

import pytest

from kubectl_secure.credentials.call import parse_call
from kubectl_secure.credentials.sources.base import Caller, SourceState
from kubectl_secure.errors import Refused
from tests.harness.cluster import rbac
from tests.harness.credentials.stanza import Stanza, seconds_left
from tests.harness.services.vault import running

CREDENTIALS = "kubernetes/creds/reader"
ENGINE_RULES = [
    {"apiGroups": [""], "resources": ["serviceaccounts", "serviceaccounts/token", "pods"], "verbs": ["*"]},
    {"apiGroups": ["rbac.authorization.k8s.io"], "resources": ["roles", "rolebindings"], "verbs": ["*"]},
]


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    with running(tmp_path_factory.mktemp("vault")) as started:
        started.api("POST", "sys/mounts/kubernetes", {"type": "kubernetes"})
        yield started


@pytest.fixture
def stanza(vault, make_namespace, cluster):
    namespace = make_namespace(rules=ENGINE_RULES)
    engine = {"kubernetes_host": cluster.server, "kubernetes_ca_cert": cluster.ca_file.read_text()}
    vault.api(
        "POST", "kubernetes/config", engine | {"service_account_jwt": namespace.token, "disable_local_ca_jwt": True}
    )
    rules = '{"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]}'
    role = {"allowed_kubernetes_namespaces": [namespace.name], "generated_role_rules": rules, "token_default_ttl": "1h"}
    vault.api("POST", "kubernetes/roles/reader", role)
    namespace.env |= {"VAULT_ADDR": vault.address, "VAULT_CACERT": str(vault.ca_file)}
    (namespace.home / ".vault-token").write_text(vault.token(CREDENTIALS) + "\n")
    return Stanza(namespace, "vault", "--role=reader", "-n", namespace.name)


def bindings(namespace) -> list[str]:
    """Vault makes one for each lease."""
    items = namespace.cluster.api("GET", rbac.path("rolebindings", namespace.name))["items"]
    return [item["metadata"]["name"] for item in items if item["metadata"]["name"].startswith("v-")]


def test_kubectl_and_the_python_client_share_one_lease(stanza):
    user = stanza.kubectl_user()["username"]
    assert stanza.python_user() == user
    assert [user.rpartition(":")[2]] == bindings(stanza.namespace)


def test_another_vault_login_is_another_identity(stanza, vault):
    first = stanza.status()
    assert stanza.status() == first
    assert stanza.status(env={"VAULT_TOKEN": vault.token(CREDENTIALS)})["token"] != first["token"]
    powerless = vault.token("elsewhere")
    (stanza.namespace.home / ".vault-token").write_text(powerless)
    said = stanza.failure(77, "-v")
    assert "permission denied" in said
    assert "vault login" in said
    assert powerless not in said


def test_a_token_helper_wins_over_a_file_that_an_earlier_login_left(stanza, vault):
    home = stanza.namespace.home
    stanza.status()
    (home / "helper").write_text(f'#!/bin/sh\n[ "$1" = get ] && cat {home}/kept\n')
    (home / "helper").chmod(0o755)
    (home / ".vault").write_text(f'# token_helper = "/old"\ntoken_helper = "{home}/helper"\n')
    (home / "kept").write_text(vault.token(CREDENTIALS))
    assert stanza.status() == stanza.status()
    assert len(bindings(stanza.namespace)) == 2
    (home / "kept").write_text(vault.token("elsewhere"))
    assert "permission denied" in stanza.failure(77)


def test_the_request_carries_duration_and_audience(stanza):
    status = stanza.status("--duration=15m", "--audience=registry", env=stanza.clock(7200))
    assert 890 < seconds_left(status) - 7200 <= 900
    assert stanza.accepts(status["token"], ("registry",))


def test_the_credential_ends_with_the_vault_token(stanza, vault):
    assert 100 < seconds_left(stanza.status(env={"VAULT_TOKEN": vault.token(CREDENTIALS, ttl="2m")})) <= 120


@pytest.mark.parametrize("right", ["sys/leases/revoke", f"sys/leases/revoke/{CREDENTIALS}/*"])
def test_revoking_ends_every_lease(stanza, vault, monkeypatch, right):
    def source(address, token):
        monkeypatch.setenv("VAULT_TOKEN", token)
        return parse_call([*stanza.arguments[1:], f"--address={address}", f"--ca-cert={vault.ca_file}"]).source

    for name in ("VAULT_NAMESPACE", "VAULT_PROXY_ADDR", "VAULT_HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    token, session = vault.token(CREDENTIALS, right), SourceState({}, lambda: None)
    for _ in range(2):
        source(vault.address, token).obtain(session, Caller())
    assert len(bindings(stanza.namespace)) == 2
    assert token not in str(session.state)
    with pytest.raises(Refused, match="the lease is from"):
        source(f"{vault.address}/another", "its-token").revoke(session.state)
    assert source(vault.address, token).revoke(session.state)
    assert bindings(stanza.namespace) == []


def test_faults_are_explained(stanza, vault):
    assert "is not trusted" in stanza.failure(69, env={"VAULT_CACERT": None})
    assert "not present in role" in stanza.failure(64, "-n", "other")
    assert "HTTP 404 to absent/creds/reader" in stanza.failure(
        64, "--mount=absent", env={"VAULT_TOKEN": vault.root_token}
    )
    (stanza.namespace.home / ".vault-token").unlink()
    assert "there is no Vault token" in stanza.failure(77)
