"""Run a shell's command where exec is refused: as the container's own, through an attach or else the pod's log.

The command runs under the same wrapper as in an exec, so its bytes, its two streams and its exit code are as exact.
"""

import contextlib

from kubectl_secure.api.parallel import Background
from kubectl_secure.api.stream_interface import Stream, StreamEnded, StreamRequest
from kubectl_secure.errors import Failure, Refused, Unavailable
from kubectl_secure.podspec import own_command
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.own_command import Mode, with_own_command
from kubectl_secure.repair.admitted import Admission
from kubectl_secure.session import diagnosis
from kubectl_secure.session.command import enter_when_started, explain_ended_stream, warn_still_running
from kubectl_secure.session.logs import LogCopier
from kubectl_secure.session.new_container import CommandPodLaunch
from kubectl_secure.session.own_streams import AttachStream, LogStream
from kubectl_secure.session.run import require_permissions
from kubectl_secure.session.stream_refusals import StreamRefused, ask_about_stream
from kubectl_secure.session.target import ContainerRef
from kubectl_secure.session.watch import ContainerStartup
from kubectl_secure.session.wrapper import WrappedProcess, Wrapper
from kubectl_secure.terminal import stdio

BY_ATTACH = "run the command as the container's own and attach to it, so its output also goes to the pod's log"
BY_LOG = "run the command as the container's own, so its output goes to the pod's log and is read from there"
_LAST_OUTPUT_SECONDS = 0.5
# The log outlasts the container, so the wrapper need only wait for a runtime that drops the end of it.
_LOG_LINGER_SECONDS = 5


