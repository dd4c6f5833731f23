import socket
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

from kubectl_secure.errors import Unavailable, UsageError
from tests.harness.connection.client import Client, embedded, key_pair
from tests.harness.connection.pki import Authority
from tests.harness.connection.servers import Recorder, Tunnel, serving


def trusting(authority, server, **more):
    return {"server": server.url, "certificate-authority-data": embedded(authority.pem), **more}


@pytest.fixture
def port():
    """A port of our own that refuses connections until it is told to listen."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


def test_the_socket_is_tuned_and_the_context_is_shared(authority, recorder):
    dialer = Client.of(trusting(authority, recorder)).dialer
    with dialer.connect(5) as first, dialer.connect(5) as second:
        assert first.selected_alpn_protocol() == "http/1.1"
        assert first.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        assert first.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert first.context is second.context
        assert first.context.cert_store_stats()["x509"] == 1


def test_system_roots_serve_only_when_no_authority_is_given(authority, recorder, monkeypatch):
    Path("roots").write_bytes(authority.pem)
    monkeypatch.setenv("SSL_CERT_FILE", "roots")
    assert Client(server=recorder.url).request()[0] == 200
    with pytest.raises(Unavailable, match="its certificate is not trusted"):
        Client.of(trusting(Authority("other"), recorder)).request()


def test_an_intermediate_among_comments_and_damage_is_trusted(authority, tmp_path):
    intermediate = Authority("intermediate", authority)
    damaged = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    Path("ca").write_bytes("# é\n".encode() + damaged + intermediate.pem)
    with serving(Recorder(intermediate.server_context(tmp_path))) as server:
        assert Client(server=server.url, certificate_authority="ca").request()[0] == 200


@pytest.mark.parametrize(
    ("certificate", "name", "problem", "hint"),
    [
        ({}, "other.test", "its certificate is for another name", "--tls-server-name"),
        ({"name": "api.test", "alternatives": ()}, "api.test", "for another name", "--tls-server-name"),
        ({"days": -1}, None, "certificate has expired", "clock"),
    ],
)
def test_a_bad_server_certificate(authority, tmp_path, certificate, name, problem, hint):
    with serving(Recorder(authority.server_context(tmp_path, **certificate))) as server:
        with pytest.raises(Unavailable, match=problem) as caught:
            Client.of(trusting(authority, server), tls_server_name=name).request()
        assert hint in caught.value.hints[0]
        assert Client.of(trusting(authority, server), insecure_skip_tls_verify=True).request()[0] == 200


def test_refused_silent_and_plain_servers(port):
    server = f"https://127.0.0.1:{port.getsockname()[1]}"
    with pytest.raises(Unavailable, match=f"^cannot connect to {server}: connection refused$"):
        Client(server=server).request()
    port.listen()
    with pytest.raises(Unavailable, match=r"no answer in 0\.1 s"):
        Client(server=server).dialer.connect(0.1)
    with serving(Recorder()) as plain, pytest.raises(Unavailable, match="cannot connect to"):
        Client(server=plain.url.replace("http", "https")).dialer.connect(0.5)


def test_an_unknown_name(monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(Unavailable, match=r"api\.test: its name cannot be resolved"):
        Client(server="https://api.test").request()


def test_a_key_pair_larger_than_a_pipe(authority, recorder):
    padding = b"# comment\n" * 20_000
    certificate, key = authority.issue("me")
    Client.of(trusting(authority, recorder), key_pair(padding + certificate, key + padding)).request()
    assert recorder.seen[0]["certificate"] == "me"


def test_certificate_files_are_rotated_one_at_a_time(authority, recorder):
    client = Client.of(trusting(authority, recorder), {"client-certificate": "crt", "client-key": "key"})
    old, new = authority.issue("old"), authority.issue("new")
    for certificate, key in (old, (new[0], old[1]), new):
        Path("crt").write_bytes(certificate)
        Path("key").write_bytes(key)
        client.request()
    assert [request["certificate"] for request in recorder.seen] == ["old", "old", "new"]


def test_unusable_pem(authority, recorder):
    certificate, key = authority.issue("me")
    locked = serialization.load_pem_private_key(key, None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
    )
    for bad in (authority.issue("other")[1], b"x", locked):
        with pytest.raises(UsageError, match=r"config: user 'u': .* must be a matching PEM pair"):
            Client.of(trusting(authority, recorder), key_pair(certificate, bad)).request()
    with pytest.raises(UsageError, match="cluster 'c': the certificate authority holds no PEM certificate"):
        Client.of({"server": recorder.url, "certificate-authority-data": "eA=="}).request()


@pytest.mark.parametrize(("scheme", "problem"), [("http", "407 Proxy Authentication"), ("socks5", "authentication")])
def test_a_proxy_that_rejects_the_password(authority, recorder, scheme, problem):
    with serving(Tunnel(recorder.server_address, login="me:right")) as proxy:
        cluster = trusting(authority, recorder, **{"proxy-url": f"{scheme}://me:s3cret@127.0.0.1:{proxy.port}"})
        with pytest.raises(Unavailable, match=f"through the proxy {scheme}://127.0.0.1:.*{problem}") as caught:
            Client.of(cluster).request()
    assert "s3cret" not in caught.value.message + caught.value.hints[0]


def test_a_proxy_that_is_down_or_silent_is_not_gone_around(authority, recorder, port):
    client = Client.of(trusting(authority, recorder, **{"proxy-url": f"http://127.0.0.1:{port.getsockname()[1]}"}))
    with pytest.raises(Unavailable, match=r"through the proxy .*: connection refused"):
        client.request()
    port.listen()
    with pytest.raises(Unavailable, match=r"through the proxy .*: no answer in 0\.1 s"):
        client.dialer.connect(0.1)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_the_server_is_verified_through_a_proxy(authority, recorder, tmp_path, scheme):
    context = authority.server_context(tmp_path) if scheme == "https" else None
    with serving(Tunnel(recorder.server_address, context)) as proxy:
        cluster = trusting(authority, recorder, **{"proxy-url": f"{scheme}://127.0.0.1:{proxy.port}"})
        with pytest.raises(Unavailable, match=r"cannot connect to .*for another name"):
            Client.of(cluster, tls_server_name="other.test").request()
