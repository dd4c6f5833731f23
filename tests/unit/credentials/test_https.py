"""The client for issuers, against servers on loopback that misbehave."""

import contextlib
import socket
import ssl
import threading
import time
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from kubectl_secure.credentials.https import MAX_BODY_BYTES, HttpsClient
from kubectl_secure.credentials.sources.vault import VaultServer
from kubectl_secure.errors import Unavailable, UsageError
from tests.harness.cluster import credentials


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers, body))
        url = urlsplit(self.path)
        self.send_response(307 if url.path == "/moved" else 200)
        if url.path == "/moved":
            self.send_header("Location", parse_qs(url.query).get("to", ["/moved"])[0])
        self.end_headers()
        with contextlib.suppress(OSError):
            for _ in range(40 if url.path == "/drip" else 0):
                self.wfile.write(b" ")
                time.sleep(0.1)
            self.wfile.write(b" " * (MAX_BODY_BYTES + 1) if "huge" in self.path else b"{}")

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    folder = tmp_path_factory.mktemp("authority")
    credentials.write(folder, "https://127.0.0.1")
    return folder / "ca.crt"


@pytest.fixture
def serve(authority):
    with contextlib.ExitStack() as servers:

        def start(tls=True):
            server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            if tls:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(authority.with_name("server.crt"), authority.with_name("server.key"))
                server.socket = context.wrap_socket(server.socket, server_side=True)
            server.seen, server.url = [], f"http{'s' * tls}://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            servers.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def web(authority):
    return HttpsClient([str(authority)])


@pytest.mark.filterwarnings("error")
def test_each_way_to_trust_a_server(serve, authority, web):
    url = serve().url
    for trusting in (
        web,
        HttpsClient(ca_data=[b64encode(authority.read_bytes()).decode()]),
        HttpsClient(insecure=True),
    ):
        assert trusting.request("GET", url).json() == {}
    with pytest.raises(Unavailable, match="is not trusted"):
        HttpsClient().request("GET", url)


def test_an_authority_replaces_the_systems_roots(serve, authority, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    url = serve().url
    assert HttpsClient().request("GET", url).ok
    credentials.write(tmp_path, url)
    with pytest.raises(Unavailable, match="is not trusted"):
        HttpsClient([str(tmp_path / "ca.crt")]).request("GET", url)


@pytest.mark.parametrize("trust", [{"ca_files": ["absent.pem"]}, {"ca_files": [__file__]}, {"ca_data": ["a"]}])
def test_a_bad_authority_is_a_usage_error(trust):
    with pytest.raises(UsageError, match="certificate authority"):
        HttpsClient(**trust)


@pytest.mark.parametrize("secret", [{"data": {"code": "s"}}, {"headers": {"X-Vault-Token": "s"}}, {"auth": ("a", "s")}])
def test_a_secret_is_redirected_only_within_its_origin(serve, web, secret):
    here, there = serve(), serve()
    assert web.request("POST", f"{here.url}/moved?to=/new", **secret).status_code == 200
    assert (here.seen[0][1].items(), here.seen[0][2]) == (here.seen[1][1].items(), here.seen[1][2])
    with pytest.raises(Unavailable, match="not sent on"):
        web.request("POST", f"{here.url}/moved?to={there.url}", **secret)
    assert there.seen == []


def test_a_public_document_may_move_but_not_to_plain_http(serve, web):
    here = serve()
    assert web.request("GET", f"{here.url}/moved?to={serve().url}").status_code == 200
    with pytest.raises(Unavailable, match="not sent on"):
        web.request("GET", f"{here.url}/moved?to={serve(tls=False).url}")


@pytest.mark.parametrize(
    ("path", "said"), [("/moved", "more than 5 times"), ("/huge", "2 MiB"), ("/moved?to=/&huge", "2 MiB")]
)
def test_size_and_redirects_are_bounded(serve, web, path, said):
    with pytest.raises(Unavailable, match=said):
        web.request("GET", serve().url + path)


def test_a_dripping_answer_is_bounded(serve, web):
    url, started = serve().url, time.monotonic()
    with pytest.raises(Unavailable, match="gave no answer"):
        web.request("GET", f"{url}/drip", timeout=0.3)
    assert time.monotonic() - started < 2


def test_netrc_is_ignored(serve, web, tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("default login ada password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / ".netrc"))
    server = serve()
    web.request("GET", server.url)
    assert "Authorization" not in server.seen[0][1]


def test_a_proxy_comes_from_the_variables_or_the_caller(serve, monkeypatch):
    proxy, direct = serve(tls=False), serve(tls=False)
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "other.invalid")
    HttpsClient().request("GET", "http://issuer.invalid/a")
    HttpsClient().request("GET", f"{direct.url}/b")
    HttpsClient(proxy_url=proxy.url).request("GET", f"{direct.url}/c")
    assert [path for path, *_ in proxy.seen] == ["http://issuer.invalid/a", f"{direct.url}/c"]


def test_no_failure_repeats_a_secret(web):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        for headers, said in (({}, "Connection refused"), ({"X-Token": "secret\n"}, "is not valid")):
            with pytest.raises(Unavailable, match=said) as raised:
                web.request("GET", f"https://ada:secret@{address}/?code=secret", headers=headers)
            assert "secret" not in raised.value.message
            assert raised.value.__cause__ is None


def test_vaults_namespace_is_sent_as_a_header(serve, authority, monkeypatch):
    """Namespaces are not in the edition of Vault that the other tests run."""
    monkeypatch.setenv("VAULT_NAMESPACE", "teams/web/")
    server = serve()
    VaultServer.locate(server.url, None, str(authority)).call("GET", "auth/token/lookup-self", "token")
    assert server.seen[0][1]["X-Vault-Namespace"] == "teams/web"
