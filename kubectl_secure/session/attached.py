"""An attached `run`. The pod holds the user's own command, so output comes from the log, or on a terminal attach."""

import contextlib
import time

from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.api.stream import QUIET_SECONDS, Stream, StreamEnded, StreamRequest
from kubectl_secure.api.streams import open_stream
from kubectl_secure.api.watchdog import lost_a_connection_just_now
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.session import diagnosis
from kubectl_secure.session.entry import why_cut
from kubectl_secure.session.launcher import Launcher
from kubectl_secure.session.logs import LogCopier, not_yet_seen
from kubectl_secure.session.relay import StdinFeeder, connected_input, copy_output
from kubectl_secure.session.startup import Startup
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.console import console

_END_SECONDS = 10.0
_ATTACH_SECONDS = 0.2


class AttachedRun:
    def __init__(self, launcher: Launcher, startup: Startup, streams: contextlib.ExitStack) -> None:
        self._client, self._interrupts = launcher.client, launcher.interrupts
        self._startup, self._monitor, self._container = startup, startup.monitor, startup.container
        self._streams = streams
        self._log = LogCopier(self._client, self._monitor, self._container)
        self._stdin_failure: Failure | None = None

    def run(self, *, stdin: bool, tty: bool) -> int:
        if stdin and not tty:
            self._startup.wait(self._startup.has_started)
            Background(self._feed_stdin)
        self._startup.wait(self._startup.has_run)
        self._monitor.stop(pod=False)
        console.progress("")
        pod = self._monitor.pod if tty and self._on_terminal() else self._log.copy_to_the_end()
        end = diagnosis.last_end(pod, self._container)
        assert end is not None
        if failure := self._stdin_failure or diagnosis.stopped_from_outside(pod, self._container):
            raise failure
        return int(end["exitCode"])

    def _ends_soon(self) -> bool:
        return self._monitor.wait(lambda: diagnosis.last_end(self._monitor.pod, self._container), _END_SECONDS)

    def _attach(self, *, tty: bool) -> Stream:
        names = self._monitor.namespace, self._monitor.name, self._container
        stream = open_stream(self._client, StreamRequest(*names, output=tty, tty=tty, needs_eof=not tty))
        self._streams.callback(stream.close)
        return stream

    def _feed_stdin(self) -> None:
        """A cut looks like EOF to the command, which may then succeed on half of its input. That must not be exit 0."""
        try:
            stream = self._attach(tty=False)
            StdinFeeder(stream, self._interrupts, tty=False).start()
            while True:
                stream.read(QUIET_SECONDS)
        except StreamEnded as ending:
            if ending.cut or (ending.relayed and lost_a_connection_just_now(self._client.transport)):
                self._stdin_failure = Unavailable(
                    "the stream of stdin was cut, so the command may have read only a part"
                )
            if ending.exit_code is not None:
                return
            why = ending.message
        except Failure as error:
            why = error.message
            # The attach may have been made, and then its end has closed the container's stdin.
            if isinstance(error, ReplyLost) or (isinstance(error, ApiError) and error.code in (502, 504)):
                self._stdin_failure = Unavailable(f"cannot send stdin to the container: {why}")
        # A command that ends without reading its input leaves nothing to attach to, and that is no fault.
        if not self._ends_soon():
            self._interrupts.abort(Unavailable(f"cannot send stdin to the container: {why}"))

    def _on_terminal(self) -> bool:
        """False when the container ended before we could attach. Nothing has been printed then."""
        if diagnosis.last_end(self._monitor.pod, self._container):
            return False
        try:
            stream = self._attach(tty=True)
            stream.resize(*stdio.terminal_size())
            live = _gather(stream, _ATTACH_SECONDS)
            log = self._log.snapshot()
            live += _gather(stream, _ATTACH_SECONDS / 4)
        except (StreamEnded, ApiError) as error:
            if self._ends_soon():
                return False
            raise Unavailable(f"cannot attach to the container: {error.message}") from error
        if not live:
            console.note("if you see no prompt, press Enter")  # An unfinished line is in neither source.
        with connected_input(stream, self._interrupts, stdin=True, tty=True):
            stdio.write_all(1, not_yet_seen(log, live) + live)
            ending = copy_output(stream)
            if ending.exit_code is None or not self._ends_soon():
                raise why_cut(ending, self._monitor, self._container)
        return True


def _gather(stream: Stream, seconds: float) -> bytes:
    pieces, deadline = [], time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if piece := stream.read(left):
            pieces.append(piece[1])
    return b"".join(pieces)
