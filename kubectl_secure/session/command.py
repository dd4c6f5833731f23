"""The user's command in a container, from its start until it has ended, has been stopped, or has been left to run."""

import contextlib
import os
import time
from functools import partial
from types import TracebackType

from kubectl_secure.api.client import Client
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.stream import StreamEnded, StreamRequest
from kubectl_secure.api.streams import open_stream
from kubectl_secure.api.watchdog import is_lost
from kubectl_secure.errors import Failure
from kubectl_secure.podspec.scripts import script_command
from kubectl_secure.session.client_watch import ClientWatch
from kubectl_secure.session.exec_target import Place
from kubectl_secure.session.relay import WrappedProcess
from kubectl_secure.session.side_exec import START_SECONDS, SideExec
from kubectl_secure.session.wrapper import Wrapper
from kubectl_secure.terminal.console import STDERR, console
from kubectl_secure.terminal.signals import Interrupts

_LAST_OUTPUT_SECONDS = 0.5
_SILENT_WAIT_SECONDS = 1.0


class RemoteCommand:
    """Leaving the `with` block by an interruption or a failure stops the command, within the grace period.

    After a dropped connection it is stopped only if its container ends with the session. Otherwise it runs on.
    """

    def __init__(self, client: Client, place: Place, wrapper: Wrapper, interrupts: Interrupts, grace: int) -> None:
        self._client, self._place, self._wrapper = client, place, wrapper
        self._interrupts, self._grace = interrupts, grace
        self._starting: Background[WrappedProcess] | None = None
        self._client_watch: ClientWatch | None = None
        self._finished = False
        self._disconnected = False
        self.may_be_running = False
        self.was_stopped = False

    def __enter__(self) -> "RemoteCommand":
        return self

    def start(self) -> None:
        """May be called again after an error which proves that nothing ran."""
        # In the background, so that after an interruption we can still learn which process to stop.
        with self._interrupts.postponed():
            self._starting = Background(self._open)
            self.may_be_running = True
        try:
            process = self._starting.result()
        except (ApiError, StreamEnded) as error:
            if proves_nothing_ran(error):
                self._starting, self.may_be_running = None, False
            raise
        if self._wrapper.needs_eof or (self._wrapper.tty and self._wrapper.container_stays):
            start = partial(SideExec, self._client, self._place, self._watch_script(process), hold_stdin=True)
            self._client_watch = ClientWatch(start, only_for_input=not self._wrapper.container_stays)

    def relay(self) -> int:
        """The command's exit code. Raises StreamEnded if its stream ends first."""
        assert self._starting
        try:
            code = self._starting.result().relay(self._interrupts, self._client_watch)
        except StreamEnded as ending:
            self._disconnected = True
            # A wrapper ends with a code when it is killed, which happens when its container stops.
            self.may_be_running = not ending.exit_code
            raise
        self._interrupts.disarm()
        self._finished, self.may_be_running = True, False
        return code

    def __exit__(self, _kind: object, _error: BaseException | None, _traceback: TracebackType | None) -> None:
        if not self._starting:
            return
        self._interrupts.disarm()
        process = self._started_process()
        if process:
            runs_on = self._disconnected and self._wrapper.container_stays
            if self.may_be_running and not runs_on:
                self.was_stopped = self._stop(process)
                self.may_be_running = not self.was_stopped
            if self._wrapper.container_stays:
                self._release(process)
        if self.may_be_running and self._wrapper.container_stays:
            warn_still_running(self._place)

    def close(self) -> None:
        """Closing the stream closes the command's stdin, so it waits until the command can no longer act on that."""
        if self._starting and self._starting.done_within(0) and (process := self._started_process()):
            process.stream.close()
        if self._client_watch:
            self._client_watch.close()

    def _open(self) -> WrappedProcess:
        wrapper = self._wrapper
        request = StreamRequest(*self._place.names, wrapper.argv(), tty=wrapper.tty, needs_eof=wrapper.needs_eof)
        return WrappedProcess(open_stream(self._client, request), wrapper)

    def _started_process(self) -> WrappedProcess | None:
        assert self._starting
        if not self._starting.done_within(START_SECONDS):
            return None
        try:
            return self._starting.result()
        except (Failure, StreamEnded) as error:
            self.may_be_running = not proves_nothing_ran(error)
            return None

    def _watch_script(self, process: WrappedProcess) -> list[str]:
        container = "stays" if self._wrapper.container_stays else "ends"
        return script_command("watch_client", process.pid, self._wrapper.nonce, self._grace, container)

    def _release(self, process: WrappedProcess) -> None:
        """Let the wrapper go. What the command left in the background stays, as with kubectl."""
        process.stream.close()
        if not self._client_watch or is_lost(self._client.transport):
            return
        # The end of stdin is lost if it is sent before the process exists.
        if self._client_watch.has_started():
            self._client_watch.close()
        elif self._disconnected or self._finished:
            SideExec(self._client, self._place, self._watch_script(process)).has_started()

    def _stop(self, process: WrappedProcess) -> bool:
        """Whether the command was seen to stop. What it prints meanwhile is still shown."""
        if is_lost(self._client.transport):
            return False
        if self._client_watch:
            self._client_watch.stopping()
        output = Background(lambda: None if self._disconnected else process.copy_remaining_output())
        if self._wrapper.container_stays:
            script = script_command("stop_command", process.pid, self._grace, self._wrapper.nonce)
        else:
            script = script_command("stop_container", "TERM" if self._disconnected else "USR2")
        stopping = SideExec(self._client, self._place, script, hold_stdin=True)
        with contextlib.closing(stopping):
            if not stopping.has_started():
                return False
            if not self._wait_for(stopping):
                return self._kill(process)
        output.done_within(_LAST_OUTPUT_SECONDS)
        if self._wrapper.container_stays:
            return stopping.exit_code == 0
        return stopping.exit_code not in (None, 1)  # It is killed when the container ends.

    def _wait_for(self, stopping: SideExec) -> bool:
        """False if the user will not wait, or the script takes too long."""
        began = time.monotonic()
        while not stopping.done_within(0.1):
            waited = time.monotonic() - began
            if self._interrupts.skips_grace or waited > self._grace + START_SECONDS:
                return False
            if waited > _SILENT_WAIT_SECONDS and os.isatty(STDERR):
                console.note(f"waiting up to {self._grace} s for the command to stop; Ctrl-C kills it now")
        if 0 < self._grace <= time.monotonic() - began:
            console.warn(f"the command was killed, since it did not stop within the grace period of {self._grace} s")
        return True

    def _kill(self, process: WrappedProcess) -> bool:
        scope = process.pid if self._wrapper.container_stays else "container"
        killing = SideExec(self._client, self._place, script_command("stop_command", scope, 0, self._wrapper.nonce))
        # Where the container ends with the command, this script may be killed with it.
        accepted = (0,) if self._wrapper.container_stays else (0, 137)
        return killing.done_within(START_SECONDS) and killing.exit_code in accepted


def proves_nothing_ran(error: Failure | StreamEnded) -> bool:
    """The wrapper says that it is ready before it starts the command, so only a lost answer leaves a doubt."""
    if isinstance(error, StreamEnded):
        # kubectl exits with 0 when its connection is cut.
        return not (error.cut or (error.relayed and error.exit_code == 0))
    return isinstance(error, ApiError) and error.code not in (502, 504)


def warn_still_running(place: Place) -> None:
    console.warn(f"the command may still be running in container {place.container} of pod {place.name}")
