"""Which failed requests the client sends again."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kubectl_secure.api import client
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.kubeconfig.flags import GlobalFlags
from kubectl_secure.kubeconfig.resolve import resolve
from tests.harness.connection.servers import serving

DISCONNECT = None


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(client, "_RETRY_PAUSES", (0, 0, 0))


@contextmanager
def answering(codes, message="no"):
    """A client of a server that takes the code for each request from the front of `codes`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            code = codes.pop(0)
            if code is not DISCONNECT:
                self.send_response_only(code)
                self.send_header("Retry-After", "0")
                self.end_headers()
                self.wfile.write(json.dumps({"kind": "Status", "message": message}).encode())

        do_POST = do_GET

    with serving(HTTPServer(("127.0.0.1", 0), Handler)) as server:
        yield client.Client(resolve(GlobalFlags(server=f"http://127.0.0.1:{server.server_port}")))


@pytest.mark.parametrize("failures", [[500, DISCONNECT, 503], [429] * 5])
def test_a_read_survives_transient_failures(failures):
    with answering([*failures, 200], "done") as api:
        assert api.get("/x")["message"] == "done"


@pytest.mark.parametrize(
    ("failures", "message"),
    [([500] * 4, "no"), ([429] * 6, "no"), ([404], "no"), ([500], "webhook denied the request")],
)
def test_when_a_read_gives_up(failures, message):
    codes = [*failures, 200]
    with answering(codes, message) as api, pytest.raises(ApiError):
        api.get("/x")
    assert codes == [200]


def test_a_real_write_is_sent_once():
    codes = [DISCONNECT, 200]
    with answering(codes) as api, pytest.raises(ReplyLost):
        api.write("POST", "/x", {}, dry_run=False)
    assert codes == [200]
