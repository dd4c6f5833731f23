"""The two sockets of a relayed connection, and the faults of the network between them."""

import asyncio
import contextlib
import time
from dataclasses import dataclass, field

CHUNK = 65536


@dataclass
class Conditions:
    """They may be changed at any time, and apply to open connections too."""

    latency: float = 0
    idle_timeout: float | None = None
    stalled: bool = field(default=False, init=False)


class End:
    """One socket. What is sent to it arrives after the latency, in order, and not while the network is stalled."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, conditions: Conditions) -> None:
        self.reader = reader
        self.last_delivery = time.monotonic()
        self._writer = writer
        self._conditions = conditions
        self._in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(64)

    async def receive(self) -> bytes:
        """Empty at the end of the stream, however it ended."""
        with contextlib.suppress(OSError):
            return await self.reader.read(CHUNK)
        return b""

    async def send(self, data: bytes) -> None:
        """Empty data ends the stream."""
        await self._in_flight.put((time.monotonic() + self._conditions.latency, data))

    async def forward_to(self, other: "End") -> None:
        while data := await self.receive():
            await other.send(data)
        await other.send(b"")

    async def deliver(self) -> None:
        """Returns once the end of the stream has been delivered."""
        while True:
            due, data = await self._in_flight.get()
            await asyncio.sleep(due - time.monotonic())
            while self._conditions.stalled:
                await asyncio.sleep(0.02)
            if not data:
                break
            # A peer that has gone is noticed by reading, after what it sent last has been delivered.
            if not self._writer.is_closing():
                self._writer.write(data)
                with contextlib.suppress(OSError):
                    await self._writer.drain()
            self.last_delivery = time.monotonic()
        self._writer.close()
        await self._writer.wait_closed()

    def abort(self) -> None:
        self._writer.transport.abort()


async def until_idle(conditions: Conditions, *ends: End) -> None:
    while True:
        silence = time.monotonic() - max(end.last_delivery for end in ends)
        if conditions.idle_timeout is not None and silence >= conditions.idle_timeout:
            return
        await asyncio.sleep(0.05)
