"""`run`: create the user's pod, see it start, and attach if asked."""

import contextlib
import time
from functools import partial

from kubectl_secure.api.client import api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.api.stream_interface import QUIET_SECONDS, Stream, StreamEnded, StreamRequest
from kubectl_secure.api.streams import open_stream
from kubectl_secure.api.watchdog import lost_a_connection_just_now
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.objects.fields import Object
from kubectl_secure.podspec.build import PodRequest, RunOptions, build_pod, note_options_without_effect
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.rbac.permissions import allowed, may_stream, missing_permission_error
from kubectl_secure.rbac.roles import Permission
from kubectl_secure.repair.admission import failure_for_write
from kubectl_secure.session import diagnosis
from kubectl_secure.session.command import explain_ended_stream
from kubectl_secure.session.context import DryRun, Session
from kubectl_secure.session.launch import LiveFacts, PodLaunch
from kubectl_secure.session.logs import LogCopier, output_before_attach
from kubectl_secure.session.relay import StdinFeeder, connected_input, copy_output
from kubectl_secure.session.watch import ContainerStartup
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.console import console

_END_SECONDS = 10.0
_ATTACH_SECONDS = 0.2


def build_run_pod(session: Session, name: str, flags: PodOptions, run: RunOptions) -> Draft:
    options = session.config.with_mounts(flags.over(session.config.defaults))
    request = PodRequest(
        name,
        session.namespace,
        options,
        throwaway=session.options.remove,
        timeout=session.options.timeout,
        accepted_fs_group=flags.fs_group,
        run=run,
    )
    draft = build_pod(request, None if session.options.dry_run is DryRun.CLIENT else LiveFacts(session.client))
    note_options_without_effect(draft, options)
    if session.options.dry_run is not DryRun.NONE and draft.tentative_user:
        console.note("this pod keeps its image's user; if that is root or a name, add --uid 65532")
    return draft


def dry_run(session: Session, draft: Draft, service: Object | None) -> list[Object]:
    """The objects as the server would store them."""
    services = [_write_service(session, service, dry_run=True)] if service else []
    return [*services, PodLaunch(session).dry_run(draft)]


def run_detached(session: Session, draft: Draft, service: Object | None) -> list[Object]:
    """Returns what was created, once the container has started."""
    if service:
        _write_service(session, service, dry_run=True)
    with PodLaunch(session) as launch:
        startup = _start(launch, draft)
        services = [_expose(session, startup, service)] if service else []
        return [*services, startup.watch.pod]


def run_attached(session: Session, draft: Draft, service: Object | None, *, tty: bool) -> int:
    """Returns the container's exit code."""
    stdin = bool(draft.main.get("stdin"))
    if service:
        _write_service(session, service, dry_run=True)
    require_permissions(session, draft, log=True, stdin=stdin)
    with contextlib.ExitStack() as streams, PodLaunch(session) as launch:
        startup = _start(launch, draft)
        if service:
            _expose(session, startup, service)
        return AttachedRun(session, startup, streams).run(stdin=stdin, tty=tty and bool(draft.main.get("tty")))


def _start(launch: PodLaunch, draft: Draft) -> ContainerStartup:
    """Get the pod admitted, create it, and wait for its container."""
    while True:
        admitted, startup = launch.start(draft)
        try:
            startup.wait(startup.has_started_or_is_hidden)
        except diagnosis.ImageUserRefused as refusal:
            draft = launch.start_over_as_our_user(draft, admitted, refusal)
        else:
            return startup


def require_permissions(session: Session, draft: Draft, *, log: bool, stdin: bool) -> None:
    """Refuse now what would otherwise fail after the command has started."""
    client, namespace = session.client, draft.namespace
    purposes = {Permission("get", "pods/log"): "show the output"} if log else {}
    purposes[Permission("get", "pods")] = "learn how the command ends"
    answers = {need: Background(partial(allowed, client, need, namespace, draft.name)) for need in purposes}
    if stdin:
        attach = Permission("create", "pods/attach")
        purposes[attach] = "send stdin"
        answers[attach] = Background(lambda: may_stream(client, "attach", namespace, draft.name))
    for need, purpose in purposes.items():
        if answers[need].result() is False:
            raise missing_permission_error(client, need, namespace, purpose)


def _expose(session: Session, startup: ContainerStartup, service: Object) -> Object:
    if session.options.remove:
        # However we end, the garbage collector then takes the Service with the pod.
        pod = startup.watch.pod["metadata"]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["name"], "uid": pod["uid"]}
        service = service | {"metadata": service["metadata"] | {"ownerReferences": [owner]}}
    return _write_service(session, service, dry_run=False)


def _write_service(session: Session, service: Object, *, dry_run: bool) -> Object:
    path = api_path("services", service["metadata"]["namespace"])
    try:
        reply = session.client.write("POST", path, service, dry_run=dry_run, manager=session.options.field_manager)
    except ApiError as error:
        raise failure_for_write(error) from error
    session.report.warn(reply.warnings)
    return reply.body


class AttachedRun:
    """The pod holds the user's own command, so output comes from the log, or on a terminal from an attach."""

    def __init__(self, session: Session, startup: ContainerStartup, streams: contextlib.ExitStack) -> None:
        self._client = session.client
        self._interrupts = session.interrupts
        self._startup = startup
        self._watch = startup.watch
        self._container = startup.container
        self._streams = streams
        self._log = LogCopier(self._client, self._watch, self._container)
        self._stdin_failure: Failure | None = None

    def run(self, *, stdin: bool, tty: bool) -> int:
        if stdin and not tty:
            self._startup.wait(self._startup.has_started)
            Background(self._feed_stdin)
        self._startup.wait(self._startup.has_run)
        self._watch.stop_events()
        console.progress("")
        was_shown = tty and self._on_terminal()
        pod = self._watch.pod if was_shown else self._log.copy_to_the_end()
        end = diagnosis.last_end(pod, self._container)
        assert end is not None
        failure = self._stdin_failure or diagnosis.stopped_from_outside(pod, self._container)
        if failure:
            raise failure
        return int(end["exitCode"])

    def _ends_soon(self) -> bool:
        return self._watch.wait(lambda: diagnosis.last_end(self._watch.pod, self._container), _END_SECONDS)

    def _attach(self, *, tty: bool) -> Stream:
        names = self._watch.namespace, self._watch.name, self._container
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
        if diagnosis.last_end(self._watch.pod, self._container):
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
            stdio.write_all(1, output_before_attach(log, live) + live)
            ending = copy_output(stream)
            if ending.exit_code is None or not self._ends_soon():
                raise explain_ended_stream(ending, self._watch, self._container)
        return True


def _gather(stream: Stream, seconds: float) -> bytes:
    output = b""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        piece = stream.read(max(deadline - time.monotonic(), 0))
        if piece:
            output += piece[1]
    return output
