"""The streams that we open beside the user's command: execs that run our scripts, and the keepalive."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from kubectl_secure.api.client import Client
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.retry import attempts
from kubectl_secure.api.stream_interface import QUIET_SECONDS, STDOUT, Stream, StreamEnded, StreamRequest
from kubectl_secure.api.streams import open_stream
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.podspec.scripts import FIRST_LEASE_SECONDS, HEARTBEAT_SECONDS
from kubectl_secure.session.target import ContainerRef
from kubectl_secure.terminal.console import console

START_SECONDS = 10.0
_OUTPUT_BYTES = 2**16
_SHORT_INPUT_SECONDS = 0.05


class SideExec:
    """It runs in the background, and never raises. With `hold_stdin`, its stdin stays open until `close`."""

    def __init__(
        self, client: Client, target: ContainerRef, command: Sequence[str], *, hold_stdin: bool = False
    ) -> None:
        self.output = b""
        self.exit_code: int | None = None  # Stays None if it could not be run, or its stream was cut.
        self._stream: Stream | None = None
        self._printed_or_ended = threading.Event()
        request = StreamRequest(*target.names, tuple(command), stdin=hold_stdin)
        self._running = Background(lambda: self._run(client, request))

    def has_started(self) -> bool:
        """Waits for its first output. Our scripts print a line as soon as they run."""
        self._printed_or_ended.wait(START_SECONDS)
        return bool(self.output)

    def done_within(self, seconds: float) -> bool:
        return self._running.done_within(seconds)

    def send_line(self, line: str) -> None:
        """It waits for the start, since stdin that is sent before the process exists is lost."""
        self._printed_or_ended.wait()
        if self._stream:
            with contextlib.suppress(StreamEnded):
                self._stream.write(f"{line}\n".encode())

    def close(self) -> None:
        if self._stream:
            self._stream.close()

    def _run(self, client: Client, request: StreamRequest) -> None:
        try:
            self._stream = open_stream(client, request)
            with contextlib.closing(self._stream):
                while len(self.output) < _OUTPUT_BYTES:
                    piece = self._stream.read(QUIET_SECONDS)
                    if piece and piece[0] == STDOUT:
                        self.output += piece[1]
                        self._printed_or_ended.set()
        except StreamEnded as ending:
            self.exit_code = ending.exit_code
        except Failure:
            pass
        finally:
            self._printed_or_ended.set()


def output_of(client: Client, target: ContainerRef, script: str) -> str:
    """What a line of sh printed, or nothing if it did not run to an end in time."""
    running = SideExec(client, target, ("sh", "-c", script))
    if running.done_within(START_SECONDS) and running.exit_code is not None:
        return running.output.decode(errors="replace")
    return ""


class ClientWatch:
    """Our end of watch_client.sh, a second exec that tells a disconnect from the end of the command's stdin.

    With `only_for_input`, an input that is sent at once, such as a small file, costs no second exec.
    """

    def __init__(self, start: Callable[[], SideExec], *, only_for_input: bool) -> None:
        self._all_sent = threading.Event()
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._starting = Background(lambda: self._start(start, only_for_input))
        Background(self._send_lines)

    def input_began(self) -> None:
        self._lines.put("data")

    def input_sent(self, wait_until_received: Callable[[], None]) -> None:
        self._all_sent.set()
        wait_until_received()
        self._lines.put("end")

    def stopping(self) -> None:
        self._lines.put("stop")

    def has_started(self) -> bool:
        script = self._starting.result()
        return script is not None and script.has_started()

    def close(self) -> None:
        if self._starting.done_within(0) and (script := self._starting.result()):
            script.close()

    def _start(self, start: Callable[[], SideExec], only_for_input: bool) -> SideExec | None:
        if only_for_input and self._all_sent.wait(_SHORT_INPUT_SECONDS):
            return None
        return start()

    def _send_lines(self) -> None:
        """In the background, so that the input does not wait for the second exec to start."""
        script = self._starting.result()
        while script:
            script.send_line(self._lines.get())


class Keepalive:
    """Holds a container's stdin through an attach, so that the container ends when we do, however we end."""

    def __init__(self, client: Client, target: ContainerRef) -> None:
        self._client = client
        self._request = StreamRequest(*target.names, output=False)
        self._stream: Stream | None = None
        self.refusal = ""

    def hold(self) -> None:
        """Without it the command can still run, for as long as the first lease lasts."""
        if self._stream or self.refusal:
            return
        for _ in attempts(0.1, 0.5):
            try:
                self._stream = open_stream(self._client, self._request)
            except Failure as error:
                self.refusal = error.message
                if error.exit_code != Unavailable.exit_code:
                    break
            else:
                self.refusal = ""
                Background(partial(self._send_heartbeats, self._stream))
                return
        console.warn(f"cannot attach, so the container will stop after {FIRST_LEASE_SECONDS} s: {self.refusal}")

    def release(self) -> None:
        if self._stream:
            self._stream.close()

    def _send_heartbeats(self, stream: Stream) -> None:
        try:
            while True:
                with contextlib.suppress(StreamEnded):  # The read below gets the server's reason.
                    stream.write(b"\n")
                due = time.monotonic() + HEARTBEAT_SECONDS
                while (left := due - time.monotonic()) > 0:
                    stream.read(left)
        except StreamEnded as ending:
            self.refusal = "" if ending.cut else ending.message
