"""`exec --image`: add an ephemeral container, which can never be removed, and see that it ends with the session."""

import contextlib
import os
from dataclasses import replace
from types import TracebackType

from kubectl_secure.api.client import Client, api_path
from kubectl_secure.api.parallel import Background
from kubectl_secure.api.retry import attempts
from kubectl_secure.api.status import ApiError, ReplyLost
from kubectl_secure.api.watchdog import is_lost
from kubectl_secure.config import load_config
from kubectl_secure.errors import Failure, Unavailable
from kubectl_secure.objects.fields import Object, find_container
from kubectl_secure.podspec import lifetime
from kubectl_secure.podspec.build import DEFAULT_IMAGE, note_options_without_effect
from kubectl_secure.podspec.draft import Draft
from kubectl_secure.podspec.ephemeral import declared_user, ephemeral_draft, parse_user
from kubectl_secure.podspec.options import PodOptions
from kubectl_secure.podspec.scripts import LEASE_SECONDS, script_command
from kubectl_secure.rbac.permissions import allowed, may_stream, missing_permission_error
from kubectl_secure.rbac.roles import Permission
from kubectl_secure.repair.admission import failure_for_write
from kubectl_secure.repair.admitted import Admission
from kubectl_secure.repair.submit import submit
from kubectl_secure.session import diagnosis
from kubectl_secure.session.context import DryRun, Session, UserCommand
from kubectl_secure.session.new_container import CommandLaunch, run_in_new_container
from kubectl_secure.session.side_streams import SideExec, output_of
from kubectl_secure.session.target import ContainerRef
from kubectl_secure.session.watch import ContainerStartup, PodWatch
from kubectl_secure.session.wrapper import Wrapper
from kubectl_secure.terminal import stdio
from kubectl_secure.terminal.console import console

_ADD = Permission("patch", "pods/ephemeralcontainers")
_LATE_START_SECONDS = 5.0
# If the target's files are closed to us, this prints our user and then the target's.
_COMPARE_USERS = "cd /proc/1/root || { cat /proc/$$/status; echo @@; cat /proc/1/status; }"


def preview_ephemeral(session: Session, target: ContainerRef, options: PodOptions) -> tuple[str, Object]:
    """For --dry-run: the new container's name, and the pod with it."""
    draft = _build(session, target, options)
    if session.options.dry_run is DryRun.CLIENT:
        return draft.container, draft.pod
    return draft.container, _EphemeralLaunch(session, target, options).dry_run(draft)


def run_ephemeral(session: Session, target: ContainerRef, options: PodOptions, command: UserCommand) -> int:
    """Returns the command's exit code."""
    wrapper = Wrapper.for_command(command, container_stays=False)
    draft = _build(session, target, options)
    return run_in_new_container(_EphemeralLaunch(session, target, options), draft, wrapper)


def offer_image(session: Session, target: ContainerRef, failure: Failure) -> str:
    """For a target with no shell: the image that the user agrees to. Raises the failure otherwise."""
    config = load_config(session.options.config_file, session.client.target.context, target.namespace)
    image = config.defaults.image or DEFAULT_IMAGE
    failure.hints.append(f"add --image {image} to work beside it in an ephemeral container")
    if not stdio.all_terminals():
        raise failure
    console.warn(failure.message)
    _require_permissions(session.client, target)
    consequence = "It ends with this session, but can never be removed from the pod."
    if not stdio.confirm(f"Use an ephemeral container of {image}? {consequence}"):
        raise failure
    return image


def _require_permissions(client: Client, target: ContainerRef) -> bool:
    """Returns whether we may attach as well, which the keepalive needs."""
    namespace, name = target.namespace, target.name
    may_exec = Background(lambda: may_stream(client, "exec", namespace, name))
    may_attach = Background(lambda: may_stream(client, "attach", namespace, name))
    if allowed(client, _ADD, namespace, name) is False:
        refusal = missing_permission_error(client, _ADD, namespace, "add an ephemeral container")
        refusal.hints.insert(0, target.copy_hint)
        raise refusal
    if not may_exec.result():
        raise missing_permission_error(client, Permission("create", "pods/exec"), namespace, "enter the container")
    return may_attach.result()


def _build(session: Session, target: ContainerRef, options: PodOptions) -> Draft:
    user = declared_user(target.pod, target.container)
    may_attach = True
    if session.options.dry_run is not DryRun.CLIENT:
        may_attach = _require_permissions(session.client, target)
        # A container that is not running has no process namespace to share.
        if not diagnosis.is_running(target.pod, target.container):
            raise target.not_running()
        if None in user and None in (options.uid, options.gid):
            user = parse_user(output_of(session.client, target, "id")) or user
    draft = ephemeral_draft(target.pod, target.container, f"secure-{os.urandom(4).hex()}", options, user)
    draft = replace(draft, timeout=session.options.timeout, grace_seconds=session.options.grace_seconds)
    if may_attach:
        lifetime.run_while_attached(draft)
    else:
        lifetime.use_deadline_instead(draft)
    return draft


