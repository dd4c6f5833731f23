"""What stands between a user and the API server, and goes wrong on demand."""

import asyncio
import math
import re
import ssl
import threading
from collections.abc import Callable, Coroutine
from urllib.parse import urlsplit

from tests.harness.cluster.admin import Cluster
from tests.harness.cluster.messages import Reply, Request
from tests.harness.cluster.wire import Conditions, End, until_idle

LOSE_REPLY = object()
Hook = Callable[[Request], object]
"""Returns a Reply to answer in the server's place, LOSE_REPLY, or None to let the request through. It may block."""


class Relay(Conditions):
    """Passes TCP through. `latency` (each way) and `idle_timeout` are in seconds."""

    _client_tls: ssl.SSLContext | None = None
    _server_tls: ssl.SSLContext | None = None

    def __init__(self, cluster: Cluster, *, latency: float = 0, idle_timeout: float | None = None) -> None:
        super().__init__(latency, idle_timeout)
        self.connections = 0
        self._upstream = urlsplit(cluster.server)
        self._open: set[asyncio.Task] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._listener = self._call(asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=self._client_tls))
        self.port: int = self._listener.sockets[0].getsockname()[1]

    def __enter__(self):
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}{self._upstream.path}"

    def cut(self) -> None:
        """Drop every open connection. New ones are still accepted."""
        self._call(self._cut())

    def stall(self) -> None:
        """Deliver nothing, not even a close, on open and new connections, until `resume()`."""
        self.stalled = True

    def resume(self) -> None:
        self.stalled = False

    def close(self) -> None:
        """Drop every connection and refuse new ones."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._listener.close)
            self.cut()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _call(self, coroutine: Coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _cut(self) -> None:
        for connection in self._open:
            connection.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections += 1
        connection = asyncio.create_task(self._connect(End(reader, writer, self)))
        self._open.add(connection)
        connection.add_done_callback(self._open.discard)

    async def _connect(self, client: End) -> None:
        ends, tasks = [client], []
        try:
            streams = await asyncio.open_connection(
                self._upstream.hostname, self._upstream.port or 443, ssl=self._server_tls
            )
            ends.append(End(*streams, self))
            last = [asyncio.create_task(job) for job in (until_idle(self, *ends), *(end.deliver() for end in ends))]
            tasks = [*last, *map(asyncio.create_task, self._carry(*ends))]
            await asyncio.wait(last, return_when=asyncio.FIRST_COMPLETED)
        except OSError:
            pass  # The API server is down, and the client learns it by being dropped.
        finally:
            for end in ends:
                end.abort()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _carry(self, client: End, server: End) -> list[Coroutine]:
        return [client.forward_to(server), server.forward_to(client)]


class Proxy(Relay):
    """Terminates TLS with the cluster's own certificate. Tokens and upgrades pass; client certificates cannot."""

    def __init__(self, cluster: Cluster, *, prefix: str = "", **conditions: float) -> None:
        self.prefix = prefix
        self.requests: list[Request] = []
        self.hooks: list[Hook] = []
        self._hook_errors: list[Exception] = []
        self._client_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._client_tls.load_cert_chain(cluster.directory / "server.crt", cluster.directory / "server.key")
        self._server_tls = ssl.create_default_context(cafile=cluster.ca_file)
        super().__init__(cluster, **conditions)

    @property
    def url(self) -> str:
        return super().url + self.prefix

    @property
    def lines(self) -> list[str]:
        """Each request so far, as `METHOD /path?query`."""
        return [request.line for request in self.requests]

    def answer(self, pattern: str, status: int, *, times: float = math.inf, **reply) -> None:
        """Answer requests whose line matches, without the server seeing them. `reply` is `body` and `headers`."""
        self._on(pattern, times, Reply(status, **reply))

    def lose_reply(self, pattern: str, *, times: float = 1) -> None:
        """Let the server act on a matching request, then drop the connection in place of its reply."""
        self._on(pattern, times, LOSE_REPLY)

    def refuse_websockets(self, status: int = 400) -> None:
        refusal = Reply(status, b"websockets are not supported")
        self.hooks.append(lambda request: refusal if request.header("Upgrade").lower() == "websocket" else None)

    def close(self) -> None:
        super().close()
        if self._hook_errors:
            raise self._hook_errors.pop()

    def _on(self, pattern: str, times: float, action: object) -> None:
        counting = threading.Lock()

        def hook(request: Request) -> object:
            nonlocal times
            with counting:
                if times <= 0 or not re.search(pattern, request.line):
                    return None
                times -= 1
            return action

        self.hooks.append(hook)

    def _decide(self, request: Request) -> object:
        if not request.target.startswith(self.prefix + "/"):
            return Reply(404, b"outside the prefix")
        try:
            return next(filter(None, (hook(request) for hook in self.hooks)), None)
        except Exception as error:
            self._hook_errors.append(error)
            return Reply(502)

    def _carry(self, client: End, server: End) -> list[Coroutine]:
        """No client pipelines, so the first bytes to follow a request begin its reply, and replies need no parsing."""
        awaited: asyncio.Queue[tuple[Request, object]] = asyncio.Queue()

        async def requests() -> None:
            while True:
                try:
                    request = await Request.read(client.reader)
                except (OSError, EOFError, ValueError):
                    return await server.send(b"")
                self.requests.append(request)
                action = await asyncio.to_thread(self._decide, request)
                if isinstance(action, Reply):
                    request.status = action.status
                    await client.send(action.encode())
                    continue
                awaited.put_nowait((request, action))
                await server.send(request.encode(self.prefix))
                if request.header("Upgrade"):
                    await awaited.join()
                    if request.status == 101:
                        return await client.forward_to(server)

        async def replies() -> None:
            while data := await server.receive():
                if not awaited.empty() and (status := re.match(rb"HTTP/1\.[01] (\d{3})", data)):
                    request, action = awaited.get_nowait()
                    request.status = int(status[1])
                    awaited.task_done()
                    if action is LOSE_REPLY:
                        break
                await client.send(data)
            await client.send(b"")

        return [requests(), replies()]
