"""Carry bytes between our own streams and a remote process."""

import contextlib
import os
import queue
import signal
import threading
import time
from collections.abc import Iterator
from functools import partial

from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream import QUIET_SECONDS, STDERR, STDOUT, Stream, StreamEnded
from kubectl_secure.errors import Failure, InputError, Unavailable
from kubectl_secure.session.client_watch import ClientWatch
from kubectl_secure.session.wrapper import MarkReader, Wrapper
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.signals import Interrupts

READY_SECONDS = 60.0
_SIGNAL_SECONDS = 0.005
_STALLED_SECONDS = 1.0


class StdinFeeder(threading.Thread):
    def __init__(self, stream: Stream, interrupts: Interrupts, *, tty: bool, watch: ClientWatch | None = None) -> None:
        super().__init__(daemon=True)
        self._stream, self._interrupts, self._tty, self._watch = stream, interrupts, tty, watch
        self.stopped = False

    def _read(self) -> bytes:
        # Keys typed after the command's end are meant for whoever reads the terminal next.
        stdio.wait_for_keys()
        return b"" if self.stopped else stdio.read_stdin()

    def run(self) -> None:
        try:
            data = self._read()
            if data and self._watch and not self._tty:
                self._watch.input_began()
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
        if self.stopped or self._interrupts.has_come:
            return
        self._stream.close_stdin()
        if self._watch:
            self._watch.input_sent(self._stream.wait_until_received)


@contextlib.contextmanager
def connected_input(
    stream: Stream, interrupts: Interrupts, *, stdin: bool, tty: bool, watch: ClientWatch | None = None
) -> Iterator[None]:
    """Send our stdin, and with a terminal its keys and its size, for as long as the block runs."""
    console.progress("")
    with contextlib.ExitStack() as stack:
        if tty:
            stack.enter_context(stdio.raw_terminal())
            _forward_resizes(stream)
        if stdin:
            feeder = StdinFeeder(stream, interrupts, tty=tty, watch=watch)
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
            if piece := stream.read(QUIET_SECONDS):
                stdio.write_all(*piece)
    except StreamEnded as ending:
        return ending


class WrappedProcess:
    """A command under the wrapper. Making one waits until it is ready, and raises StreamEnded if it never ran."""

    def __init__(self, stream: Stream, wrapper: Wrapper) -> None:
        self.stream, self.wrapper = stream, wrapper
        channels = (STDOUT,) if wrapper.tty else (STDOUT, STDERR)
        ready = {channel: MarkReader(wrapper.mark) for channel in channels}
        deadline = time.monotonic() + READY_SECONDS
        before_mark = b""  # From the shell or the runtime, and never from the command.
        try:
            while any(reader.number is None for reader in ready.values()):
                if time.monotonic() > deadline:
                    raise StreamEnded(None, f"no sign of the command after {READY_SECONDS:g} s", cut=True)
                channel, data = stream.read(QUIET_SECONDS) or (STDOUT, b"")
                before_mark += ready[channel].feed(data) if channel in ready else data
        except StreamEnded as ending:
            stream.close()
            words = os.fsdecode(before_mark).strip()
            # Some runtimes print why a program cannot be run, and report only an exit code.
            why = words if words and ending.exit_code else ending.message or words
            was_ready = any(reader.number is not None for reader in ready.values())
            raise StreamEnded(ending.exit_code, why, cut=ending.cut or was_ready, relayed=ending.relayed) from None
        self.pid = ready[STDOUT].number
        self._early_output = {channel: reader.take_rest() for channel, reader in ready.items()}
        self._readers = {channel: MarkReader(wrapper.mark) for channel in channels}

    def relay(self, interrupts: Interrupts, watch: ClientWatch | None) -> int:
        """Returns the exit code once every stream has delivered its mark. Raises StreamEnded if one ends first."""
        with connected_input(self.stream, interrupts, stdin=self.wrapper.stdin, tty=self.wrapper.tty, watch=watch):
            while any(reader.number is None for reader in self._readers.values()):
                for channel, data in self._next_output():
                    stdio.write_all(channel, data)
        return self._readers[STDOUT].number or 0

    def copy_remaining_output(self) -> None:
        """Until the stream ends. Once our own output fails or stalls it is discarded, so that no trap blocks on it."""
        shown = True
        with contextlib.suppress(StreamEnded, Failure):
            while True:
                for channel, data in self._next_output():
                    if shown and data:
                        writing = Background(partial(_try_to_write, channel, data))
                        shown = writing.done_within(_STALLED_SECONDS) and writing.result()

    def _next_output(self) -> list[tuple[int, bytes]]:
        piece = self._early_output.popitem() if self._early_output else self.stream.read(QUIET_SECONDS)
        if not piece:
            return [(channel, reader.let_go()) for channel, reader in self._readers.items()]
        channel, data = piece
        if channel not in self._readers:
            return []
        output = self._readers[channel].feed(data)
        self._readers[channel].take_rest()  # From a background process, after the command's end.
        return [(channel, output)]


def _try_to_write(channel: int, data: bytes) -> bool:
    try:
        stdio.write_all(channel, data)
    except Failure:
        return False
    return True


def cut_short(ending: StreamEnded) -> Unavailable:
    why = f"its process ended with code {ending.exit_code}" if ending.exit_code else ending.message or "no reason given"
    return Unavailable(f"the stream was cut before the command's end ({why}); the output may be incomplete")
