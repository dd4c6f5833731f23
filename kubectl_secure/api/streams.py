"""Open an exec or attach stream: a websocket of our own where that works, and kubectl where it does not."""

import base64
import os

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.stream_interface import Stream, StreamRequest
from kubectl_secure.api.transport import Query
from kubectl_secure.api.websocket import WebSocketStream
from kubectl_secure.terminal.console import console

V5 = "v5.channel.k8s.io"
V4 = "v4.channel.k8s.io"


def open_stream(client: Client, request: StreamRequest) -> Stream:
    """A refused handshake starts no process, so turning to kubectl after one cannot run a command twice."""
    if client.transport.dialer.supports_streams:
        try:
            return _open_websocket(client, request)
        except ApiError as error:
            if not _spdy_may_work(error):
                raise
            console.debug(f"no websocket ({error.message}), so kubectl carries the stream")
    from kubectl_secure.api.kubectl_stream import KubectlStream

    return KubectlStream(client.target, request, client.transport.heard)


def send_without_upgrade(client: Client, method: str, request: StreamRequest) -> None:
    """Authorization and admission judge it as any other. The server then refuses it, since it opens no stream."""
    client.transport.send(method, *_path_and_query(request)).close()


def _path_and_query(request: StreamRequest) -> tuple[str, Query]:
    switches = {
        "stdin": request.stdin,
        "stdout": request.output,
        "stderr": request.output and not request.tty,
        "tty": request.tty,
    }
    query = {"container": request.container, "command": request.command}
    query |= {name: "true" for name, wanted in switches.items() if wanted}
    return api_path(f"pods/{request.verb}", request.namespace, request.pod), query


def _open_websocket(client: Client, request: StreamRequest) -> Stream:
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
        # v4 cannot close stdin, and by the time the server has chosen it the command is running.
        "Sec-WebSocket-Protocol": V5 if request.needs_eof else f"{V5}, {V4}",
    }
    exchange = client.transport.send("GET", *_path_and_query(request), headers=headers)
    if exchange.response.status != 101:
        exchange.close()
        raise ApiError(exchange.response.status, b"instead of switching to a websocket")
    exchange.response.close()
    return WebSocketStream(exchange.socket, client.transport.heard)


def _spdy_may_work(error: ApiError) -> bool:
    """A websocket needs the `get` verb, which SPDY does not. Proxies and older runtimes refuse without a Status."""
    if not error.from_server:
        return error.code not in (401, 429, 502, 504) and not is_container_missing(error.message)
    return "cannot get resource" in error.message or "Upgrade request required" in error.message


def is_container_missing(message: str) -> bool:
    """The answers that mean the container does not exist yet, and so that nothing was run."""
    phrases = ("does not have a host assigned", "pod does not exist", "container not found", "not found in pod")
    return any(phrase in message for phrase in phrases)
