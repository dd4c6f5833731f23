"""Converting OIDC entries, and their sessions, with a real provider that the API server trusts."""

import json
import shutil

import pytest
import requests
import yaml

from tests.harness.credentials.auth_commands import V1BETA1, auth, entries, status, whoami, write_user
from tests.harness.services.oidc import oidc_provider  # noqa: F401


@pytest.fixture(scope="module")
def provider(request):
    return request.getfixturevalue("oidc_provider")


@pytest.fixture(scope="module")
def trusting(make_cluster, provider):
    return make_cluster(api_flags=provider.api_flags)


@pytest.fixture
def namespace(make_namespace, trusting):
    return make_namespace(trusting)


def legacy_entry(provider, name: str) -> dict:
    """Logged in as the tools that wrote such entries did it."""
    with requests.Session() as session:
        session.trust_env, session.verify = False, str(provider.ca_file)
        client = {"client_id": "kubernetes"}
        device = session.post(f"{provider.issuer}/device/auth", client | {"scope": "openid email"}).json()
        provider.log_in(device["verification_uri_complete"], name)
        grant = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "device_code": device["device_code"]}
        tokens = session.post(f"{provider.issuer}/token", client | grant).json()
    config = {"idp-issuer-url": provider.issuer, "client-id": "kubernetes", "extra-scopes": "email"}
    config |= {"id-token": tokens["id_token"], "refresh-token": tokens["refresh_token"]}
    return {"auth-provider": {"name": "oidc", "config": config | {"idp-certificate-authority": str(provider.ca_file)}}}


def test_auth_providers_are_converted_without_a_login_and_stay_apart(namespace, provider):
    document = yaml.safe_load(write_user(namespace, legacy_entry(provider, "ada")))
    document["users"].append({"name": "bob", "user": legacy_entry(provider, "bob")})
    namespace.kubeconfig.write_text(json.dumps(document))
    earlier = len(provider.events())
    assert "oidc:ada" in auth(namespace, "setup")[0]
    assert "oidc:bob" in auth(namespace, "setup", "--user=bob")[0]
    assert (whoami(namespace), whoami(namespace, "--user=bob")) == ("oidc:ada", "oidc:bob")
    assert provider.events()[earlier:] == ["refresh_token"] * 2
    users = json.loads(namespace.kubeconfig.read_text())["users"]
    assert [list(item["user"]) for item in users] == [["exec"], ["exec"]]


def test_kubelogin_is_converted_and_logout_revokes(namespace, provider):
    ca = shutil.copy(provider.ca_file, namespace.home / "ca.pem")
    person = provider.person(namespace.home)
    flags = [*provider.flags()[:2], "--certificate-authority", "ca.pem", *person.flags, "--oidc-use-pkce", "-v1"]
    write_user(
        namespace, {"exec": {"apiVersion": V1BETA1, "command": "kubectl", "args": ["oidc-login", "get-token", *flags]}}
    )
    auth(namespace, "setup")
    assert f"--certificate-authority={ca}" in entries(namespace.kubeconfig)["test"]["exec"]["args"]
    assert (whoami(namespace), len(person.tabs)) == ("oidc:ada", 1)
    assert [(row["kind"], row["canRefresh"]) for row in status(namespace)] == [("oidc", True)]
    assert "revoked and removed" in auth(namespace, "logout")[0]
    assert provider.events()[-1] == "revocation"

    answering = person.program.read_text()
    person.program.write_text(provider.person(namespace.home, "").program.read_text())
    assert namespace.kubectl("get", "--raw=/version", check=False).returncode
    assert status(namespace)[0]["unansweredLogin"]
    person.program.write_text(answering)
    assert "oidc:ada" in auth(namespace, "login")[0]
    assert not status(namespace)[0]["unansweredLogin"]

    ca.unlink()
    assert "was not revoked" in auth(namespace, "logout", code=69)[1]
    assert status(namespace)[0]["state"] == "absent"
