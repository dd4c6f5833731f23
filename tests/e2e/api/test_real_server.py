"""Every way in, against a real API server, which says who it takes us for."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from kubectl_secure.errors import Unavailable, UsageError
from tests.harness.cluster.proxy import Proxy
from tests.harness.connection.client import Client, Plugin, embedded, write_kuberc
from tests.harness.connection.servers import Tunnel, serving


def review(client):
    body = json.dumps({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}).encode()
    return client.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body)


def who(client):
    status, reply = review(client)
    assert status == 201, reply
    return reply["status"]["userInfo"]["username"]


@pytest.fixture
def address(cluster):
    url = urlsplit(cluster.server)
    return url.hostname, url.port


def test_embedded_certificate(cluster):
    expected = cluster.kubectl("auth", "whoami", "-ojsonpath={.status.userInfo.username}").stdout
    assert who(Client(kubeconfig=str(cluster.admin_kubeconfig))) == expected


def test_certificate_files(cluster):
    for name in ("ca.crt", "admin.crt", "admin.key"):
        shutil.copy(cluster.directory / name, name)
    entry = {"server": cluster.server, "certificate-authority": "ca.crt"}
    assert who(Client.of(entry, {"client-certificate": "admin.crt", "client-key": "admin.key"})) == "admin"


def test_token(namespace):
    assert who(Client(kubeconfig=str(namespace.kubeconfig))) == namespace.user


def test_the_token_flag_beats_an_admins_certificate(cluster, namespace):
    assert who(Client(kubeconfig=str(cluster.admin_kubeconfig), token=namespace.token)) == namespace.user


def test_a_token_file_is_replaced_after_a_401(cluster, namespace):
    Path("token").write_text("revoked")
    client = Client.of(cluster.connection, {"tokenFile": "token"})
    assert review(client)[0] == 401
    Path("token").write_text(namespace.token)
    assert client.authenticator.refresh()
    assert who(client) == namespace.user


def test_a_plugin_is_run_again_after_a_401(cluster, namespace):
    plugin = Plugin(token="revoked")
    client = Client.of(cluster.connection, plugin.user())
    assert review(client)[0] == 401
    plugin.answer(token=namespace.token)
    assert client.authenticator.refresh()
    assert who(client) == namespace.user
    assert len(plugin.runs) == 2


def test_an_expired_token_gives_way_to_a_certificate(cluster, namespace):
    plugin = Plugin(token=namespace.token, expirationTimestamp="2001-01-01T00:00:00Z")
    client = Client.of(cluster.connection, plugin.user())
    assert who(client) == namespace.user
    certificate, key = ((cluster.directory / name).read_text() for name in ("admin.crt", "admin.key"))
    plugin.answer(clientCertificateData=certificate, clientKeyData=key)
    assert who(client) == "admin"


def test_kuberc_decides_whether_a_plugin_runs(cluster, namespace):
    plugin = Plugin(token=namespace.token)
    write_kuberc("Allowlist", [{"command": "another"}])
    with pytest.raises(UsageError, match="is not in credentialPluginAllowlist"):
        review(Client.of(cluster.connection, plugin.user()))
    assert plugin.runs == []
    write_kuberc("Allowlist", [{"command": str(plugin.path)}], path="mine")
    assert who(Client.of(cluster.connection, plugin.user(), kuberc="mine")) == namespace.user


def test_impersonation(cluster):
    flags = {
        "as_user": "zoë 日本",
        "as_uid": "7",
        "as_groups": ("a", "b"),
        "as_user_extra": ("x.test/k=1", "x.test/k=2"),
    }
    assert review(Client(kubeconfig=str(cluster.admin_kubeconfig), **flags))[1]["status"]["userInfo"] == {
        "username": "zoë 日本",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"x.test/k": ["1", "2"]},
    }


def test_tls_server_name(namespace):
    assert who(Client(kubeconfig=str(namespace.kubeconfig), tls_server_name="localhost")) == namespace.user
    with pytest.raises(Unavailable, match="its certificate is for another name"):
        review(Client(kubeconfig=str(namespace.kubeconfig), tls_server_name="other.test"))


def test_a_path_prefix(cluster, namespace):
    with Proxy(cluster, prefix="/k8s/clusters/c-1") as gateway:
        assert who(Client(kubeconfig=str(namespace.kubeconfig), server=gateway.url + "/")) == namespace.user


@pytest.mark.parametrize("setting", ["proxy-url", "HTTPS_PROXY"])
@pytest.mark.parametrize("login", [None, "me:p@ss"])
@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_proxies(cluster, namespace, address, authority, tmp_path, monkeypatch, scheme, login, setting):
    """Only the proxy knows where api.test is."""
    context = authority.server_context(tmp_path) if scheme == "https" else None
    with serving(Tunnel(address, context, login)) as tunnel:
        url = f"{scheme}://{'me:p%40ss@' if login else ''}127.0.0.1:{tunnel.port}"
        entry = {"server": "https://api.test:6443", "tls-server-name": "localhost"}
        entry["certificate-authority-data"] = embedded(cluster.ca_file.read_bytes() + authority.pem)
        if setting == "proxy-url":
            entry[setting] = url
        else:
            monkeypatch.setenv(setting, url)
        client = Client.of(entry, {"token": namespace.token})
        assert who(client) == namespace.user
    assert tunnel.seen == ["api.test:6443"]
    assert client.dialer.supports_streams == (scheme != "https")


def test_in_a_pod(cluster, namespace, address, pod):
    pod(*address, token=namespace.token, authority=cluster.ca_file.read_bytes(), namespace=namespace.name)
    assert (who(Client()), Client().target.namespace) == (namespace.user, namespace.name)
    status, reply = review(Client(as_user="admin"))
    assert status == 403
    assert "cannot impersonate" in reply["message"]
