"""Loopback servers: one that records what it is sent, and a proxy."""

import json
import socket
import socketserver
import threading
from base64 import b64decode
from contextlib import contextmanager, suppress
from http.client import parse_headers
from http.server import BaseHTTPRequestHandler
from select import select


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler, context):
        super().__init__(("127.0.0.1", 0), handler)
        self.context, self.seen, self.port = context, [], self.server_address[1]

    def finish_request(self, request, address):
        # Many clients here are meant to walk away from the handshake.
        with suppress(OSError), self.context.wrap_socket(request, True) if self.context else request as connection:
            super().finish_request(connection, address)


class Recorder(_Server):
    """Notes each request's path and everything that says who sent it."""

    def __init__(self, context=None, reply=None):
        super().__init__(_Record, context)
        self.url = f"{'https' if context else 'http'}://127.0.0.1:{self.port}"
        self.reply = reply or (lambda path: {"kind": "ConfigMap", "apiVersion": "v1", "metadata": {"name": "x"}})


class _Record(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        peer = self.connection.getpeercert() if self.server.context else None
        headers = [(key.lower(), value) for key, value in self.headers.items()]
        self.server.seen.append(
            {
                "path": self.path.partition("?")[0],
                "certificate": peer["subject"][0][0][1] if peer else None,
                "headers": sorted(pair for pair in headers if pair[0].startswith(("authorization", "impersonate"))),
            }
        )
        body = json.dumps(self.server.reply(self.path)).encode()
        self.wfile.write(
            b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )

    do_POST = do_GET


class Tunnel(_Server):
    """A CONNECT and SOCKS5 proxy. It notes the destination asked for, and always relays to `upstream`."""

    def __init__(self, upstream, context=None, login=None):
        super().__init__(_Relay, context)
        self.upstream, self.login = upstream, login


class _Relay(socketserver.StreamRequestHandler):
    def handle(self):
        destination = self._socks() if self.rfile.peek(1)[:1] == b"\x05" else self._connect()
        if not destination:
            return
        self.server.seen.append(destination)
        with socket.create_connection(self.server.upstream) as upstream:
            other = {self.connection: upstream, upstream: self.connection}
            while True:
                for source in select(list(other), [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    other[source].sendall(data)

    def _connect(self):
        destination = self.rfile.readline().split()[1].decode()
        login = b64decode(parse_headers(self.rfile).get("Proxy-Authorization", "").removeprefix("Basic "))
        admitted = login.decode() == (self.server.login or "")
        self.wfile.write(b"HTTP/1.1 %s\r\n\r\n" % (b"200 OK" if admitted else b"407 Proxy Authentication Required"))
        return admitted and destination

    def _socks(self):
        self.rfile.read(1)
        self._counted()
        self.wfile.write(b"\x05\x02" if self.server.login else b"\x05\x00")
        if self.server.login:
            self.rfile.read(1)
            admitted = (self._counted() + b":" + self._counted()).decode() == self.server.login
            self.wfile.write(b"\x01\x00" if admitted else b"\x01\x01")
            if not admitted:
                return None
        host = self._counted().decode() if self.rfile.read(4)[3] == 3 else socket.inet_ntoa(self.rfile.read(4))
        port = int.from_bytes(self.rfile.read(2), "big")
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return f"{host}:{port}"

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0])
