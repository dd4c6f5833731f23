"""The user's command in a container, from its start until it has ended, has been stopped, or has been left to run."""

import contextlib
import os
import time
from collections.abc import Callable
from functools import partial
from types import TracebackType

from kubectl_secure.api.parallel import Background
from kubectl_secure.api.retry import attempts
from kubectl_secure.api.status import ApiError
from kubectl_secure.api.stream_interface import StreamEnded, StreamRequest
from kubectl_secure.api.streams import is_container_missing, open_stream
from kubectl_secure.api.watchdog import is_lost
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.objects.fields import Object
from kubectl_secure.podspec.scripts import script_command
from kubectl_secure.session import diagnosis
from kubectl_secure.session.context import Session
from kubectl_secure.session.relay import stream_was_cut
from kubectl_secure.session.side_streams import START_SECONDS, ClientWatch, SideExec
from kubectl_secure.session.stream_refusals import refusal_in
from kubectl_secure.session.target import ContainerRef
from kubectl_secure.session.watch import ContainerStartup, PodWatch
from kubectl_secure.session.wrapper import WrappedProcess, Wrapper
from kubectl_secure.terminal.console import STDERR, console

_LAST_OUTPUT_SECONDS = 0.5
_SILENT_WAIT_SECONDS = 1.0
# Seconds from the create. Each try is an audit event, so only a caller who may not watch events tries unprompted.
_UNPROMPTED_TRIES = (0.3, 0.45, 0.7)
_STATUS_LAG_SECONDS = 5.0
_STATUS_PAUSES = (0.3,) * 9


class RemoteCommand:
    """Leaving the `with` block by an interruption or a failure stops the command, within the grace period.

    After a dropped connection it is stopped only if its container ends with the session. Otherwise it runs on.
    """

    def __init__(self, session: Session, target: ContainerRef, wrapper: Wrapper) -> None:
        self._client = session.client
        self._interrupts = session.interrupts
        self._grace = session.options.grace_seconds
        self._target = target
        self._wrapper = wrapper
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
            start = partial(SideExec, self._client, self._target, self._watch_script(process), hold_stdin=True)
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
            warn_still_running(self._target)

    def close(self) -> None:
        """Closing the stream closes the command's stdin, so it waits until the command can no longer act on that."""
        has_answer = self._starting and self._starting.done_within(0)
        process = self._started_process() if has_answer else None
        if process:
            process.stream.close()
        if self._client_watch:
            self._client_watch.close()

    def _open(self) -> WrappedProcess:
        wrapper = self._wrapper
        request = StreamRequest(*self._target.names, wrapper.argv(), tty=wrapper.tty, needs_eof=wrapper.needs_eof)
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
            SideExec(self._client, self._target, self._watch_script(process)).has_started()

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
        stopping = SideExec(self._client, self._target, script, hold_stdin=True)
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
        killing = SideExec(self._client, self._target, script_command("stop_command", scope, 0, self._wrapper.nonce))
        # Where the container ends with the command, this script may be killed with it.
        accepted = (0,) if self._wrapper.container_stays else (0, 137)
        return killing.done_within(START_SECONDS) and killing.exit_code in accepted


def proves_nothing_ran(error: Failure | StreamEnded) -> bool:
    """The wrapper says that it is ready before it starts the command, so only a lost answer leaves a doubt."""
    if isinstance(error, StreamEnded):
        # kubectl exits with 0 when its connection is cut.
        return not (error.cut or (error.relayed and error.exit_code == 0))
    return isinstance(error, ApiError) and error.code not in (502, 504)


def warn_still_running(target: ContainerRef) -> None:
    console.warn(f"the command may still be running in container {target.container} of pod {target.name}")


class NotEntered(Unavailable):
    """An exec failed, and its error does not give the cause."""


def enter_when_started(enter: Callable[[], None], startup: ContainerStartup, verb: str = "exec") -> None:
    """Tries again only on an answer that proves nothing was run."""
    watch = startup.watch
    unprompted = list(_UNPROMPTED_TRIES)
    pause = 0.05

    def is_worth_a_try() -> bool:
        if startup.has_started():
            return True
        return not watch.may_read_events and bool(unprompted or not watch.may_read_pod)

    while True:
        startup.wait(is_worth_a_try)
        if not startup.has_started():
            next_try = unprompted.pop(0) if unprompted else startup.elapsed + 1
            startup.wait(startup.has_started, until=next_try)
        try:
            enter()
            return
        except (ApiError, StreamEnded) as error:
            refusal = refusal_in(error, verb) if proves_nothing_ran(error) else None
            if refusal:
                raise refusal from error
            if not is_container_missing(error.message) or diagnosis.last_end(watch.pod, startup.container):
                raise _why_not_entered(error, startup) from error
        if startup.has_started():
            startup.wait(lambda: False, until=startup.elapsed + pause)
            pause = min(pause * 2, 5.0)


def _why_not_entered(error: ApiError | StreamEnded, startup: ContainerStartup) -> Failure:
    """An exec in a container that has just failed or ended says little. The status says why, a moment later."""
    watch, container = startup.watch, startup.container
    failure = explain_failed_exec(error, watch.pod, container)
    if not isinstance(failure, NotEntered):
        return failure
    watch.wait(lambda: startup.has_ended() or watch.gone or not watch.may_read_pod, _STATUS_LAG_SECONDS)
    fault = diagnosis.fatal_fault(watch.pod, [], container)
    if fault:
        return fault
    end = diagnosis.last_end(watch.pod, container)
    if end:
        return diagnosis.ShellExited(f"sh ended at once, with code {end['exitCode']}")
    return failure


def explain_failed_exec(error: ApiError | StreamEnded, pod: Object, container: str) -> Failure:
    if isinstance(error, ApiError) and error.code in (401, 403):
        return error
    if isinstance(error, StreamEnded) and error.cut:
        return stream_was_cut(error)
    if any(sign in error.message for sign in ("(Forbidden)", "denied the request", "denied request")):
        return Refused(error.message)
    fault = diagnosis.cannot_execute(error.message) or diagnosis.stopped_from_outside(pod, container)
    return fault or NotEntered(f"cannot enter the container: {error.message}")


def explain_ended_stream(ending: StreamEnded, watch: PodWatch, container: str) -> Failure:
    """The pod's status may know more than the stream does, and takes a moment to say so."""
    if not ending.cut:
        with contextlib.suppress(Failure):
            for _ in attempts(*_STATUS_PAUSES):
                watch.refresh()
                if watch.gone:
                    return Unavailable("the pod was deleted by someone else")
                if not watch.may_read_pod or diagnosis.last_end(watch.pod, container):
                    break
    return diagnosis.stopped_from_outside(watch.pod, container) or stream_was_cut(ending)
