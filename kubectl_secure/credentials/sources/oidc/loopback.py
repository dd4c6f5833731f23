"""Listen for the browser's return, and keep it waiting until there is a true outcome to show."""

import contextlib
import queue
import socket
import socketserver
import ssl
import threading
from collections.abc import Mapping
from hmac import compare_digest
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from kubectl_secure.credentials.sources.oidc import page
from kubectl_secure.credentials.sources.oidc.settings import Login
from kubectl_secure.errors import Unavailable, UsageError

_IDLE_SECONDS = 10
_FAREWELL_SECONDS = 2


def redirect_url(login: Login, port: int) -> str:
    """kubelogin's, to the letter, since that is what providers have registered."""
    return login.redirect_url or f"{'https' if login.certificate else 'http'}://{login.redirect_host}:{port}"


def reply_to(state: str, url: str) -> dict[str, str] | None:
    """The provider's reply in the URL, if it is to the login with this state."""
    reply = dict(parse_qsl(url.partition("#")[0].partition("?")[2]))
    ours = compare_digest(reply.get("state", "").encode(), state.encode())
    return reply if ours and ("code" in reply or "error" in reply) else None


class Loopback:
    def __init__(self, login: Login, state: str) -> None:
        self._afterwards, self._state = login.afterwards, state
        self._replies: queue.SimpleQueue[Mapping[str, str]] = queue.SimpleQueue()
        self._outcome = page.failure("The login was interrupted.")
        self._decided, self._shown = threading.Event(), threading.Event()
        self._awaited = False
        self._server = _listen(login, self)
        self.port = self._server.server_address[1]

    def __enter__(self) -> "Loopback":
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._decided.set()
        if self._awaited:
            self._shown.wait(_FAREWELL_SECONDS)
        self._server.shutdown()
        self._server.server_close()

    def next_reply(self, timeout: float) -> Mapping[str, str] | None:
        with contextlib.suppress(queue.Empty):
            return self._replies.get(timeout=timeout)
        return None

    def succeeded(self, subject: str) -> None:
        self._outcome = page.redirect(self._afterwards) if self._afterwards else page.success(subject)

    def failed(self, message: str) -> None:
        self._outcome = page.failure(message)

    def serve(self, visit: "_Visit") -> None:
        reply = reply_to(self._state, visit.path)
        if not reply:
            # Any web page can send a request here, so a stray one must not end the login.
            visit.show(page.stray())
            return
        self._awaited = True
        self._replies.put(reply)
        self._decided.wait()
        try:
            visit.show(self._outcome)
        finally:
            self._shown.set()


class _Server(socketserver.ThreadingTCPServer):
    """A thread for each connection, because browsers open spare ones and send nothing on them."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: tuple[str, int], tls: ssl.SSLContext | None, loopback: Loopback) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._tls, self.loopback = tls, loopback
        super().__init__(address, _Visit)

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(_IDLE_SECONDS)
        with contextlib.suppress(OSError), self._tls.wrap_socket(request, True) if self._tls else request as connection:
            super().finish_request(connection, client_address)


class _Visit(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        self.server.loopback.serve(self)

    def show(self, shown: page.Page) -> None:
        self.send_response_only(shown.status)
        for name, value in shown.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(shown.body)

    def log_message(self, format: str, *args: Any) -> None:
        """The request line holds the code."""


def _listen(login: Login, loopback: Loopback) -> _Server:
    tls = None
    if login.certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            tls.load_cert_chain(login.certificate, login.key, password="")
        except OSError as error:
            raise UsageError(f"cannot use --local-server-cert and --local-server-key: {error.strerror}") from error
    faults = []
    for host, port in login.addresses:
        try:
            return _Server((host, port), tls, loopback)
        except OSError as error:
            faults.append(f"{host}:{port}: {error.strerror}")
    raise Unavailable(
        f"cannot listen for the browser's return: {'; '.join(faults)}",
        "give another --listen-address that the provider allows, or use --grant-type=device-code",
    )
