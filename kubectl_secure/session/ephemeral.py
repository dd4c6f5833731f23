"""`exec --image`: add an ephemeral container, which can never be removed, and see that it ends with the session."""

import contextlib
import os
import time
from dataclasses import replace

from kubectl_secure.api.client import Client, Object, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.api.stream import StreamEnded
from kubectl_secure.api.watchdog import is_lost
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.objects.fields import find_container
from kubectl_secure.podspec import ephemeral, lifetime
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.podspec.scripts import script_command
from kubectl_secure.rbac.permissions import Permission, allowed, lacking, may_stream
from kubectl_secure.repair.admission import Admission, admit, verdict
from kubectl_secure.repair.submission import submit
from kubectl_secure.session import diagnosis
from kubectl_secure.session.command import RemoteCommand
from kubectl_secure.session.entry import enter_when_started, why_cut
from kubectl_secure.session.exec_target import Place
from kubectl_secure.session.lifeline import Lifeline
from kubectl_secure.session.monitor import Monitor
from kubectl_secure.session.report import Report
from kubectl_secure.session.side_exec import SideExec, output_of
from kubectl_secure.session.startup import Startup
from kubectl_secure.session.wrapper import Wrapper
from kubectl_secure.terminal.console import console
from kubectl_secure.terminal.signals import Interrupts

_ADD = Permission("patch", "pods/ephemeralcontainers")
_LATE_START_SECONDS = 5.0
_IF_FILES_ARE_CLOSED = "cd /proc/1/root || { cat /proc/$$/status; echo @@; cat /proc/1/status; }"


def require_permission(client: Client, target: Place) -> bool:
    """Returns whether we may attach as well, which the lifeline needs."""
    namespace, name = target.namespace, target.name
    may_exec = Background(lambda: may_stream(client, "exec", namespace, name))
    may_attach = Background(lambda: may_stream(client, "attach", namespace, name))
    if allowed(client, _ADD, namespace, name) is False:
        refusal = lacking(client, _ADD, namespace, "add an ephemeral container")
        refusal.hints.insert(0, target.likeness_hint)
        raise refusal
    if not may_exec.result():
        raise lacking(client, Permission("create", "pods/exec"), namespace, "enter the container")
    return may_attach.result()


def draft_for(
    client: Client, target: Place, options: PodOptions, timeout: float | None, grace: int, *, probe: bool
) -> Draft:
    """Without `probe`, nothing more is asked of the cluster."""
    identity = ephemeral.declared_identity(target.pod, target.container)
    may_attach = True
    if probe:
        may_attach = require_permission(client, target)
        if not diagnosis.is_running(target.pod, target.container):
            raise target.not_running()  # It has no process namespace to share.
        if None in identity and None in (options.uid, options.gid):
            identity = ephemeral.read_identity(output_of(client, target, "id")) or identity
    draft = ephemeral.ephemeral_draft(target.pod, target.container, f"secure-{os.urandom(4).hex()}", options, identity)
    draft = replace(draft, timeout=timeout, grace_seconds=grace)
    lifetime.hold_by_lifeline(draft)
    if not may_attach:
        lifetime.use_deadline_instead(draft)
    return draft


def negotiate(client: Client, target: Place, draft: Draft, report: Report, *, repair: bool) -> Admission:
    try:
        admission = admit(client, draft, repair=repair)
    except Failure as failure:
        failure.hints.append(target.likeness_hint)
        raise
    report.record(admission)
    return admission


def run_beside(
    client: Client, draft: Draft, wrapper: Wrapper, interrupts: Interrupts, report: Report, patience: float | None
) -> int:
    place = Place(draft.pod, draft.container)
    command = RemoteCommand(client, place, wrapper, interrupts, draft.grace_seconds)
    lifeline = Lifeline(client, *place.names)
    with contextlib.ExitStack() as leaving:
        # The streams close only after the container has been told to end, so that no command sees a false EOF.
        leaving.callback(command.close)
        leaving.callback(lifeline.release)
        with interrupts.postponed():
            startup = Startup(Monitor(client, _add(client, draft, report)), draft.container, patience)
            leaving.callback(_end, client, draft, startup, command)
            leaving.callback(interrupts.disarm)
        console.note(f"added container {draft.container} to pod {draft.name}; it ends with this session")
        with command:
            _enter(command, draft, startup)
            startup.monitor.stop()
            files = Background(lambda: _note_closed_files(client, place))
            if lifetime.has_lifeline(draft):
                lifeline.hold()
            files.result()
            try:
                return command.relay()
            except StreamEnded as ending:
                raise why_cut(ending, startup.monitor, draft.container) from ending


def _enter(command: RemoteCommand, draft: Draft, startup: Startup) -> None:
    try:
        enter_when_started(command, startup)
    except (diagnosis.CannotExecute, diagnosis.ShellExited) as error:
        raise diagnosis.no_shell(draft.main, error) from error
    except diagnosis.CannotPull as error:
        error.hints = ["check --image; an ephemeral container has only the pull secrets of its pod"]
        raise


def _add(client: Client, draft: Draft, report: Report) -> Object:
    """The pod, with our container in it."""
    try:
        reply = submit(client, draft, dry_run=False)
    except (ApiError, ReplyLost) as error:
        if isinstance(error, ApiError) and error.code < 500:
            raise verdict(error, draft) from error
        for pause in (0.0, 0.5, 1.5):
            time.sleep(pause)
            with contextlib.suppress(Failure):
                pod = client.get(api_path("pods", draft.namespace, draft.name))
                if find_container(pod, draft.container):
                    return pod
        raise Unavailable(error.message, f"container {draft.container} may still appear; {_bound(draft)}") from error
    report.warn(reply.warnings)
    return reply.body


def _note_closed_files(client: Client, place: Place) -> None:
    if not console.quiet and ephemeral.has_own_processes(place.pod):
        own, _, first = output_of(client, place, _IF_FILES_ARE_CLOSED).partition("@@")
        if (ours := ephemeral.read_identity(own)) and (theirs := ephemeral.read_identity(first)):
            console.note(ephemeral.way_to_files(ours, theirs))


def _end(client: Client, draft: Draft, startup: Startup, command: RemoteCommand) -> None:
    """An interruption may have come before the start, and a container that starts late would be left running."""
    if command.was_stopped:
        return  # That has ended its container.
    monitor, place = startup.monitor, Place(draft.pod, draft.container)
    try:
        startup.wait(startup.has_started, until=startup.elapsed + _LATE_START_SECONDS)
    except Failure:
        if not startup.has_started():
            return
    finally:
        console.progress("")
    if monitor.gone or diagnosis.last_end(monitor.pod, draft.container):
        return
    if not is_lost(client.transport):
        if SideExec(client, place, script_command("stop_container", "TERM")).has_started():
            return
        # A dropped connection has ended it too, and the status says so a moment later.
        monitor = Monitor(client, monitor.pod)
        if monitor.wait(lambda: monitor.gone or diagnosis.last_end(monitor.pod, draft.container), _LATE_START_SECONDS):
            return
    console.warn(f"container {draft.container} was not seen to end; {_bound(draft)}")


def _bound(draft: Draft) -> str:
    if lifetime.has_lifeline(draft):
        return f"it stops by itself within {lifetime.LEASE_SECONDS // 60} minutes of starting or of losing us"
    return "it runs until it is killed" if draft.timeout == 0 else "it stops by itself at its deadline"
