"""Execs of our own beside the user's command: to ask a container something, or to run one of our scripts in it."""

import contextlib
import threading
from collections.abc import Sequence

from kubectl_secure.api.client import Client
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream import QUIET_SECONDS, STDOUT, Stream, StreamEnded, StreamRequest
from kubectl_secure.api.streams import open_stream
from kubectl_secure.errors import Failure
from kubectl_secure.session.exec_target import Place

START_SECONDS = 10.0
_OUTPUT_BYTES = 2**16


class SideExec:
    """It runs in the background, and never raises. With `hold_stdin`, its stdin stays open until `close`."""

    def __init__(self, client: Client, place: Place, command: Sequence[str], *, hold_stdin: bool = False) -> None:
        self.output = b""
        self.exit_code: int | None = None  # Stays None if it could not be run, or its stream was cut.
        self._stream: Stream | None = None
        self._printed_or_ended = threading.Event()
        request = StreamRequest(*place.names, tuple(command), stdin=hold_stdin)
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


def output_of(client: Client, place: Place, script: str) -> str:
    """What a line of sh printed, or nothing if it did not run to an end in time."""
    running = SideExec(client, place, ("sh", "-c", script))
    if running.done_within(START_SECONDS) and running.exit_code is not None:
        return running.output.decode(errors="replace")
    return ""
