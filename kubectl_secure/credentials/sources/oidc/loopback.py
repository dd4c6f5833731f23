"""Listen on loopback for the browser's return, and keep it waiting until the login's outcome can be shown."""

import contextlib
import html
import queue
import socket
import socketserver
import ssl
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from hmac import compare_digest
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from kubectl_secure.credentials.sources.oidc.settings import LoginSettings
from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.terminal.console import printable

_IDLE_SECONDS = 10
# How long to wait for the last page to be sent.
_LAST_PAGE_SECONDS = 2
# The page's address holds the code, so the page loads nothing and names no referrer.
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_TEMPLATE = """\
<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} - kubectl-secure</title>
<style>
  :root {{ color-scheme: light dark; font: 17px/1.5 system-ui, sans-serif }}
  main {{ max-width: 34rem; margin: 20vh auto 0; padding: 0 1.5rem; border-left: 4px solid {colour} }}
  h1 {{ font-size: 1.6rem }}
  p {{ overflow-wrap: anywhere }}
  small {{ opacity: .7 }}
</style>
<main><small>kubectl-secure</small><h1>{title}</h1><p>{detail}</p><p>{advice}</p></main>
</html>
"""


@dataclass(frozen=True)
class Page:
    status: int
    headers: dict[str, str]
    body: bytes = b""


def _success_page(subject: str) -> Page:
    detail = f"You are logged in as {subject}." if subject else "You are logged in."
    return _page(200, "Logged in", detail, "You can close this tab.")


def _failure_page(message: str) -> Page:
    return _page(400, "Login failed", message[:1].upper() + message[1:], "To try again: kubectl secure auth login")


def _stray_page() -> Page:
    return _page(400, "Not this login", "This is no answer to the login that is waiting.", "Use the newest link.")


def _redirect_page(url: str) -> Page:
    return Page(302, _HEADERS | {"Location": url, "Content-Length": "0"})


def _page(status: int, title: str, detail: str, advice: str) -> Page:
    colour = "#2e9e5b" if status == 200 else "#d1453b"
    body = _TEMPLATE.format(title=title, detail=html.escape(printable(detail)), advice=advice, colour=colour).encode()
    return Page(status, _HEADERS | {"Content-Length": str(len(body))}, body)


def reply_to(state: str, url: str) -> dict[str, str] | None:
    """The provider's reply in the URL, if it is to the login with this state."""
    reply = dict(parse_qsl(url.partition("#")[0].partition("?")[2]))
    ours = compare_digest(reply.get("state", "").encode(), state.encode())
    return reply if ours and ("code" in reply or "error" in reply) else None


class Loopback:
    def __init__(self, login: LoginSettings, state: str) -> None:
        self._final_url = login.final_url
        self._state = state
        self._replies: queue.SimpleQueue[Mapping[str, str]] = queue.SimpleQueue()
        self._outcome = _failure_page("The login was interrupted.")
        self._decided = threading.Event()
        self._shown = threading.Event()
        self._browser_is_waiting = False
        self._server = _listen(login, self)
        self.port = self._server.server_address[1]

    def __enter__(self) -> "Loopback":
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._decided.set()
        if self._browser_is_waiting:
            self._shown.wait(_LAST_PAGE_SECONDS)
        self._server.shutdown()
        self._server.server_close()

    def next_reply(self, timeout: float) -> Mapping[str, str] | None:
        with contextlib.suppress(queue.Empty):
            return self._replies.get(timeout=timeout)
        return None

    def succeeded(self, subject: str) -> None:
        self._outcome = _redirect_page(self._final_url) if self._final_url else _success_page(subject)

    def failed(self, message: str) -> None:
        self._outcome = _failure_page(message)

    def serve(self, handler: "_Handler") -> None:
        reply = reply_to(self._state, handler.path)
        if not reply:
            # Any web page can send a request here, so a stray one must not end the login.
            handler.show(_stray_page())
            return
        self._browser_is_waiting = True
        self._replies.put(reply)
        self._decided.wait()
        try:
            handler.show(self._outcome)
        finally:
            self._shown.set()


class _Server(socketserver.ThreadingTCPServer):
    """A thread for each connection, because browsers open spare ones and send nothing on them."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: tuple[str, int], tls: ssl.SSLContext | None, loopback: Loopback) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self._tls = tls
        self.loopback = loopback
        super().__init__(address, _Handler)

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(_IDLE_SECONDS)
        with contextlib.suppress(OSError):
            connection = self._tls.wrap_socket(request, server_side=True) if self._tls else request
            with connection:
                super().finish_request(connection, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        self.server.loopback.serve(self)

    def show(self, shown: Page) -> None:
        self.send_response_only(shown.status)
        for name, value in shown.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(shown.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since the request line holds the code."""


def _listen(login: LoginSettings, loopback: Loopback) -> _Server:
    tls = None
    if login.certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            tls.load_cert_chain(login.certificate, login.key, password="")
        except OSError as error:
            raise UsageError(f"cannot use --local-server-cert and --local-server-key: {error.strerror}") from error
    problems = []
    for host, port in login.addresses:
        try:
            return _Server((host, port), tls, loopback)
        except OSError as error:
            problems.append(f"{host}:{port}: {error.strerror}")
    raise Unavailable(
        f"cannot listen for the browser's return: {'; '.join(problems)}",
        "give another --listen-address that the provider allows, or use --grant-type=device-code",
    )