class _EphemeralLaunch(CommandLaunch):
    def __init__(self, session: Session, target: ContainerRef, options: PodOptions) -> None:
        super().__init__(session)
        self._target = target
        self._options = options
        self._added: tuple[Draft, ContainerStartup] | None = None

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.session.interrupts.disarm()
        # Stopping the command has ended its container too.
        if self._added and not (self.command and self.command.was_stopped):
            self._end(*self._added)

    def admit(self, draft: Draft) -> Admission:
        try:
            admission = super().admit(draft)
        except Failure as failure:
            failure.hints.append(self._target.copy_hint)
            raise
        note_options_without_effect(admission.draft, self._options)
        return admission

    def create(self, draft: Draft) -> ContainerStartup:
        with self.session.interrupts.postponed():
            watch = PodWatch(self.client, self._add(draft))
            startup = ContainerStartup(watch, draft.container, self.session.options.start_timeout)
            self._added = draft, startup
        console.note(f"added container {draft.container} to pod {draft.name}; it ends with this session")
        return startup

    def show_notes(self, target: ContainerRef) -> None:
        """Say why /proc/1/root is closed to us, if it is, and which flags would open it."""
        spec = target.pod["spec"]
        # With either of these, process 1 is not the target container's.
        if console.quiet or spec.get("shareProcessNamespace") or spec.get("hostPID"):
            return
        our_status, _, their_status = output_of(self.client, target, _COMPARE_USERS).partition("@@")
        ours, theirs = parse_user(our_status), parse_user(their_status)
        if not ours or not theirs:
            return
        closed = "/proc/1/root, which holds the target's files, is closed to this container"
        if ours == theirs:
            console.note(f"{closed}: the target has privileges that it lacks, which takes --uid 0 --cap-add SYS_PTRACE")
        else:
            flags = f"--uid {theirs.uid} --gid {theirs.gid}"
            console.note(f"{closed}: it runs as {ours.uid}:{ours.gid}, and needs {flags} where policy allows")

    def add_hints(self, failure: Failure) -> None:
        if isinstance(failure, diagnosis.CannotPull):
            failure.hints = ["check --image; an ephemeral container has only the pull secrets of its pod"]

    def _add(self, draft: Draft) -> Object:
        """Returns the pod, with our container in it."""
        try:
            reply = submit(self.client, draft, dry_run=False)
        except (ApiError, ReplyLost) as error:
            if isinstance(error, ApiError) and error.code < 500:
                raise failure_for_write(error, draft) from error
            # The patch may have worked, and sending it again is never needed to find out.
            for _ in attempts(0.5, 1.5):
                with contextlib.suppress(Failure):
                    pod = self.client.get(api_path("pods", draft.namespace, draft.name))
                    if find_container(pod, draft.container):
                        return pod
            hint = f"container {draft.container} may still appear; {_when_it_ends(draft)}"
            raise Unavailable(error.message, hint) from error
        self.session.report.warn(reply.warnings)
        return reply.body

    def _end(self, draft: Draft, startup: ContainerStartup) -> None:
        # An interruption may have come before the start, and a container that starts late would be left running.
        try:
            startup.wait(startup.has_started, until=startup.elapsed + _LATE_START_SECONDS)
        except Failure:
            if not startup.has_started():
                return
        finally:
            console.progress("")
        if _has_ended(startup.watch, draft.container):
            return
        if not is_lost(self.client.transport):
            ours = ContainerRef(draft.pod, draft.container)
            if SideExec(self.client, ours, script_command("stop_container", "TERM")).has_started():
                return
            # A dropped connection has ended it too, and the status says so a moment later.
            watch = PodWatch(self.client, startup.watch.pod)
            if watch.wait(lambda: _has_ended(watch, draft.container), _LATE_START_SECONDS):
                return
        console.warn(f"container {draft.container} was not seen to end; {_when_it_ends(draft)}")


def _has_ended(watch: PodWatch, container: str) -> bool:
    return watch.gone or diagnosis.last_end(watch.pod, container) is not None


def _when_it_ends(draft: Draft) -> str:
    if lifetime.has_keepalive(draft):
        return f"it stops by itself within {LEASE_SECONDS // 60} minutes of starting or of losing us"
    if draft.timeout == 0:
        return "it runs until it is killed"
    return "it stops by itself at its deadline"
