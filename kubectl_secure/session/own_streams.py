"""The two streams to a command that is its container's own: an attach, and the log. See own_command.sh."""

import contextlib
import queue
import re
import time
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from kubectl_secure.api.client import Client
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream_interface import STDERR, STDOUT, StreamEnded, StreamRequest
from kubectl_secure.api.streams import open_stream
from kubectl_secure.errors import Failure, Unavailable

_ANSWER_SECONDS = 30.0
_ASK_AGAIN_SECONDS = 0.2
_RECORD = re.compile(rb"(?P<stream>out|err) (?P<offset>[0-9]+)(?P<ending>[|+]) (?P<text>.*)")
_CHANNELS = {b"out": STDOUT, b"err": STDERR}
_QUEUED_PIECES = 16


class AttachStream:
    """Making one waits until the container has answered. The command does not run before `start_command`."""

    def __init__(self, client: Client, request: StreamRequest) -> None:
        self._stream = open_stream(client, request)
        self._tty = request.tty
        try:
            self._wait_for_answer()
        except BaseException:
            self._stream.close()
            raise

    def _wait_for_answer(self) -> None:
        """The runtime connects stdin and the output apart, and what is printed before that is only in the log."""
        silent = {STDOUT} if self._tty else {STDOUT, STDERR}
        deadline = time.monotonic() + _ANSWER_SECONDS
        while silent:
            if time.monotonic() > deadline:
                raise Unavailable(f"the container did not answer the attach in {_ANSWER_SECONDS:g} s")
            with contextlib.suppress(StreamEnded):  # The read below gets the server's reason.
                self._stream.write(b"\n")
            while silent and (piece := self._stream.read(_ASK_AGAIN_SECONDS)):
                silent.discard(piece[0])

    def start_command(self) -> None:
        self._stream.write(b"start\n")

    def read(self, timeout: float) -> tuple[int, bytes] | None:
        return self._stream.read(timeout)

    def write(self, data: bytes) -> None:
        self._stream.write(data if self._tty else b"%d\n%b" % (len(data), data))

    def close_stdin(self) -> None:
        """The attach's own stdin stays open, since its end tells the container that we have gone."""
        self._stream.write(b"end\n")

    def wait_until_received(self) -> None:
        self._stream.wait_until_received()

    def resize(self, columns: int, rows: int) -> None:
        self._stream.resize(columns, rows)

    def close(self) -> None:
        self._stream.close()


def decode_log(chunks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    """The channels and bytes that log_records.sh was given. Raises StreamEnded at the log's end."""
    received = {STDOUT: 0, STDERR: 0}
    unfinished = last_other_line = b""
    for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            record = _RECORD.fullmatch(line.removesuffix(b"\r"))
            if not record:
                last_other_line = line
                continue
            channel = _CHANNELS[record["stream"]]
            if int(record["offset"]) != received[channel]:
                raise Unavailable("a part of the output is missing from the pod's log, which the node may have rotated")
            data = unquote_to_bytes(record["text"]) + (b"\n" if record["ending"] == b"|" else b"")
            received[channel] += len(data)
            yield channel, data
    raise StreamEnded(None, last_other_line.decode(errors="replace") or "its log has ended")


class LogStream:
    """It carries no input."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._pieces: queue.Queue[tuple[int, bytes] | StreamEnded | Failure] = queue.Queue(_QUEUED_PIECES)
        self._ending: StreamEnded | Failure | None = None
        Background(lambda: self._decode(chunks))

    def _decode(self, chunks: Iterator[bytes]) -> None:
        try:
            for piece in decode_log(chunks):
                self._pieces.put(piece)
        except (StreamEnded, Failure) as ending:
            self._pieces.put(ending)

    def read(self, timeout: float) -> tuple[int, bytes] | None:
        if not self._ending:
            try:
                piece = self._pieces.get(timeout=timeout)
            except queue.Empty:
                return None
            if isinstance(piece, tuple):
                return piece
            self._ending = piece
        raise self._ending

    def write(self, data: bytes) -> None:
        raise AssertionError("input was sent to a log")

    def close_stdin(self) -> None:
        """The command has no stdin."""

    def wait_until_received(self) -> None:
        """Nothing is ever sent."""

    def resize(self, columns: int, rows: int) -> None:
        """The command has no terminal."""

    def close(self) -> None:
        """The fetching ends with the container, or with this process."""
