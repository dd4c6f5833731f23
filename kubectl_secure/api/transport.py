"""HTTP to the API server: pooled connections, credentials, and the retries that are always safe."""

import email.utils
import http.client
import re
import socket
import ssl
import time
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from kubectl_secure import __version__
from kubectl_secure.api.authentication import Authenticator
from kubectl_secure.api.dialer import Dialer
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.kubeconfig.resolve import Target
from kubectl_secure.terminal.console import console

Query = Mapping[str, str | Sequence[str]]
CONNECTION_ERRORS = (OSError, http.client.HTTPException)

CONNECT_SECONDS = 10.0
REPLY_SECONDS = 45.0  # An admission webhook may take 30.
THROTTLED_TRIES = 6
RESTART_SECONDS = 90.0
_MAX_RETRY_AFTER_SECONDS = 10
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')


class _UpgradeResponse(http.client.HTTPResponse):
    """Reads no further than the headers, because what follows an upgrade belongs to the websocket."""

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp.close()
        self.fp = sock.makefile("rb", buffering=1)


class Exchange:
    """A response whose body is still to be read, and the socket under it."""

    def __init__(self, sock: socket.socket, response: http.client.HTTPResponse) -> None:
        self.socket = sock
        self.response = response

    @property
    def warnings(self) -> list[str]:
        headers = ", ".join(self.response.headers.get_all("Warning", []))
        quoted = _WARNING.findall(headers.encode("latin-1").decode(errors="replace"))
        return [re.sub(r"\\(.)", r"\1", text) for text in quoted]

    def close(self) -> None:
        self.response.close()
        self.socket.close()


class Transport:
    """Safe to share between threads."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.reply_seconds = target.flags.request_timeout or REPLY_SECONDS
        self._authenticator = Authenticator(target)
        self.dialer = Dialer(target, self._authenticator)
        self._idle: list[socket.socket] = []
        # When the latest response came by our clock, and its Date header.
        self._latest_date = 0.0, ""
        # When the server last sent anything, and when a connection to it last broke, by the monotonic clock.
        self.heard_at = time.monotonic()
        self.lost_at = float("-inf")

    def send(
        self, method: str, path: str, query: Query, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Exchange:
        """Raises ApiError on all but a success or an upgrade. A 401 or 429 was not acted on, so it is retried."""
        url = self.target.path_prefix + path
        query_string = urlencode(query, doseq=True, errors="surrogateescape")
        if query_string:
            url += f"?{query_string}"
        may_refresh = True
        tries_throttled = 0
        while True:
            started = time.monotonic()
            exchange = self._round_trip(method, url, body, headers or {})
            self.heard()
            self._latest_date = time.time(), exchange.response.getheader("Date", "")
            code = exchange.response.status
            # The query is left out: that of an exec holds the user's command line.
            console.debug(f"{method} {path} {code} in {(time.monotonic() - started) * 1000:.0f} ms")
            if code < 300:
                return exchange
            error = ApiError(code, self.finish(exchange))
            if code == 401 and may_refresh and self._authenticator.refresh():
                may_refresh = False
                self.drop_idle()  # They were opened with the old client certificate.
            elif code == 429 and tries_throttled + 1 < THROTTLED_TRIES:
                tries_throttled += 1
                time.sleep(_throttling_pause(exchange.response, tries_throttled))
            else:
                raise error

    def finish(self, exchange: Exchange) -> bytes:
        """Read the whole body, and keep the connection for the next request."""
        try:
            body = exchange.response.read()
        except CONNECTION_ERRORS as error:
            exchange.close()
            raise self.lost(error) from error
        if exchange.response.will_close or not self.dialer.supports_streams:
            exchange.close()
        else:
            self._idle.append(exchange.socket)
        if exchange.response.getheader("Content-Encoding") == "gzip":
            import gzip

            return gzip.decompress(body)
        return body

    def warm_up(self, count: int) -> None:
        """Open connections in the background, so that later requests need not wait for a TLS handshake."""
        if not self.dialer.supports_streams:
            return
        for _ in range(count):
            Background(lambda: self._idle.append(self._connect()))

    def drop_idle(self) -> None:
        idle, self._idle = self._idle, []
        for sock in idle:
            sock.close()

    def credential_expiry(self) -> float | None:
        return self._authenticator.expiry()

    def clock_skew(self) -> float | None:
        """How far our clock is ahead of the server's, by the last answer's date, which counts whole seconds."""
        received, date = self._latest_date
        stated = email.utils.parsedate_tz(date)
        if not stated:
            return None
        return round(received - email.utils.mktime_tz(stated) - 0.5)

    def heard(self) -> None:
        """Record that the server has just sent something."""
        self.heard_at = time.monotonic()

    def may_be_restarting(self) -> bool:
        """A server that has just come back answers 403 until it has read its roles."""
        return time.monotonic() - self.lost_at < RESTART_SECONDS

    def probe(self) -> None:
        """Raises unless a new connection can be opened."""
        self._connect().close()
        self.heard()

    def lost(self, error: Exception) -> ReplyLost:
        """Record that a connection broke, and return the error to raise for it."""
        self.lost_at = time.monotonic()
        if isinstance(error, TimeoutError):
            return ReplyLost(f"{self.target.server} did not answer within {self.reply_seconds:g} s")
        return ReplyLost(f"the connection to {self.target.server} was cut: {error}")

    def _round_trip(self, method: str, url: str, body: bytes | None, headers: Mapping[str, str]) -> Exchange:
        credentials = self._authenticator.headers()
        connection = http.client.HTTPConnection(self.target.host, self.target.port)
        connection.default_port = 443 if self.target.secure else 80
        sock = self._idle_or_new_socket()
        connection.sock = sock
        try:
            sock.settimeout(self.reply_seconds)
            connection.putrequest(method, url, skip_accept_encoding=True)
            for name, value in credentials + list(headers.items()):
                connection.putheader(name, value)
            connection.putheader("User-Agent", f"kubectl-secure/{__version__}")
            if body is not None:
                connection.putheader("Content-Length", str(len(body)))
            connection.endheaders(body)
            response_class = _UpgradeResponse if "Upgrade" in headers else http.client.HTTPResponse
            response = response_class(sock, method=method)
            response.begin()
        except CONNECTION_ERRORS as error:
            sock.close()
            self.drop_idle()
            raise self.lost(error) from error
        return Exchange(sock, response)

    def _idle_or_new_socket(self) -> socket.socket:
        while True:
            try:
                sock = self._idle.pop()
            except IndexError:
                return self._connect()
            try:
                sock.setblocking(False)
                sock.recv(1)  # An idle connection has something to read only when the other end has closed it.
            except (BlockingIOError, ssl.SSLWantReadError):
                return sock
            except OSError:
                pass
            sock.close()

    def _connect(self) -> socket.socket:
        return self.dialer.connect(min(CONNECT_SECONDS, self.reply_seconds))


def _throttling_pause(response: http.client.HTTPResponse, tries: int) -> float:
    """The seconds to wait after a 429: what the server asks for, or else twice as long each time."""
    retry_after = response.getheader("Retry-After", "")
    if retry_after.isdecimal():
        return min(int(retry_after), _MAX_RETRY_AFTER_SECONDS)
    return 0.25 * 2.0**tries
