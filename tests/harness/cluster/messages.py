"""As much HTTP/1.1 as the intercepting proxy needs."""

import asyncio
import json
from dataclasses import dataclass, field
from http import HTTPStatus


@dataclass
class Request:
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytes = b""
    status: int | None = None
    """Of the reply, once there is one, even if it was then lost."""

    @property
    def line(self) -> str:
        return f"{self.method} {self.target}"

    def header(self, name: str) -> str:
        return ", ".join(value for key, value in self.headers if key.lower() == name.lower())

    @classmethod
    async def read(cls, reader: asyncio.StreamReader) -> "Request":
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").rstrip("\r\n").split("\r\n")
        method, target, _ = first.split(" ")
        request = cls(method, target, [(key, value.strip()) for key, value in (line.split(":", 1) for line in lines)])
        if request.header("Transfer-Encoding").lower() == "chunked":
            while size := int((await reader.readline()).split(b";")[0], 16):
                request.body += (await reader.readexactly(size + 2))[:-2]
            await reader.readline()
        else:
            request.body = await reader.readexactly(int(request.header("Content-Length") or 0))
        return request

    def encode(self, prefix: str) -> bytes:
        headers = [pair for pair in self.headers if pair[0].lower() not in ("content-length", "transfer-encoding")]
        return _message(f"{self.method} {self.target.removeprefix(prefix)} HTTP/1.1", headers, self.body)


@dataclass
class Reply:
    """With no body given, it carries a Kubernetes Status, as the API server's own would."""

    status: int
    body: bytes | dict | None = None
    headers: dict[str, str] = field(default_factory=dict)

    def encode(self) -> bytes:
        phrase = HTTPStatus(self.status).phrase
        body = self.body
        if body is None:
            body = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": self.status, "message": phrase}
        headers = {"Content-Type": "text/plain" if isinstance(body, bytes) else "application/json"} | self.headers
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return _message(f"HTTP/1.1 {self.status} {phrase}", list(headers.items()), content)


def _message(first: str, headers: list[tuple[str, str]], body: bytes) -> bytes:
    lines = [first, *(f"{key}: {value}" for key, value in headers), f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode("latin-1") + body
