"""Requests to an issuer that is not the cluster. They carry secrets, so redirects and error messages are limited."""

import http.client
import os
import re
import ssl
import threading
import time
import warnings
from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError, InsecureRequestWarning

from kubectl_secure import __version__
from kubectl_secure.api.tls import client_context, trust_certificates, trust_system_roots
from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.kubeconfig.load import Entry
from kubectl_secure.kubeconfig.proxies import choose_proxy
from kubectl_secure.terminal.console import console

REQUEST_SECONDS = 30.0
MAX_BODY_BYTES = 2**21
_CONNECT_SECONDS = 10.0
_REDIRECTS = 5
_HARMLESS_HEADERS = {"accept", "user-agent"}


class HttpsClient:
    """Proxy variables are read as kubectl reads them, so only `proxy_url` applies to a server on loopback."""

    def __init__(
        self,
        ca_files: Sequence[str] = (),
        ca_data: Sequence[str] = (),
        insecure: bool = False,
        proxy_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        server_name: str | None = None,
    ) -> None:
        self.tls = _context(ca_files, ca_data, insecure)
        # No requests.Session: it reads ~/.netrc, and reads a redirect's body without limit even when it stays put.
        self._adapter = _Adapter(self.tls, server_name)
        self._proxy_url = proxy_url
        self._headers = {"User-Agent": f"kubectl-secure/{__version__}", "Accept": "application/json", **(headers or {})}

    def request(self, method: str, url: str, **options: Any) -> requests.Response:
        """The answer, read in full, whatever its status. `timeout` bounds the whole exchange, in seconds."""
        seconds = options.pop("timeout", None) or REQUEST_SECONDS
        follow = options.pop("allow_redirects", True)
        headers = self._headers | dict(options.pop("headers", None) or {})
        server = origin(url)
        outcome: futures.Future[requests.Response] = futures.Future()

        def exchange() -> None:
            try:
                request = requests.Request(method, url, headers=headers, **options).prepare()
                outcome.set_result(self._exchange(request, time.monotonic() + seconds, follow))
            except Exception as error:
                outcome.set_exception(error)

        # A socket's timeout bounds neither a DNS look-up nor a server that sends a byte at a time.
        threading.Thread(target=exchange, daemon=True).start()
        try:
            return outcome.result(seconds)
        except futures.TimeoutError:
            raise Unavailable(f"{server} gave no answer in {seconds:g} s") from None
        except (OSError, ValueError, HTTPError, http.client.HTTPException) as error:
            # Neither chained nor quoted: these errors repeat the URL's query and the values of headers.
            raise _connection_failure(server, error) from None

    def _exchange(self, request: requests.PreparedRequest, deadline: float, follow: bool) -> requests.Response:
        for _ in range(_REDIRECTS + 1):
            response = self._send(request, deadline)
            # The other redirects turn a POST into a GET, which asks another question.
            repeatable = request.method in ("GET", "HEAD") or response.status_code in (307, 308)
            if not (follow and response.is_redirect and repeatable):
                return response
            destination = urljoin(response.url, response.headers["Location"])
            here = origin(response.url)
            there = origin(destination)
            if there != here and (_may_hold_secret(request) or not there.startswith("https:")):
                raise Unavailable(
                    f"{here} redirects to {there}, and the request is not sent on to another server",
                    "if you trust that server, use its address",
                )
            request = request.copy()
            request.prepare_url(destination, None)
        raise Unavailable(f"{here} redirects more than {_REDIRECTS} times")

    def _send(self, request: requests.PreparedRequest, deadline: float) -> requests.Response:
        url = str(request.url)
        left = max(deadline - time.monotonic(), 0.01)
        timeout = min(_CONNECT_SECONDS, left), left
        with self._adapter.send(request, stream=True, timeout=timeout, proxies=self._proxies(url)) as response:
            console.debug(f"{request.method} {origin(url)}{urlsplit(url).path} {response.status_code}")
            body = bytearray()
            for chunk in response.iter_content(2**14):
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise Unavailable(f"{origin(url)} sent an answer of more than {MAX_BODY_BYTES >> 20} MiB")
                if time.monotonic() > deadline:
                    raise TimeoutError
            response._content = bytes(body)
        return response

    def _proxies(self, url: str) -> dict[str, str]:
        parts = urlsplit(url)
        address = self._proxy_url
        secure = parts.scheme == "https"
        port = parts.port or (443 if secure else 80)
        if not address:
            proxy = choose_proxy(Entry("cluster"), secure, parts.hostname or "", port)
            if not proxy:
                return {}
            address = os.environ[proxy.setting.removeprefix("$")]
        if "://" not in address:
            address = f"http://{address}"
        # Go leaves the name for a SOCKS proxy to resolve, which requests does only for socks5h.
        return {"all": re.sub("^socks5:", "socks5h:", address)}


