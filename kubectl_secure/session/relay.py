"""Carry bytes between our own streams and a remote process."""

import contextlib
import queue
import signal
import threading
import time
from collections.abc import Iterator

from kubectl_secure.api.stream_interface import QUIET_SECONDS, Stream, StreamEnded
from kubectl_secure.errors import InputError, Unavailable
from kubectl_secure.session.side_streams import ClientWatch
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.signals import Interrupts

_SIGNAL_SECONDS = 0.005


class StdinFeeder(threading.Thread):
    def __init__(
        self, stream: Stream, interrupts: Interrupts, *, tty: bool, client_watch: ClientWatch | None = None
    ) -> None:
        super().__init__(daemon=True)
        self._stream = stream
        self._interrupts = interrupts
        self._tty = tty
        self._client_watch = client_watch
        self.stopped = False

    def _read(self) -> bytes:
        # Keys typed after the command's end are meant for whoever reads the terminal next.
        stdio.wait_for_keys()
        return b"" if self.stopped else stdio.read_stdin()

    def run(self) -> None:
        try:
            data = self._read()
            if data and self._client_watch and not self._tty:
                self._client_watch.input_began()
            while data:
                self._stream.write(data)
                data = self._read()
            if not self._tty:
                self._end_input()
        except InputError as error:
            if not self._tty:  # A terminal that hangs up sends SIGHUP as well.
                self._interrupts.abort(error)
        except StreamEnded:
            pass  # The reader learns why.

    def _end_input(self) -> None:
        # Ctrl-C also ends the program that writes to our stdin. That EOF is not the end of the input.
        time.sleep(_SIGNAL_SECONDS)
        if self.stopped or self._interrupts.was_interrupted:
            return
        self._stream.close_stdin()
        if self._client_watch:
            self._client_watch.input_sent(self._stream.wait_until_received)


@contextlib.contextmanager
def connected_input(
    stream: Stream, interrupts: Interrupts, *, stdin: bool, tty: bool, client_watch: ClientWatch | None = None
) -> Iterator[None]:
    """Send our stdin, and with a terminal its keys and its size, for as long as the block runs."""
    console.progress("")
    with contextlib.ExitStack() as stack:
        if tty:
            stack.enter_context(stdio.raw_terminal())
            _forward_resizes(stream)
        if stdin:
            feeder = StdinFeeder(stream, interrupts, tty=tty, client_watch=client_watch)
            stack.callback(setattr, feeder, "stopped", True)
            feeder.start()
        yield


def _forward_resizes(stream: Stream) -> None:
    # The handler runs in the main thread, which may be holding the stream's lock, so it only wakes another.
    changes: queue.SimpleQueue[None] = queue.SimpleQueue()
    signal.signal(signal.SIGWINCH, lambda *_: changes.put(None))

    def forward() -> None:
        with contextlib.suppress(StreamEnded, OSError):
            while True:
                stream.resize(*stdio.terminal_size())
                changes.get()

    threading.Thread(target=forward, daemon=True).start()


def copy_output(stream: Stream) -> StreamEnded:
    """Pass on all output until the stream ends, with no promise beyond the runtime's."""
    try:
        while True:
            piece = stream.read(QUIET_SECONDS)
            if piece:
                stdio.write_all(*piece)
    except StreamEnded as ending:
        return ending


def stream_was_cut(ending: StreamEnded) -> Unavailable:
    reason = ending.message or "no reason given"
    if ending.exit_code:
        reason = f"its process ended with code {ending.exit_code}"
    return Unavailable(f"the stream was cut before the command's end ({reason}); the output may be incomplete")
