"""Open a connection to the API server, for requests and streams alike, and explain it when that fails."""

import socket
import ssl
import threading
from contextlib import suppress
from typing import Any, cast

from kubectl_secure.api.authentication import Authenticator
from kubectl_secure.api.tls import build_context
from kubectl_secure.errors import Unavailable, UsageError
from kubectl_secure.kubeconfig.proxies import Proxy
from kubectl_secure.kubeconfig.resolve import Target

# A silent peer is given up after 30 + 3 * 10 s. macOS calls the idle time TCP_KEEPALIVE.
_TCP_OPTIONS = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}

# OpenSSL's X509_V_ERR_* codes.
_OUT_OF_DATE = (9, 10)
_WRONG_NAME = (62, 64)


class Dialer:
    def __init__(self, target: Target, authenticator: Authenticator) -> None:
        self._target = target
        self._authenticator = authenticator
        self._lock = threading.Lock()
        self._context: ssl.SSLContext | None = None
        self._key_pair: tuple[bytes, bytes] | None = None
        # python-socks emulates TLS inside TLS with a blocking socket, and streams and pooling need non-blocking ones.
        self.supports_streams: bool = not (target.secure and target.proxy and target.proxy.scheme == "https")

    def connect(self, timeout: float) -> socket.socket:
        """A connected socket, with `timeout` still set on it."""
        target = self._target
        context = self._tls_context() if target.secure else None
        try:
            if target.proxy:
                return self._tunnel(target.proxy, context, timeout)
            connection = socket.create_connection((target.host, target.port), timeout)
            _set_tcp_options(connection)
            return context.wrap_socket(connection, server_hostname=self._server_name) if context else connection
        except OSError as error:
            raise _explain(error, target, timeout) from error

    @property
    def _server_name(self) -> str:
        return self._target.tls_server_name or self._target.host

    def _tls_context(self) -> ssl.SSLContext:
        key_pair = self._authenticator.client_certificate()
        with self._lock:
            if self._context is None:
                self._context = build_context(self._target, key_pair)
                self._key_pair = key_pair
            elif key_pair != self._key_pair:
                # Certificate and key files are replaced one after the other. In between, the old pair is used.
                with suppress(UsageError):
                    self._context = build_context(self._target, key_pair)
                    self._key_pair = key_pair
            return self._context

    def _tunnel(self, proxy: Proxy, context: ssl.SSLContext | None, timeout: float) -> socket.socket:
        from python_socks import ProxyConnectionError, ProxyError, ProxyType
        from python_socks.sync.v2 import Proxy as ProxyClient

        kind = ProxyType.SOCKS5 if proxy.scheme.startswith("socks") else ProxyType.HTTP
        proxy_context = None
        if proxy.scheme == "https":
            # kubectl checks an https proxy against the cluster's authority too.
            proxy_context = context or self._tls_context()
        client = ProxyClient(
            kind, proxy.host, proxy.port, proxy.username, proxy.password, rdns=True, proxy_ssl=proxy_context
        )
        try:
            stream = client.connect(self._target.host, self._target.port, timeout=timeout)
        except (OSError, ProxyError, ValueError) as error:
            cause = error.__cause__ if isinstance(error, ProxyConnectionError) and error.__cause__ else error
            is_variable = proxy.setting.startswith("$")
            raise Unavailable(
                f"cannot reach {self._target.server} through the proxy {proxy}: {_reason(cause, timeout)}",
                f"Check {proxy.setting}, or add the server to NO_PROXY." if is_variable else f"Check {proxy.setting}.",
            ) from error
        _set_tcp_options(stream.socket)
        if context is None:
            return cast(socket.socket, stream.socket)
        try:
            return cast(socket.socket, stream.start_tls(self._server_name, context).socket)
        except BaseException:
            stream.close()
            raise


def _set_tcp_options(connection: Any) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_OPTIONS.items():
        # Each system has only some of them.
        if hasattr(socket, name):
            with suppress(OSError):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _explain(error: OSError, target: Target, timeout: float) -> Unavailable:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _WRONG_NAME:
            hint = "Pass --tls-server-name with a name that the certificate lists."
        elif error.verify_code in _OUT_OF_DATE:
            hint = "Check this machine's clock. If it is right, the cluster's certificates need renewing."
        else:
            hint = "Get a current kubeconfig for this cluster, or pass --certificate-authority FILE."
    elif isinstance(error, ssl.SSLError):
        hint = "Check that this address and port belong to an API server that speaks https."
    elif isinstance(error, ConnectionRefusedError):
        hint = "Check that the cluster is running, and that this is the right one: kubectl config get-contexts"
    else:
        hint = "Check the server's address, and your network, VPN or proxy settings."
    return Unavailable(f"cannot connect to {target.server}: {_reason(error, timeout)}", hint)


def _reason(error: BaseException, timeout: float) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _WRONG_NAME:
            return f"its certificate is for another name ({error.verify_message.rstrip('.')})"
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        reason = (error.reason or "connection closed").lower().replace("_", " ")
        return f"the TLS handshake failed ({reason})"
    if isinstance(error, socket.gaierror):
        return f"its name cannot be resolved ({error.strerror})"
    if isinstance(error, TimeoutError):
        return f"no answer in {timeout:g} s"
    if isinstance(error, ValueError):
        return "its user name or password holds a character that the protocol cannot carry"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    # The message comes from a proxy, so it may hold anything.
    return "".join(filter(str.isprintable, str(error)))[:200]
