"""The command line that runs the user's command under wrapper.sh, and the reading of the marks that it prints."""

import contextlib
import os
import time
from collections.abc import Sequence
from functools import partial

from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream_interface import QUIET_SECONDS, STDERR, STDOUT, Stream, StreamEnded
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.podspec.draft import HOME, Draft
from kubectl_secure.podspec.scripts import script_command
from kubectl_secure.session.context import UserCommand
from kubectl_secure.session.relay import connected_input
from kubectl_secure.session.side_streams import ClientWatch
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.signals import Interrupts

READY_SECONDS = 60.0
_STALLED_SECONDS = 1.0
DIGITS = 8
# Output that ends in the first bytes of the mark is held back until more arrives. 0xFE is in no UTF-8 text, so this
# is rare. If nothing follows, a short start is released, or a binary dialogue such as rsync's would wait for ever.
_FIRST_BYTE = b"\xfe"
_SHORT_START_BYTES = 4
# How long the wrapper waits, after the command's end, for a client that is still reading or has gone in silence.
_LINGER_SECONDS = 24 * 3600
_LINGER_SECONDS_IF_CONTAINER_STAYS = 3600


class Wrapper:
    def __init__(
        self, command: Sequence[str], *, stdin: bool, size: os.terminal_size | None, container_stays: bool = False
    ) -> None:
        """With no command, it runs the best shell. `size` asks for a terminal."""
        self.nonce = os.urandom(12).hex()
        self.container_stays = container_stays
        self.command = tuple(command)
        self.mark = _FIRST_BYTE + self.nonce.encode()
        self.size = size
        self.tty = size is not None
        self.stdin = stdin
        self.needs_eof = stdin and not self.tty
        # HOME for a user that has no passwd entry, if the container does not set one.
        self.default_home = ""

    @classmethod
    def for_command(cls, command: UserCommand, *, container_stays: bool) -> "Wrapper":
        stdin, size = stdio.work_out_input(command.stdin, command.tty)
        return cls(command.words, stdin=stdin, size=size, container_stays=container_stays)

    def give_home_for(self, draft: Draft) -> None:
        """With --like, the pod itself gives no HOME to a user that is not the workload's."""
        user = draft.main["securityContext"].get("runAsUser")
        if draft.keeps_environment and user and user != draft.copied_user:
            self.default_home = HOME

    def argv(self, *, watches_stdin: bool = True, linger: int | None = None) -> tuple[str, ...]:
        """With `watches_stdin`, the end of a stdin that carries no input means that the client has gone."""
        stdin = "none" if watches_stdin and not self.stdin else "pipe"
        if self.size:
            stdin = f"{self.size.columns}x{self.size.lines}"
        if linger is None:
            linger = _LINGER_SECONDS_IF_CONTAINER_STAYS if self.container_stays else _LINGER_SECONDS
        arguments = (self.nonce, stdin, linger, self.default_home, *self.command)
        return tuple(script_command("wrapper", *arguments, nonce=self.nonce))


class MarkReader:
    """Splits one stream at the first mark. `number` follows the mark, and `take_rest` gives what came after."""

    def __init__(self, mark: bytes) -> None:
        self._mark = mark
        self._held = b""
        self._released = b""
        self.number: int | None = None
        self._rest = b""

    def feed(self, data: bytes) -> bytes:
        """The bytes that are now known to come before the mark."""
        if self.number is not None:
            self._rest += data
            return b""
        data = self._held + data
        if self._released and (self._released + data[: len(self._mark)]).startswith(self._mark):
            raise Unavailable("the stream stalled just as the command ended, and stray bytes follow its output")
        start = data.find(self._mark)
        end = start + len(self._mark) + DIGITS
        if start >= 0 and end <= len(data):
            digits = data[end - DIGITS : end]
            if not digits.isdigit():
                raise Unavailable("a background process wrote over the command's exit code")
            self.number = int(digits)
            self._rest = data[end:]
            self._held = b""
            return data[:start]
        if start < 0:
            start = data.rfind(_FIRST_BYTE, -len(self._mark))
            if start < 0 or not self._mark.startswith(data[start:]):
                start = len(data)
        if self._released:
            continued = self._released + data
            self._released = continued if self._mark.startswith(continued) else b""
        self._held = data[start:]
        return data[:start]

    def take_rest(self) -> bytes:
        rest, self._rest = self._rest, b""
        return rest

    def release_held(self) -> bytes:
        """Call when the stream has been quiet for a while."""
        if not 0 < len(self._held) <= _SHORT_START_BYTES:
            return b""
        self._released, self._held = self._held, b""
        return self._released


class WrappedProcess:
    """A command under the wrapper. Making one waits until it is ready, and raises StreamEnded if it never ran."""

    def __init__(self, stream: Stream, wrapper: Wrapper) -> None:
        self.stream = stream
        self.wrapper = wrapper
        channels = (STDOUT,) if wrapper.tty else (STDOUT, STDERR)
        ready = {channel: MarkReader(wrapper.mark) for channel in channels}
        self._read_ready_marks(ready)
        self.pid = ready[STDOUT].number
        self._early_output = {channel: reader.take_rest() for channel, reader in ready.items()}
        self._readers = {channel: MarkReader(wrapper.mark) for channel in channels}

    def _read_ready_marks(self, ready: dict[int, MarkReader]) -> None:
        deadline = time.monotonic() + READY_SECONDS
        # What comes before the mark is from the shell or the runtime, and never from the command.
        before_mark = b""
        try:
            while any(reader.number is None for reader in ready.values()):
                if time.monotonic() > deadline:
                    raise StreamEnded(None, f"no sign of the command after {READY_SECONDS:g} s", cut=True)
                channel, data = self.stream.read(QUIET_SECONDS) or (STDOUT, b"")
                before_mark += ready[channel].feed(data) if channel in ready else data
        except StreamEnded as ending:
            self.stream.close()
            printed = os.fsdecode(before_mark).strip()
            reason = ending.message or printed
            # Some runtimes print why a program cannot be run, and report only an exit code.
            if printed and ending.exit_code:
                reason = printed
            was_ready = any(reader.number is not None for reader in ready.values())
            raise StreamEnded(ending.exit_code, reason, cut=ending.cut or was_ready, relayed=ending.relayed) from None

    def relay(self, interrupts: Interrupts, client_watch: ClientWatch | None) -> int:
        """Returns the exit code once every stream has delivered its mark. Raises StreamEnded if one ends first."""
        with connected_input(
            self.stream, interrupts, stdin=self.wrapper.stdin, tty=self.wrapper.tty, client_watch=client_watch
        ):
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
            return [(channel, reader.release_held()) for channel, reader in self._readers.items()]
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