def origin(url: str) -> str:
    """The scheme, host and port: the part of a URL that is safe to show."""
    with suppress(ValueError):
        parts = urlsplit(url)
        default_port = {"http": 80, "https": 443}.get(parts.scheme)
        if default_port and parts.hostname:
            host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
            port = "" if parts.port in (None, default_port) else f":{parts.port}"
            return f"{parts.scheme}://{host}{port}"
    raise Unavailable("a server's address is not a valid http:// or https:// URL")


def json_object(response: requests.Response) -> dict[str, Any]:
    """Empty unless the body is a JSON object."""
    try:
        body = response.json()
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else {}


def _may_hold_secret(request: requests.PreparedRequest) -> bool:
    return bool(request.body or {name.lower() for name in request.headers} - _HARMLESS_HEADERS)


class _Adapter(HTTPAdapter):
    """Leaves all trust to one context. requests would add certifi's roots to it."""

    def __init__(self, context: ssl.SSLContext, server_name: str | None) -> None:
        super().__init__()
        self._tls = {"ssl_context": context, "cert_reqs": context.verify_mode.name}
        if server_name:
            self._tls["server_hostname"] = server_name

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        return super().build_connection_pool_key_attributes(request, True)[0], self._tls

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        pass


def _context(ca_files: Sequence[str], ca_data: Sequence[str], insecure: bool) -> ssl.SSLContext:
    context = client_context(insecure=insecure)
    if insecure:
        # The user asked for this, and a warning on stderr breaks the callers that parse it.
        warnings.simplefilter("ignore", InsecureRequestWarning)
    elif ca_files or ca_data:
        for label, pem in _authorities(ca_files, ca_data):
            if not trust_certificates(context, pem):
                raise UsageError(f"{label} holds no valid PEM certificate")
    else:
        trust_system_roots(context)
    return context


def _authorities(ca_files: Sequence[str], ca_data: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    for path in ca_files:
        try:
            with open(os.path.expanduser(path), "rb") as file:
                yield f"the certificate authority {path}", file.read(2**24)
        except OSError as error:
            raise UsageError(f"cannot read the certificate authority {path}: {error.strerror}") from error
    for data in ca_data:
        try:
            yield "the certificate authority's data", b64decode(data)
        except ValueError:
            raise UsageError("the certificate authority's data is not base64") from None


def _connection_failure(server: str, error: BaseException) -> Unavailable:
    causes: list[BaseException] = []
    cause: BaseException | None = error
    while cause and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    reason = "the connection broke, or the answer was not HTTP"
    if isinstance(error, ValueError):
        reason = "its address, the proxy's address or a header is not valid"
    elif isinstance(error, requests.exceptions.ProxyError):
        reason = "the proxy did not connect"
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            problem = f"the certificate of {server} is not trusted: {cause.verify_message}"
            return Unavailable(problem, "if a private certificate authority signed it, name that authority")
        if isinstance(cause, ssl.SSLError):
            reason = f"TLS failed ({cause.reason})"
        elif isinstance(cause, TimeoutError):
            return Unavailable(f"{server} gave no answer in time")
        elif isinstance(cause, OSError) and isinstance(cause.errno, int) and cause.strerror:
            reason = cause.strerror
    through = " through the proxy" if isinstance(error, requests.exceptions.ProxyError) else ""
    return Unavailable(f"cannot reach {server}{through}: {reason}")
