"""A stream over Kubernetes' channel websocket protocol, with pings."""

import collections
import contextlib
import json
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable

from websockets.exceptions import InvalidState
from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, Side, State

from kubectl_secure.api.stream_interface import STDERR, STDIN, STDOUT, StreamEnded

# The channels besides stdin, stdout and stderr.
STATUS, RESIZE, CLOSE = 3, 4, 255
# client-go's figures.
PING_SECONDS = 5.0
SILENCE_SECONDS = 61.0
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class WebSocketStream:
    """OpenSSL must never be entered by two threads at once, so the socket is non-blocking and used under a lock.

    Waiting happens outside the lock. A full send buffer therefore never stops reading, nor a slow reader the pings.
    """

    def __init__(self, sock: socket.socket, heard: Callable[[], None]) -> None:
        self._heard = heard
        sock.setblocking(False)
        self._socket = sock
        self._protocol = Protocol(Side.CLIENT, state=State.OPEN, max_size=None)
        self._state_lock = threading.Lock()
        self._sending = threading.Lock()  # Keeps one frame's bytes together.
        self._closed = threading.Event()
        self._frames: collections.deque[Frame] = collections.deque()
        self._channel: int | None = None  # Of the message being read, which may span several frames.
        self._status = b""
        self._silent_seconds = 0.0
        self._writes = 0
        self._writes_acknowledged = 0
        threading.Thread(target=self._ping_until_closed, daemon=True).start()

    def read(self, timeout: float) -> tuple[int, bytes] | None:
        while True:
            while self._frames:
                output = self._unpack(self._frames.popleft())
                if output:
                    return output
            if not self._receive():
                started = time.monotonic()
                if not self._wait(timeout, sending=False):
                    self._count_silence(time.monotonic() - started)
                    return None

    def write(self, data: bytes) -> None:
        self._send(lambda: self._queue_stdin(data))

    def close_stdin(self) -> None:
        self._send(lambda: self._protocol.send_binary(bytes([CLOSE, STDIN])))

    def wait_until_received(self) -> None:
        self._send_ping()
        while self._writes_acknowledged != self._writes:
            if self._closed.wait(0.005):
                raise StreamEnded(None, "the connection was closed", cut=True)

    def resize(self, columns: int, rows: int) -> None:
        size = json.dumps({"Width": columns, "Height": rows}).encode()
        self._send(lambda: self._protocol.send_binary(bytes([RESIZE]) + size))

    def close(self) -> None:
        with self._state_lock:
            if not self._closed.is_set():
                self._closed.set()
                # This wakes the threads that wait on the socket. It is closed when its last reference goes.
                with contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)

    def _queue_stdin(self, data: bytes) -> None:
        self._writes += 1
        self._protocol.send_binary(bytes([STDIN]) + data)

    def _ping_until_closed(self) -> None:
        with contextlib.suppress(StreamEnded):
            while not self._closed.wait(PING_SECONDS):
                self._send_ping()

    def _send_ping(self) -> None:
        # The pong echoes the count, which tells us that the server has read all the stdin sent before it.
        self._send(lambda: self._protocol.send_ping(self._writes.to_bytes(8, "big")))

    def _count_silence(self, seconds: float) -> None:
        # Pings queue behind stdin that the command has not read yet, so until then no pong is expected.
        if self._writes == self._writes_acknowledged:
            self._silent_seconds += seconds
        if self._silent_seconds > SILENCE_SECONDS:
            raise StreamEnded(None, f"no answer to pings for {SILENCE_SECONDS:g} s", cut=True)

    def _unpack(self, frame: Frame) -> tuple[int, bytes] | None:
        """The channel and data of a frame that holds output. Other frames only update our state."""
        data = bytes(frame.data)
        if frame.opcode is Opcode.CLOSE:
            raise self._ending("the server closed it")
        if frame.opcode is Opcode.PONG:
            self._writes_acknowledged = int.from_bytes(data, "big")
        if frame.opcode not in (Opcode.BINARY, Opcode.CONT):
            return None
        if frame.opcode is Opcode.BINARY:
            self._channel = None
        if self._channel is None and data:
            self._channel = data[0]
            data = data[1:]
        if self._channel == STATUS:
            self._status += data
        if self._channel in (STDOUT, STDERR) and data:
            return self._channel, data
        return None

    def _receive(self) -> bool:
        """Queue the frames that have arrived. False if there was nothing to read."""
        with self._state_lock:
            try:
                data = b"" if self._closed.is_set() else self._socket.recv(2**16)
            except _WOULD_BLOCK:
                return False
            except OSError as error:
                raise self._ending(error.strerror or str(error)) from error
            if not data or self._protocol.parser_exc:
                raise self._ending("the connection was closed")
            self._silent_seconds = 0.0
            self._heard()
            self._protocol.receive_data(data)
            self._frames.extend(event for event in self._protocol.events_received() if isinstance(event, Frame))
            return True

    def _send(self, queue_frame: Callable[[], None]) -> None:
        with self._sending:
            try:
                with self._state_lock:
                    queue_frame()
                    pending = memoryview(b"".join(self._protocol.data_to_send()))
                while pending:
                    try:
                        with self._state_lock:
                            if self._closed.is_set():
                                raise BrokenPipeError
                            sent = self._socket.send(pending)
                        pending = pending[sent:]
                    except _WOULD_BLOCK:
                        self._wait(1.0, sending=True)
            except (OSError, InvalidState) as error:
                raise StreamEnded(None, "the connection was closed", cut=True) from error

    def _wait(self, timeout: float, *, sending: bool) -> bool:
        if sending:
            return any(select.select([], [self._socket], [], timeout))
        return any(select.select([self._socket], [], [], timeout))

    def _ending(self, reason: str) -> StreamEnded:
        """How the command ended, by the server's Status. If none came, this is a disconnect for `reason`."""
        try:
            status = json.loads(self._status)
        except ValueError:
            return StreamEnded(None, reason, cut=True)
        if status.get("status") == "Success":
            return StreamEnded(0)
        causes = (status.get("details") or {}).get("causes") or []
        codes = [int(cause["message"]) for cause in causes if cause.get("reason") == "ExitCode"]
        return StreamEnded(codes[0] if codes else None, status.get("message", ""))