class WithoutExec:
    """One that cannot work raises Refused before it creates anything."""

    def __init__(self, launch: CommandPodLaunch, wrapper: Wrapper, exec_refusal: StreamRefused) -> None:
        self._launch = launch
        self._session = launch.session
        self._client = launch.client
        self._wrapper = wrapper
        self._exec_refusal = exec_refusal
        # Why the log is read, and None while an attach is still to be tried.
        self._no_attach: Refused | None = None
        self._attach: AttachStream | None = None
        self.may_be_running = False
        self.was_stopped = False
        launch.command = self

    @property
    def reads_log(self) -> bool:
        return self._no_attach is not None

    def give_up_attach(self, reason: Refused, draft: Draft) -> None:
        """Raises if the log will not do. A stdin that has already ended with nothing in it is no input."""
        if self._wrapper.stdin and not stdio.stdin_is_empty():
            needed = "a terminal" if self._wrapper.tty else "stdin"
            raise Refused(
                f"{self._exec_refusal.message}\nand {needed} then needs an attach, but {reason.message}",
                "a command that reads no input can run: kubectl secure shell --stdin=false -- COMMAND",
                *self._exec_refusal.hints,
            )
        self._no_attach = reason
        self._wrapper.stdin = False
        self._require_permissions(draft)

    def choose_stream(self, draft: Draft, pod: str | None) -> None:
        """It saves making a pod that cannot be attached to.

        Policy is asked only about a pod that exists, unless there can be no second pod.
        """
        ask_admission = pod is not None or bool(draft.self_starting_containers)
        request = StreamRequest(draft.namespace, pod or draft.name, draft.container, tty=self._wrapper.tty)
        refusal = ask_about_stream(self._client, request, ask_admission=ask_admission).refusal
        if refusal:
            self.give_up_attach(refusal, draft)
        else:
            self._require_permissions(draft)

    def refuse_if_changed(self, admission: Admission) -> None:
        own_command.refuse_if_changed(admission.draft, admission.returned)

    def start(self, draft: Draft) -> tuple[Draft, ContainerStartup]:
        self._wrapper.give_home_for(draft)
        if not self._no_attach:
            try:
                return self._launch.start(self._draft_for(draft))
            except Refused as refusal:
                # A policy may forbid a container's stdin or terminal.
                if self._launch.has_pod:
                    raise
                self.give_up_attach(Refused(f"a pod for that is {refusal.message}"), draft)
        return self._launch.start(self._draft_for(draft))

    def _require_permissions(self, draft: Draft) -> None:
        try:
            require_permissions(self._session, draft, log=bool(self._no_attach), stdin=False)
        except Refused as missing:
            message = f"{self._exec_refusal.message}\nand {missing.message}"
            raise Refused(message, *(self._exec_refusal.hints or missing.hints)) from missing

    def _draft_for(self, draft: Draft) -> Draft:
        wrapper = self._wrapper
        if self._no_attach:
            argv = wrapper.argv(watches_stdin=False, linger=_LOG_LINGER_SECONDS)
        else:
            argv = wrapper.argv(watches_stdin=False)
        return with_own_command(draft, argv, self._mode, throwaway=self._session.options.remove)

    @property
    def _mode(self) -> Mode:
        if self._no_attach:
            return Mode.LOG
        if self._wrapper.tty:
            return Mode.TERMINAL
        return Mode.PIPE if self._wrapper.stdin else Mode.NO_INPUT

    def run(self, admitted: Draft, startup: ContainerStartup, streams: contextlib.ExitStack) -> int:
        """Raises StreamRefused if the attach is refused. The command has not run then."""
        target = ContainerRef(startup.watch.pod, admitted.container)
        process = None
        try:
            stream = self._read_log(startup) if self._no_attach else self._start_attached(target, startup, streams)
            process = WrappedProcess(stream, self._wrapper)
            code = process.relay(self._session.interrupts, None)
        except StreamEnded as ending:
            failure = explain_ended_stream(ending, startup.watch, admitted.container)
            if not (process or ending.cut or diagnosis.stopped_from_outside(startup.watch.pod, admitted.container)):
                failure = Unavailable(f"the container ended with no sign of the command: {ending.message}")
            if self._wrapper.container_stays and ending.cut:
                warn_still_running(target)
            raise failure from ending
        except BaseException:
            if self.may_be_running:
                self._stop(process, target, streams)
            raise
        self._session.interrupts.disarm()
        self.may_be_running = False
        return code

    def _start_attached(self, target: ContainerRef, startup: ContainerStartup, streams: contextlib.ExitStack) -> Stream:
        def attach() -> None:
            self._attach = AttachStream(self._client, StreamRequest(*target.names, tty=self._wrapper.tty))

        self._launch.wait_until_usable(startup, None)
        enter_when_started(attach, startup, "attach")
        assert self._attach
        streams.callback(self._attach.close)
        startup.watch.stop()
        self._session.report.add_repair(BY_ATTACH, self._exec_refusal.violation)
        self._launch.show_notes(target)
        self.may_be_running = True
        self._attach.start_command()
        return self._attach

    def _read_log(self, startup: ContainerStartup) -> Stream:
        report, exec_rule = self._session.report, self._exec_refusal.violation
        report.add_repair(BY_LOG, exec_rule)
        if isinstance(self._no_attach, StreamRefused) and self._no_attach.violation.rule != exec_rule.rule:
            report.add_repair("do not attach", self._no_attach.violation)
        # The command starts with its container.
        self.may_be_running = True
        try:
            self._launch.wait_until_usable(startup, None)
            startup.wait(startup.has_run)
        except Failure:
            self.may_be_running = startup.has_started() and not startup.has_ended()
            raise
        startup.watch.stop_events()
        self._launch.show_notes(ContainerRef(startup.watch.pod, startup.container))
        return LogStream(LogCopier(self._client, startup.watch, startup.container).chunks())

    def _stop(self, process: WrappedProcess | None, target: ContainerRef, streams: contextlib.ExitStack) -> None:
        """Only the kubelet can signal the container: as the pod is removed, or as a kept pod is ended."""
        self._session.interrupts.disarm()
        if process:
            output = Background(process.copy_remaining_output)
            streams.callback(output.done_within, _LAST_OUTPUT_SECONDS)
        if self._wrapper.container_stays and not self._launch.end_kept_pod():
            warn_still_running(target)
